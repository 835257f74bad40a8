"""What Resource Booking's pickers choose among. They give keys, such as `location:hall`.

resource = SinglePicker(label="Room or person")
form.fields["resource"].offer(resource_choices(scope, archived=True))
"""

from collections.abc import Sequence

from django.db.models import Q, QuerySet
from django.urls import reverse

from apps.booking.models import Resource
from apps.core.admin.pickers import Choices
from apps.core.models import Scope
from timetabler_bridge.references import RESOURCES, Reference, resource_kind
from timetabler_bridge.resolver import Named

Kinds = Sequence[type[Reference]]


class ResourceChoices(Choices):
    def id_of(self, key: str) -> str:
        kind = resource_kind(key)
        return key.removeprefix(kind.prefix) if kind else key

    def candidates(self, text: str) -> list[Named]:
        """A key that is gone, or that has a name for its id, means a resource of the same kind."""
        found = self.resolver.candidates(text)
        if not found and (kind := resource_kind(text)):
            return [each for each in self.resolver.candidates(self.id_of(text)) if kind.matches(each.id)]
        return found


def of_kinds(scope: Scope, kinds: Kinds) -> QuerySet[Resource]:
    wanted = Q(*(("key__startswith", kind.prefix) for kind in kinds), _connector=Q.OR)
    return Resource.objects.filter(wanted, scope=scope)


def resource_choices(scope: Scope, kinds: Kinds = RESOURCES, *, archived: bool = False) -> Choices:
    """Choose among some kinds of resource. `archived` says whether a search lists archived ones too."""
    query = {"scope": scope.key, "kind": [kind.prefix for kind in kinds], "archived": "yes" * archived}
    address = reverse("admin:booking_resource_search", query=query)
    return ResourceChoices(of_kinds(scope, kinds), "room, person or resource", address)


def searched_resources(scope: Scope, prefixes: Sequence[str], *, archived: bool) -> Choices:
    """Give what the address that `resource_choices` made asks for."""
    rows = of_kinds(scope, [kind for kind in RESOURCES if kind.prefix in prefixes])
    return ResourceChoices(rows if archived else rows.filter(archived=False), "resource")
