"""Placing the imported bookings that have waited for a cutover, while nobody else can book their rooms."""

from collections import deque
from collections.abc import Collection

from apps.booking.imports.models import ImportedBooking
from apps.booking.imports.placing import place_from, settle_sent
from apps.booking.imports.waiting import State, waiting_bookings
from apps.core.models import Scope
from apps.cutover.status import wait_for_none

ADVICE = (
    "No more rooms have been opened. Check that Kafka, both publishers, the command consumer and the adapter "
    "run, then repeat the step."
)


def place_waiting_bookings(scope: Scope) -> set[int]:
    """Place each one, hear Timetabler's answers, and say which they were. Each advance has the time limit."""
    settle_sent(scope)
    queue = deque(waiting_bookings(scope).values_list("pk", flat=True))
    waited = set(queue)
    while queue:
        wait_for_none(lambda: list(filter(None, [place_from(scope, queue, before_opening=True)])), ADVICE)
    while unanswered := _unanswered(scope):
        _await_fewer(scope, unanswered)
    return waited


def has_bookings_to_place(scope: Scope) -> bool:
    return ImportedBooking.objects.filter(scope=scope, state__in=(State.WAITING, State.SENT)).exists()


def count_outcomes(scope: Scope, waited: Collection[int]) -> dict[str, object]:
    imported = ImportedBooking.objects.filter(scope=scope)
    counts = {
        "bookings_placed": imported.filter(pk__in=waited, state=State.PLACED).count(),
        "bookings_not_placed": imported.filter(state=State.NOT_PLACED).count(),
    }
    return {name: count for name, count in counts.items() if count}


def not_placed(scope: Scope) -> list[str]:
    left = ImportedBooking.objects.filter(scope=scope, state=State.NOT_PLACED).order_by("pk")
    return [f"{each.title} ({each.filename}, {each.row}): {each.cause}" for each in left]


def _unanswered(scope: Scope) -> int:
    settle_sent(scope)
    return ImportedBooking.objects.filter(scope=scope, state=State.SENT).count()


def _await_fewer(scope: Scope, count: int) -> None:
    wait_for_none(lambda: [] if _unanswered(scope) < count else [f"imported bookings ({count})"], ADVICE)
