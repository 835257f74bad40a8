"""What other pages say of imported bookings that hold no room, and so are not in occupancy."""

from typing import Any, NamedTuple

from django.db.models import Count
from django.urls import reverse

from apps.booking.imports.models import ImportedBooking
from apps.booking.imports.waiting import State
from apps.core.models import Scope

TEXTS = {
    State.WAITING: (
        "Imported bookings that wait for their rooms to be opened: {:,}. They count in the clash list and in "
        "the search for free rooms, and are not on the grids yet."
    ),
    State.NOT_PLACED: "Imported bookings that could not be placed, and hold no room: {:,}.",
}


class Note(NamedTuple):
    text: str
    address: str  # Empty if this user may not open the list.


def imported_list(user: Any, scope: Scope, state: State) -> str:
    if not user.has_perm("booking_imports.view_importedbooking"):
        return ""
    query = {"scope": scope.key, "state__exact": state.value}
    return reverse("admin:booking_imports_importedbooking_changelist", query=query)


def waiting_notes(user: Any, scope: Scope) -> list[Note]:
    open_work = ImportedBooking.objects.filter(scope=scope, state__in=TEXTS)
    counts = dict(open_work.values_list("state").annotate(Count("pk")))
    return [
        Note(text.format(counts[state]), imported_list(user, scope, state))
        for state, text in TEXTS.items()
        if state in counts
    ]
