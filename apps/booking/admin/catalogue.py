"""Resource Booking's side of the console's shared forms. It owns the `local:` resources alone."""

from collections.abc import Collection
from typing import Any

from django.template.defaultfilters import pluralize

from apps.booking.catalogue.merges import merge_resources
from apps.booking.catalogue.own_resources import add_closure, remove_closure, save_resource, state_of_resource
from apps.booking.forms.pickers import resource_choices
from apps.booking.models import Occurrence, Status
from apps.booking.names import ResourceNames
from apps.booking.owner_titles import owner_titles
from apps.core.admin.actions import Call
from apps.core.admin.catalogue.base import Catalogue, scope_of
from apps.core.admin.pickers import Choices
from apps.core.models import Scope
from timetabler_bridge.references import LocalRef, LocationRef, occurrence_of
from timetabler_bridge.states import Closure, LocationState, State


class OwnResources(Catalogue):
    noun, shape = "resource", LocationState

    def reference(self, key: str) -> str:
        return key

    def key_of(self, reference: str) -> str:
        return reference

    def key_for(self, id: str) -> str:
        return str(LocalRef(id))

    def choices(self, scope: Scope) -> Choices:
        return resource_choices(scope, [LocalRef])

    def namesakes(self, scope: Scope) -> Choices:
        return resource_choices(scope, [LocalRef, LocationRef])

    def names(self, scope: Scope, references: Collection[str]) -> dict[str, str]:
        titles = owner_titles(scope, filter(occurrence_of, references))
        return ResourceNames.of(scope, references) | {owner: named.title for owner, named in titles.items()}

    def state_of(self, row: Any) -> State:
        return state_of_resource(row)

    def users_of(self, row: Any) -> str:
        held = Occurrence.objects.filter(booking__scope=row.scope, status=Status.CONFIRMED)
        count = held.filter(resources__contains=[row.key]).values("booking").distinct().count()
        return f"{count} booking{pluralize(count)}" if count else ""

    def save(self, call: Call, id: str, state: State) -> None:
        assert isinstance(state, LocationState)
        seen = call.values["seen"] if call.row else ""
        save_resource(scope=scope_of(call), id=id, state=state, seen=seen, by=call.by)

    def merge(self, call: Call, dropped: str, kept: str) -> None:
        merge_resources(
            scope=scope_of(call), dropped=dropped, kept=kept, seen=call.values["seen"], by=call.by
        )

    def set_closure(self, call: Call, ids: Collection[str], closure: Closure, *, present: bool) -> None:
        (add_closure if present else remove_closure)(
            scope=scope_of(call), ids=ids, closure=closure, by=call.by
        )
