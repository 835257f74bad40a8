"""A table of classes. Each row is one activity, which meets on dates or in numbered weeks."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any, TypeVar

from apps.core.errors import Invalid
from apps.timetable.imports.drafts import Draft, Options
from apps.timetable.imports.headings import CLASSES
from timetabler_bridge.files import cells
from timetabler_bridge.files.cells import MINUTES_A_DAY, PLACEHOLDERS, IsKnown, Unreadable, nothing_is_known
from timetabler_bridge.files.dates import infer_order, read_date, read_dates, split_moment
from timetabler_bridge.files.headings import MAX_TITLE_ROWS, Columns
from timetabler_bridge.files.sheets import Row
from timetabler_bridge.parsers import check_year, printable
from timetabler_bridge.states import MAX_WEEKS, WEEKDAYS

T = TypeVar("T")

EARLIEST_USUAL_START = 6 * 60
MAX_CELL_LENGTH = 5000
NO_CLASS = re.compile(r"(?:grand |sub-?)?totals?:?|\W*", re.IGNORECASE)
# A minus sign starts an offset only in an ISO time. Elsewhere it joins a start and an end.
OFFSET = re.compile(r"(?:\dT[\d:.]+(-\d\d:?\d\d)|:\d\d(?:\.0+)? ?(Z|UTC|\+\d\d:?\d\d))$")


def read_table(
    rows: Sequence[Row], options: Options, draft: Draft, is_known_room: IsKnown = nothing_is_known
) -> None:
    if not rows:
        return
    index, columns = CLASSES.best_headings([row.cells for row in rows[:MAX_TITLE_ROWS]], options.mapping)
    headings = rows[index].cells
    CLASSES.check_headings(headings, columns, options.mapping)
    draft.headings = {field: printable(found[0].heading) for field, found in columns.items()}
    if "locations" not in columns and "locations" not in options.mapping:
        draft.warnings.append("No column is known to hold the rooms. Name it, as locations=HEADING")
    lines = [Line(row, columns) for row in rows[index + 1 :] if row.cells != headings]
    order = options.date_order or infer_order(
        (line.place, line.text[field]) for line in lines for field in ("date", "end_date", "start", "end")
    )
    reader = RowReader(draft, options, order, is_known_room)
    for line in lines:
        with draft.checking(line.place):
            if line.width > len(headings):
                raise Invalid("row", "Has more cells than there are headings. Quote a cell that holds a list")
            reader.read(line)
        reader.check_options()
    for message, places in reader.oddities.items():
        draft.warn(places, message)


class Line:
    """A row's text by field. A field that the file lacks is empty."""

    def __init__(self, row: Row, columns: Columns) -> None:
        self.place, self.width, self.columns = f"row {row.number}", len(row.cells), columns
        self.text: dict[str, str] = dict.fromkeys(("date", "end_date", "start", "end"), "")
        for field, found in columns.items():
            texts = (row.cells[position] for position, _ in found if position < self.width)
            self.text[field] = "\n".join(text for text in texts if text.lower() not in PLACEHOLDERS).strip()

    def __getitem__(self, field: str) -> str:
        return self.text.get(field, "")

    def read(self, field: str, reader: Callable[..., T], *arguments: object, text: str | None = None) -> T:
        try:
            return reader(self[field] if text is None else text, *arguments)
        except Unreadable as error:
            raise Invalid(field, f"{printable(self[field][:60])!r}: {error}") from None


class RowReader:
    def __init__(self, draft: Draft, options: Options, order: str, is_known_room: IsKnown) -> None:
        self.draft, self.options, self.order, self.is_known_room = draft, options, order, is_known_room
        self.oddities: dict[str, list[str]] = defaultdict(list)
        self.seen: set[str] = set()
        self.lacking: Invalid | None = None

    def read(self, line: Line) -> None:
        timed_or_placed = line["start"] or line["locations"] or line["staff"] or line["date"]
        if not timed_or_placed and NO_CLASS.fullmatch(line["id"] + line["name"]):
            self.oddities["Rows left out, as they are totals or name no class"].append(line.place)
            return
        for field, text in line.text.items():
            if len(text) > MAX_CELL_LENGTH:
                raise Invalid(field, f"Is over {MAX_CELL_LENGTH} characters long")
        if not (line["name"] or line["id"]):
            raise Invalid("name" if "name" in line.columns else "id", "Is empty")
        state = {
            "name": line["name"] or line["id"],
            "locations": cells.read_rooms(line["locations"], self.options.separator, self.is_known_room),
            "staff": self._staff(line),
            "share_key": line["share_key"] or None,
            **self._when(line),
        }
        # Exports list a class once for each of its cohorts. It must not clash with itself.
        content = repr((line["id"], state))
        if content in self.seen and (state["locations"] or state["staff"]):
            self.oddities["Rows left out, as they repeat another"].append(line.place)
        else:
            self.seen.add(content)
            self.draft.add(line.place, line["id"] or None, state)

    def check_options(self) -> None:
        """Refuse once for what the whole file lacks, and not once for each row."""
        if self.lacking:
            raise self.lacking

    def _staff(self, line: Line) -> list[str]:
        text = line["staff"]
        names = cells.read_staff(text, self.options.separator)
        if len(names) == 2 and re.fullmatch(r"[^\s,\d]+, [^\s,\d]+", text):
            doubt = "Rows whose staff were read as two people, and may be one (see --separator)"
            self.oddities[doubt].append(line.place)
        return names

    def _when(self, line: Line) -> dict[str, Any]:
        if not line["start"]:
            return {}
        start_date, start_text, start_offset = _parts(line["start"])
        end_date, end_text, end_offset = _parts(line["end"])
        start, end = line.read("start", cells.read_clock_range, text=start_text)
        if end_offset and not start_offset:
            raise Invalid("start", "The end has an offset from UTC, so give the start one too")
        if end_text:
            end = line.read("end", cells.read_clock, text=end_text)
            if start_offset and end_offset:
                end += _offset_minutes(start_offset) - _offset_minutes(end_offset)
        if start == MINUTES_A_DAY:
            raise Invalid("start", "Write 24:00 as 00:00 of the next day")
        if 0 < start < EARLIEST_USUAL_START:
            self.oddities["Rows that start before 06:00, and may lack a pm"].append(line.place)
        last: date | None = None
        if end_date or line["end_date"]:
            last = line.read("end" if end_date else "end_date", read_date, self.order, text=end_date or None)
        # Beside a date, one week is only a label. Several say that the date is the first of many.
        if (start_date or line["date"]) and not (line["day"] and re.search(r"\d\D+\d", line["weeks"])):
            field = "start" if start_date else "date"
            days = line.read(field, read_dates, self.order, text=start_date or None)
            occurrences = [
                {"start": begins.isoformat() + start_offset, "end": ends.isoformat() + start_offset}
                for begins, ends in self._spans(line, days, last, start, end, repeats=not end_date)
            ]
            return {"occurrences": occurrences}
        if start_offset:
            raise Invalid("start", "A weekly time is by the scope's own clock, and takes no offset from UTC")
        return self._weekly(line, start, end)

    def _weekly(self, line: Line, start: int, end: int | None) -> dict[str, Any]:
        if "date" not in line.columns and not line.columns.keys() >= {"day", "weeks"}:
            needed = "Name the column of its date, or those of its day and its weeks, as FIELD=HEADING"
            self.lacking = Invalid("--map", f"The time in {line.place} has no date. {needed}")
        if not (line["weeks"] and line["day"]):
            return {}
        weeks, days = line.read("weeks", cells.read_weeks), line.read("day", cells.read_days)
        if self.options.first_day is None:
            self.lacking = Invalid("--first-day", "The file counts in weeks. Give the first day of week 1")
        else:
            check_year(self.options.first_day, "--first-day")
        self.draft.first_day, self.draft.weeks = self.options.first_day, max([self.draft.weeks, *weeks])
        clock, minutes = f"{start // 60:02}:{start % 60:02}", _minutes(line, start, end)
        weekdays = [WEEKDAYS[day] for day in days]
        return {"pattern": {"weeks": weeks, "days": weekdays, "start": clock, "minutes": minutes}}

    def _spans(
        self, line: Line, days: list[date], last: date | None, start: int, end: int | None, *, repeats: bool
    ) -> Iterator[tuple[datetime, datetime]]:
        extra_days = (last - days[0]).days if last and len(days) == 1 else 0
        if extra_days < 0:
            raise Invalid("end_date" if repeats else "end", "Is before the first date")
        overnight = extra_days == 1 and end is not None and end <= start
        if extra_days and repeats and line["day"] and not overnight:
            days, extra_days = _meeting_days(line, days[0], extra_days), 0
        else:
            _check_weekdays(line, days)
        minutes = _minutes(line, start, end if end is None else end + extra_days * MINUTES_A_DAY)
        if minutes > MINUTES_A_DAY:
            self.oddities["Rows that last for over a day, with no break"].append(line.place)
        for day in days:
            begins = datetime.combine(day, time()) + timedelta(minutes=start)
            yield begins, begins + timedelta(minutes=minutes)


def _parts(text: str) -> tuple[str, str, str]:
    """Return a cell's date, time and offset, each of which may be empty."""
    offset = (match[1] or match[2]) if (match := OFFSET.search(text)) else ""
    return *split_moment(text.removesuffix(offset).strip()), offset.replace("UTC", "Z")


def _offset_minutes(offset: str) -> int:
    return 0 if offset == "Z" else int(f"{offset[0]}1") * (int(offset[1:3]) * 60 + int(offset[-2:]))


def _minutes(line: Line, start: int, end: int | None) -> int:
    if end is None:
        if not line["duration"]:
            raise Invalid("end", "A row with a start needs an end or a duration")
        return line.read("duration", cells.read_minutes, line.columns["duration"][0].heading)
    minutes = (end or MINUTES_A_DAY) - start
    if minutes <= 0:
        hint = "Add am or pm or, for a class that runs past midnight, give an end date or only a duration"
        raise Invalid("end" if line["end"] else "start", f"The end must be after the start. {hint}")
    return minutes


def _meeting_days(line: Line, first: date, extra_days: int) -> list[date]:
    if extra_days > 7 * MAX_WEEKS:
        raise Invalid("end_date", f"Must be within {MAX_WEEKS} weeks of the first date")
    weekdays = line.read("day", cells.read_days)
    every_day = (first + timedelta(days=step) for step in range(extra_days + 1))
    return [day for day in every_day if day.weekday() in weekdays]


def _check_weekdays(line: Line, days: list[date]) -> None:
    with suppress(Unreadable):  # The date says it all, so the day may be missing or in another language.
        weekdays = cells.read_days(line["day"])
        for day in days:
            if day.weekday() not in weekdays:
                raise Invalid("day", f"{printable(line['day'][:60])!r}: {day} is a {day:%A}")
