"""Reading what bookings are made of, for any number of them in one statement."""

from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Any

import msgspec
from msgspec import Struct

from apps.booking.models import Booking, BookingRequest, Status
from apps.booking.slots import Series, Wanted
from apps.core.db.rows import insert_row, load_row, load_rows
from apps.core.db.sql import require_transaction, run_prepared
from apps.core.models import Scope


class StoredOccurrence(Struct):
    """The fields of an `Occurrence`."""

    day: date
    status: str = Status.REJECTED
    fencing_token: int = 0
    title: str = ""
    resources: list[str] = []
    start: datetime | None = None
    end: datetime | None = None
    share_key: str = ""
    reason: str = ""
    taken_by: str = ""
    setup_minutes: int = 0
    clear_minutes: int = 0


class RecentRequest(Struct):
    outcome: str
    wanted: Wanted
    defines: bool = False  # It replaces the booking's definition.


class Parts(Struct):
    """`recent` has the open requests and any that were applied ahead of one, oldest first."""

    series: Series | None = None
    occurrences: list[StoredOccurrence] = []
    recent: list[RecentRequest] = []


# The `Parts` of the row `booking`. Its definition is the newest that was not turned down or, if all were, the
# newest. Each search has an index, so none grows with the booking's past requests.
PARTS = """
    json_build_object('series', coalesce((
        SELECT series FROM booking_bookingrequest
        WHERE booking_id = booking.id AND series IS NOT NULL AND outcome IN ('pending', 'applied')
        ORDER BY version DESC LIMIT 1
    ), (
        SELECT series FROM booking_bookingrequest WHERE booking_id = booking.id AND series IS NOT NULL
        ORDER BY version DESC LIMIT 1
    )), 'occurrences', ARRAY(
        SELECT occurrence FROM booking_occurrence occurrence WHERE booking_id = booking.id ORDER BY day
    ), 'recent', ARRAY(
        SELECT json_build_object('outcome', outcome, 'wanted', wanted, 'defines', series IS NOT NULL)
        FROM booking_bookingrequest
        WHERE booking_id = booking.id AND outcome IN ('pending', 'applied') AND action <> 'timetabler_edit'
          AND version >= (
            SELECT version FROM booking_bookingrequest WHERE booking_id = booking.id AND outcome = 'pending'
            ORDER BY version LIMIT 1
          )
        ORDER BY version
    ))
"""
LOAD_PARTS = f"SELECT booking.id, {PARTS}::text FROM unnest(%s::bigint[]) AS booking (id)"
LOCK_BOOKINGS = """
    SELECT {columns} FROM booking_booking WHERE scope_id = %s AND key = ANY(%s::text[])
    ORDER BY id FOR NO KEY UPDATE
"""
LOCK_BOOKING = "SELECT {columns} FROM booking_booking WHERE scope_id = %s AND key = %s FOR NO KEY UPDATE"
# A date that merely fell out of a new definition was not cancelled by itself.
CANCELLED_DATES = """
    SELECT day FROM booking_bookingrequest, LATERAL (
        SELECT key::date, value = 'null' AND (%s OR action <> 'cancel_from') FROM jsonb_each(wanted)
        WHERE value <> 'null' OR series IS NULL
        UNION ALL SELECT unnest(stays_cancelled), true
    ) AS asked (day, cancels)
    WHERE booking_id = %s AND by_date AND outcome IN ('pending', 'applied')
    GROUP BY day HAVING max(version) = max(version) FILTER (WHERE cancels)
"""


def lock_bookings(scope: Scope, keys: Collection[str]) -> dict[str, Booking]:
    require_transaction()
    locked = load_rows(Booking, LOCK_BOOKINGS, [scope.pk, list(keys)]) if keys else []
    return {booking.key: booking for booking in locked}


def lock_booking(scope: Scope, key: str, *, create: bool) -> Booking | None:
    """Lock a booking. One that is created here has version 0."""
    require_transaction()
    if create and insert_row(booking := Booking(scope=scope, key=key), on_conflict="ON CONFLICT DO NOTHING"):
        return booking
    return load_row(Booking, LOCK_BOOKING, [scope.pk, key])


def load_parts(bookings: Sequence[Booking]) -> dict[int, Parts]:
    rows: list[Any] = run_prepared(LOAD_PARTS, [[each.pk for each in bookings]]) if bookings else []
    return {pk: msgspec.json.decode(parts, type=Parts) for pk, parts in rows}


def settled_series(booking: Booking) -> Series | None:
    """Give the definition that a booking falls back on if its open requests are turned down."""
    applied = booking.requests.filter(series__isnull=False, outcome=BookingRequest.Outcome.APPLIED)
    return msgspec.convert(applied.order_by("version").values_list("series", flat=True).last(), Series | None)


def cancelled_dates(booking: Booking, *, in_runs: bool = True) -> set[date]:
    """Give the dates that a change of the series leaves cancelled.

    They were cancelled one by one or, with `in_runs`, from a date on.
    """
    return {day for (day,) in run_prepared(CANCELLED_DATES, [in_runs, booking.pk])}
