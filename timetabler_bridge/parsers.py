"""Outside input into typed values. Every refusal names its field."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import msgspec

from timetabler_bridge import states
from timetabler_bridge.errors import Invalid
from timetabler_bridge.states import FIRST_YEAR, LAST_YEAR, LONGEST_OCCURRENCE, MAX_OCCURRENCE_DAYS, Period
from timetabler_bridge.validation_messages import as_sentence

T = TypeVar("T")

MAX_MESSAGE_LENGTH = 300
END_OF_DAY = re.compile(r"^([\dW-]{7,10})[Tt ]24(?::?00(?::?00(?:[.,]0+)?)?)?(?=[Z+-]|$)")
NAMES_A_FIELD = re.compile(r"Object (?:missing required|contains unknown) field `(.*)`", re.DOTALL)


def parse_json(body: bytes, shape: type[T]) -> T:
    with _as_invalid(root=""):
        return msgspec.json.decode(body, type=shape)


def parse_value(value: object, shape: Any, field: str = "") -> Any:
    """Check a value that is already decoded. Numbers may be spelt as text, as in a query string."""
    with _as_invalid(root=field):
        msgspec.json.encode(value)  # Refuses a lone surrogate, which PostgreSQL cannot store.
        return msgspec.convert(value, shape, strict=False)


def check_year(day: date, field: str) -> None:
    # A year's margin at each end leaves room for a zone's offset and for the longest term.
    if not FIRST_YEAR < day.year < LAST_YEAR - 4:
        raise Invalid(field, f"The year must be from {FIRST_YEAR + 1} to {LAST_YEAR - 5}")


def to_utc(moment: datetime, zone: ZoneInfo) -> datetime:
    """Resolve a wall-clock time as RFC 5545 does: the offset before a gap, the first of a repeat."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def read_moment(text: str) -> datetime:
    """Do what `datetime.fromisoformat` does, and take 24:00 for the midnight that ends its day."""
    midnight, ends_a_day = END_OF_DAY.subn(r"\1T00:00", text)
    moment = datetime.fromisoformat(midnight)
    if ends_a_day and moment.date() == date.max:
        return datetime.combine(date.max, time.max, moment.tzinfo)
    return moment + timedelta(days=ends_a_day)


def parse_moment(text: str, field: str) -> datetime:
    """Read an ISO 8601 time as it is written, with or without an offset."""
    try:
        return read_moment(parse_value(text, states.Id, field))
    except ValueError:
        raise Invalid(field, "Must be a date and time such as 2027-02-01T09:00") from None


def parse_instant(text: str, zone: ZoneInfo, field: str) -> datetime:
    """Read an ISO 8601 time, to the second. With no offset it is in the given zone."""
    moment = parse_moment(text, field)
    check_year(moment, field)
    return to_utc(moment, zone).replace(microsecond=0)


def parse_bound(text: str, zone: ZoneInfo, field: str) -> datetime:
    """Read one end of a window to search. It stores nothing, so 1970 or 9999 may stand for "no limit"."""
    moment = parse_moment(text, field)
    if moment.year < FIRST_YEAR:
        return datetime(FIRST_YEAR - 1, 1, 1, tzinfo=UTC)
    return datetime(LAST_YEAR + 2, 1, 1, tzinfo=UTC) if moment.year > LAST_YEAR else to_utc(moment, zone)


def parse_period(start: str, end: str, zone: ZoneInfo, prefix: str = "") -> Period:
    period = Period(parse_instant(start, zone, f"{prefix}start"), parse_instant(end, zone, f"{prefix}end"))
    if period.end <= period.start:
        raise Invalid(f"{prefix}end", "Must be after the start")
    if period.end - period.start > LONGEST_OCCURRENCE:
        raise Invalid(f"{prefix}end", f"Must be within {MAX_OCCURRENCE_DAYS} days of the start")
    return period


@contextmanager
def _as_invalid(*, root: str) -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        message, _, path = str(error).partition(" - at `$")
        field = root + path.rstrip("`")
        if named := NAMES_A_FIELD.match(message):
            field += f".{named[1]}"
        message = printable(as_sentence(message))
        raise Invalid(printable(field.lstrip(".")) or "body", message) from None
    except msgspec.DecodeError as error:
        raise Invalid(root or "body", str(error)) from None
    except UnicodeError:
        raise Invalid(root or "body", "Must be UTF-8 text") from None
    except RecursionError:
        raise Invalid(root or "body", "Is nested too deeply") from None


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text[:MAX_MESSAGE_LENGTH])
