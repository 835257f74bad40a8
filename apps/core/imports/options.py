"""The options that say how to read a file, as a command or a request gives them."""

from collections.abc import Mapping
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from apps.core.errors import Invalid
from apps.core.imports.drafts import Options
from timetabler_bridge.files.content import read_bounded
from timetabler_bridge.files.dates import DATE_ORDERS
from timetabler_bridge.files.headings import TableKind


def add_reading_options(parser: CommandParser, table: TableKind) -> None:
    """Add the options for tables and calendars."""
    parser.add_argument("--first-day", metavar="DATE", help="The first day of week 1, as YYYY-MM-DD.")
    parser.add_argument("--last-day", metavar="DATE", help="The last day, for days with no weeks.")
    summary = f"Which column holds a field: {', '.join(table.usual)}."
    parser.add_argument("--map", action="append", default=[], metavar="FIELD=HEADING", help=summary)
    parser.add_argument("--date-order", choices=DATE_ORDERS, help="How to read a date like 01/02/2027.")
    parser.add_argument("--separator", metavar="SIGN", help="What separates rooms or staff in a cell.")
    parser.add_argument("--sheet", metavar="NAME", help="Default: the first with the headings needed.")
    parser.add_argument("--encoding", metavar="NAME", help="Of a file that is not UTF-8, such as cp1252.")
    parser.add_argument("--horizon", metavar="DATE", help="The last day of an endless series.")


def reading_options(typed: Mapping[str, Any], table: TableKind, *, solution: bytes | None = None) -> Options:
    """Read options by their names in argparse. One that is missing, empty or None was not given."""
    if (order := typed.get("date_order")) and order not in DATE_ORDERS:
        raise Invalid("--date-order", f"Write {' or '.join(DATE_ORDERS)}")
    return Options(
        first_day=day_option(typed.get("first_day"), "--first-day"),
        last_day=day_option(typed.get("last_day"), "--last-day"),
        horizon=day_option(typed.get("horizon"), "--horizon"),
        solution=solution,
        day_start=_clock(typed.get("day_start")),
        slot_minutes=_minutes(typed.get("slot_minutes")),
        mapping=table.read_mapping(typed.get("map") or []),
        **{name: typed.get(name) or None for name in ("date_order", "separator", "sheet", "encoding")},
    )


def content_of(path: Path, field: str) -> bytes:
    """Read a file that is named on the command line."""
    try:
        with path.open("rb") as file:
            return read_bounded(file, field)
    except OSError as error:
        raise Invalid(field, f"Cannot read {path}: {error.strerror}") from None


def day_option(text: str | None, option: str) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Invalid(option, "Write it as YYYY-MM-DD") from None


def _clock(text: str | None) -> time | None:
    try:
        return datetime.strptime(text.strip(), "%H:%M").time() if text else None  # noqa: DTZ007 - wall clock
    except ValueError:
        raise Invalid("--day-start", "Write it as HH:MM") from None


def _minutes(text: str | int | None) -> int | None:
    try:
        return None if text is None or text == "" else int(text)
    except ValueError:
        raise Invalid("--slot-minutes", "Write a whole number") from None
