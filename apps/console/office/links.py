"""From an owner's name to its title, and to a page about it that this user may open."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from django.conf import settings
from django.urls import reverse

from apps.booking.owners import activity_ids, name_owners
from apps.core.admin.display import link
from apps.core.models import Scope, Side
from apps.timetable.models import Activity

SEE_OCCUPANCY = "booking.view_resource"


class Owner(NamedTuple):
    title: str
    page: str

    @property
    def link(self) -> str:
        return link(self.page, self.title) if self.page else self.title


def describe_owners(user: Any, scope: Scope, owners: Iterable[str]) -> dict[str, Owner]:
    """An activity leads to Timetabler's page or, where that is another site, to its mirror."""
    names = name_owners(scope, owners)
    activities = {}
    if Side.TIMETABLER in settings.BRIDGE_SIDES:
        found = Activity.objects.filter(scope=scope, key__in=activity_ids(names))
        activities = {f"activity:{key}": pk for key, pk in found.values_list("key", "pk")}

    def page(*rows: tuple[str, str, int | None]) -> str:
        for app, model, pk in rows:
            if pk and user.has_perm(f"{app}.view_{model}"):
                return reverse(f"admin:{app}_{model}_change", args=[pk])
        return ""

    return {
        owner: Owner(
            named.title,
            page(
                ("booking", "booking", named.booking),
                ("timetable", "activity", activities.get(owner)),
                ("booking", "mirror", named.mirror),
            ),
        )
        for owner, named in names.items()
    }
