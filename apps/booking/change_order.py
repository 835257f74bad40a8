"""A scope's bookings in the order of their last change, for a system that follows them with a cursor.

A number that a writer drew would not do: a reader could pass it before that writer had committed. So a
trigger clears a booking's change number whenever any release writes its row, and readers give out the new
numbers, one reader at a time and only to what has been committed. Writers share no counter and no lock.
"""

import secrets
from typing import Annotated, NamedTuple

from django.db import transaction
from msgspec import Meta

from apps.booking.models import Numbering
from apps.booking.statuses import STATUSES, BookingStatus, status_of
from apps.core.db import locks
from apps.core.db.sql import run_sql
from apps.core.models import Scope

# A change number, and the mark of a numbering that had reached it.
Cursor = Annotated[
    str, Meta(pattern=r"^[0-9]{1,18}-[0-9a-f]{16}(?![\s\S])", description="A page's `cursor`.")
]
NO_MARK = "0" * 16  # Before a scope's first numbering.
MAX_NUMBERED = 1000  # At a time. A write to one of them waits until all are done.
READ_AT_ONCE = 20  # Bookings, each of up to 1,000 dates.
ENOUGH_DATES = 5000  # For one page.

# A booking that a writer has locked is left without a number, and so gets a later one.
NUMBER = """
    WITH changed AS (
        SELECT id, changed_at FROM booking_booking WHERE scope_id = %s AND change_number IS NULL
        ORDER BY changed_at, id LIMIT %s FOR NO KEY UPDATE SKIP LOCKED
    )
    UPDATE booking_booking booking SET change_number = %s + step
    FROM (SELECT id, row_number() OVER (ORDER BY changed_at, id) AS step FROM changed) ordered
    WHERE booking.id = ordered.id RETURNING change_number
"""
# In one statement, so that each booking is shown as it was when it got its number.
BETWEEN = f"{STATUSES} AND change_number > %s AND change_number <= %s ORDER BY change_number LIMIT %s"


class ChangedBookings(NamedTuple):
    bookings: list[BookingStatus]
    cursor: str
    has_more: bool
    restarted: bool


def changed_bookings(scope: Scope, *, after: str | None, limit: int) -> ChangedBookings:
    """Give the bookings that have changed since a cursor, or all of them if it is not known here."""
    start = _number_in(scope, after) if after else 0
    numbering, left_some = _number_changes(scope)
    bookings, reached = _page(scope, start or 0, numbering.last_number, limit)
    return ChangedBookings(
        bookings=bookings,
        cursor=f"{reached}-{numbering.mark}",
        has_more=reached < numbering.last_number or left_some,
        restarted=start is None,
    )


def _page(scope: Scope, reached: int, last: int, limit: int) -> tuple[list[BookingStatus], int]:
    """Give bookings, and the number that they reach. Long series make a short page, so none takes long."""
    bookings: list[BookingStatus] = []
    dates = 0
    while (wanted := min(READ_AT_ONCE, limit - len(bookings))) and dates < ENOUGH_DATES:
        rows = run_sql(BETWEEN, [scope.pk, reached, last, wanted + 1])
        found = [status_of(*row) for row in rows[:wanted]]
        bookings += found
        if len(rows) <= wanted:
            return bookings, last
        dates += sum(len(each.occurrences) + len(each.skipped) for each in found)
        reached = rows[wanted - 1][0]["change_number"]
    return bookings, reached


def _number_in(scope: Scope, cursor: str) -> int | None:
    """A restored database gives out the same numbers again, but never under a mark that it has lost."""
    number, mark = cursor.split("-")
    if (int(number), mark) == (0, NO_MARK):
        return 0
    is_known = Numbering.objects.filter(scope=scope, mark=mark, last_number__gte=int(number)).exists()
    return int(number) if is_known else None


def _number_changes(scope: Scope) -> tuple[Numbering, bool]:
    """Give the newest numbering, and say whether it stopped at its limit."""
    with transaction.atomic():
        locks.transaction_lock(locks.NUMBERING, scope.pk)
        newest = Numbering.objects.filter(scope=scope).order_by("last_number").last()
        newest = newest or Numbering(last_number=0, mark=NO_MARK)
        if given := run_sql(NUMBER, [scope.pk, MAX_NUMBERED, newest.last_number]):
            last_number = newest.last_number + len(given)
            newest = Numbering.objects.create(scope=scope, last_number=last_number, mark=secrets.token_hex(8))
    return newest, len(given) == MAX_NUMBERED
