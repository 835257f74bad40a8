"""From an owner's name to its title, and to a page about it that this user may open."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from django.conf import settings
from django.urls import reverse
from django.utils.module_loading import import_string

from apps.booking.owner_titles import activity_ids, owner_titles
from apps.core.admin.display import link
from apps.core.models import Scope, Side
from timetabler_bridge.references import ActivityRef

SEE_OCCUPANCY = "booking.view_resource"


class OwnerLink(NamedTuple):
    title: str
    page: str

    @property
    def link(self) -> str:
        return link(self.page, self.title) if self.page else self.title


def describe_owners(user: Any, scope: Scope, owners: Iterable[str]) -> dict[str, OwnerLink]:
    """An activity leads to Timetabler's page or, where that is another site, to its mirror."""
    names = owner_titles(scope, owners)
    found = {}
    if Side.TIMETABLER in settings.BRIDGE_SIDES:
        found = import_string(settings.ACTIVITY_ROWS_LOOKUP)(scope, activity_ids(names))
    activities = {str(ActivityRef(id)): pk for id, pk in found.items()}

    def page(owner: str) -> str:
        for app, model, pk in (
            ("booking", "booking", names[owner].booking),
            ("timetable", "activity", activities.get(owner)),
            ("booking", "mirror", names[owner].mirror),
        ):
            if pk and user.has_perm(f"{app}.view_{model}"):
                return reverse(f"admin:{app}_{model}_change", args=[pk])
        return ""

    return {owner: OwnerLink(named.title, page(owner)) for owner, named in names.items()}
