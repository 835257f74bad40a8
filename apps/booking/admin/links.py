"""From an owner's name to its title, and to the pages and forms that this user may open."""

from collections.abc import Collection, Iterable
from datetime import date
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.conf import settings
from django.urls import reverse
from django.utils.module_loading import import_string

from apps.booking.models import Booking
from apps.booking.owner_titles import activity_ids, owner_titles
from apps.core.admin.display import link, page_of
from apps.core.models import Scope, Side
from timetabler_bridge.references import ActivityRef, occurrence_of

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
    activities = _activities(scope, names)

    def page(owner: str) -> str:
        for app, model, pk in (
            ("booking", "booking", names[owner].booking),
            ("timetable", "activity", activities.get(owner)),
            ("booking", "mirror", names[owner].mirror),
            ("booking_imports", "importedbooking", names[owner].waiting),
        ):
            if pk and user.has_perm(f"{app}.view_{model}"):
                return reverse(f"admin:{app}_{model}_change", args=[pk])
        return ""

    return {
        owner: OwnerLink(named.title + " (waiting)" * bool(named.waiting), page(owner))
        for owner, named in names.items()
    }


def seen_titles(user: Any, scope: Scope, owners: Iterable[str]) -> dict[str, str]:
    """Link to those owners that have a title here, if this user may see who has which room."""
    seen = describe_owners(user, scope, owners) if user.has_perm(SEE_OCCUPANCY) else {}
    return {owner: each.link for owner, each in seen.items() if each.title != owner}


class ChangeForm(NamedTuple):
    """The form that changes a class, or one date of a booking."""

    address: str
    day: date | None = None

    def link(self, **query: str) -> str:
        return f"{self.address}?{urlencode(({'day': self.day} if self.day else {}) | query)}"

    def moving(self, old: str, new: str, **query: str) -> str:
        """Link to the form with one room in place of another. Timetabler's form knows rooms by bare ids."""
        if self.day:
            return self.link(resource=new, taken=old, **query)
        return self.link(room=new.partition(":")[2], taken=old.partition(":")[2], **query)


def change_forms(user: Any, scope: Scope, owners: Collection[str]) -> dict[str, ChangeForm]:
    """Give the forms of those owners that this user may change on this site."""
    forms = {}
    if user.has_perms(["timetable.view_activity", "timetable.edit_activity"]):
        for owner, pk in _activities(scope, owners).items():
            forms[owner] = ChangeForm(reverse("admin:timetable_activity_edit", args=[pk]))
    if user.has_perms(["booking.view_booking", "booking.edit_date_booking"]):
        for owner, named in owner_titles(scope, owners).items():
            if named.booking and (occurrence := occurrence_of(owner)):
                address = reverse("admin:booking_booking_edit_date", args=[named.booking])
                forms[owner] = ChangeForm(address, occurrence[1])
    return forms


def date_forms(user: Any, scope: Scope, owners: Collection[str]) -> dict[str, ChangeForm]:
    """Give the forms that change one date of those owners that are classes. Each link names its `day`."""
    if not user.has_perms(["timetable.view_activity", "timetable.change_date_activity"]):
        return {}
    return {
        owner: ChangeForm(reverse("admin:timetable_activity_change_date", args=[pk]))
        for owner, pk in _activities(scope, owners).items()
    }


def booking_form(user: Any, scope: Scope, **values: str) -> str:
    """Link to a new booking with some values filled in, if this user may make one."""
    if not user.has_perms(["booking.view_booking", "booking.create_booking"]):
        return ""
    return reverse("admin:booking_booking_create", query={"scope": scope.key, **values})


def booking_button(user: Any, booking: Booking | None) -> list[tuple[str, str]]:
    """Give the button that leads to a booking, if there is one and this user may see it."""
    return (
        [("Open the booking", page_of(booking))] if booking and user.has_perm("booking.view_booking") else []
    )


def _activities(scope: Scope, owners: Iterable[str]) -> dict[str, int]:
    if Side.TIMETABLER not in settings.BRIDGE_SIDES:
        return {}
    found = import_string(settings.ACTIVITY_ROWS_LOOKUP)(scope, activity_ids(owners))
    return {str(ActivityRef(id)): pk for id, pk in found.items()}
