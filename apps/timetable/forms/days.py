"""Days and runs of days as people type them. An order of day and month is proved, never guessed."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta

from apps.core.errors import Invalid
from timetabler_bridge.files.cells import Unreadable
from timetabler_bridge.files.dates import infer_order, read_date
from timetabler_bridge.parsers import check_year, printable
from timetabler_bridge.states import MAX_WEEKS

SATURDAY = 5
BETWEEN_ENTRIES = re.compile(r"[;\r\n]|(?:(?<=\d{4})|(?<=[-/.]\d\d)),")
BETWEEN_ENDS = re.compile(
    r" (?:to|until|-) |[\N{EN DASH}\N{EM DASH}]|(?<=^\d)-(?=\d\d? [a-z])|(?<=^\d\d)-(?=\d\d? [a-z])",
    re.IGNORECASE,
)


def order_of(texts: Iterable[str]) -> str | None:
    """Give the order that a form's dates prove together, if they prove one."""
    with suppress(Invalid):
        return infer_order(("", text) for text in texts)
    return None


def read_runs(text: str, order: str | None, field: str) -> Iterator[list[date]]:
    """Yield the days of each entry, which is one day or a run such as `15 to 19 February 2027`."""
    for entry in filter(None, (" ".join(each.split()) for each in BETWEEN_ENTRIES.split(text))):
        try:
            first, last = _ends(entry, order or infer_order([("", entry)]))
            check_year(first, field)
            check_year(last, field)
        except Unreadable:
            advice = "Write it with its year, such as 3 May 2027, or 3 to 7 May 2027"
            raise Invalid(field, f"“{printable(entry)}” is not a date. {advice}") from None
        except Invalid as error:
            doubt = "Its day and month could be either way round, so write the month's name"
            raise Invalid(
                field, f"“{printable(entry)}”: {error.message if error.field == field else doubt}"
            ) from None
        if not 0 <= (last - first).days < 7 * MAX_WEEKS:
            raise Invalid(field, f"“{printable(entry)}” must run forwards, for at most {MAX_WEEKS} weeks")
        yield [first + timedelta(days=n) for n in range((last - first).days + 1)]


def break_weeks(run: list[date], first_day: date) -> Iterator[date]:
    """One day stands for its week. A run must cover whole weeks, though it may start or end at a weekend."""
    days = set(run)
    for start in sorted({day - timedelta(days=(day - first_day).days % 7) for day in days}):
        working = {day for n in range(7) if (day := start + timedelta(days=n)).weekday() < SATURDAY}
        if len(days) == 1 or working <= days:
            if start <= first_day:
                raise Invalid("breaks", f"{spelt(run[0])} is not after the term's first week")
            yield start
        elif working & days or len(days) <= 2:
            advice = "A break is whole weeks. Put other days under closed days"
            raise Invalid(
                "breaks", f"The week that starts on {spelt(start)} is only partly covered. {advice}"
            )


def write_runs(days: Iterable[date]) -> str:
    runs: list[list[date]] = []
    for day in sorted(days):
        if runs and day - runs[-1][-1] == timedelta(days=1):
            runs[-1][1:] = [day]
        else:
            runs.append([day])
    return "\n".join(" to ".join(map(spelt, run)) for run in runs)


def spelt(day: date) -> str:
    return f"{day:%a} {day.day} {day:%B %Y}"


def _ends(entry: str, order: str) -> tuple[date, date]:
    """The first end may leave out the year, or the month and the year, that the last one gives."""
    *start, end = (each.strip() for each in BETWEEN_ENDS.split(entry, maxsplit=1))
    last = read_date(end, order)
    if not start:
        return last, last
    with suppress(Unreadable):
        return read_date(start[0], order), last
    with suppress(Unreadable):
        first = read_date(f"{start[0]} {last.year}", order)
        return first if first.month <= last.month else read_date(f"{start[0]} {last.year - 1}", order), last
    return read_date(f"{start[0]} {last:%B %Y}", order), last
