"""What a row of bookings may say and a row of classes does not: its status, and how often it repeats."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Any

from apps.core.errors import Invalid
from apps.core.imports.lines import Line
from timetabler_bridge.resolver import normalised

CALLED_OFF = "Rows left out, as they are marked as cancelled or turned down. An import cancels no booking"
NOT_CONFIRMED = "Rows whose status does not say that they are confirmed, and were read as confirmed"
OFF = re.compile(
    r"(?<!not )\b(?:cancell?ed|withdrawn|rejected|declined|denied|refused|deleted|void(?:ed)?)\b"
)
OFF_IN_TITLE = re.compile(r"\W*cancell?ed\s*[-:\])*]|.*[(\[]cancell?ed[)\]]$", re.IGNORECASE)
SETTLED = re.compile(r"|confirmed|approved|accepted|booked|reserved|active|firm|definite|ok|not cancell?ed")
NO = re.compile(r"|no?|false|0|never|once|one.?(?:off|time)|single|(?:does not|no) repeat|not cancell?ed")
STEPS = {"daily": 1, "every day": 1, "weekly": 7, "every week": 7, "fortnightly": 14, "every 2 weeks": 14}
YES = ("yes", "y", "true", "1")


def is_called_off(line: Line) -> bool:
    is_ticked = not NO.fullmatch(normalised(line["cancelled"]))
    return is_ticked or bool(OFF.search(normalised(line["status"])) or OFF_IN_TITLE.match(line["name"]))


def says_it_repeats(line: Line) -> bool:
    return not NO.fullmatch(normalised(line["repeat"]))


def days_between_repeats(line: Line) -> int:
    """Give 0 for a row that does not say that it repeats."""
    if says_it_repeats(line) and normalised(line["repeat"]) not in STEPS:
        raise Invalid("repeat", "Write daily, weekly or fortnightly, or else list the dates")
    return STEPS.get(normalised(line["repeat"]), 0)


def in_repeating_weeks(line: Line, days: list[date]) -> list[date]:
    """Of the dates that a row's days give, keep every other week's if it is fortnightly."""
    if normalised(line["repeat"]) in YES or days_between_repeats(line) <= 7:
        return days
    return [day for day in days if ((day - days[0]).days + days[0].weekday()) // 7 % 2 == 0]


def oddities_of_booking(line: Line, state: dict[str, Any]) -> Iterator[str]:
    if not SETTLED.fullmatch(normalised(line["status"])):
        yield NOT_CONFIRMED
    if says_it_repeats(line) and len(state.get("occurrences", ())) == 1:
        yield "Rows that say they repeat and give one date, which were read as that date alone"
    if line["share_key"]:
        yield "Rows with a share key, which was passed over, as a booking cannot have one"
