"""A table of classes or bookings. Each row meets on dates, in numbered weeks or every week."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from apps.core.errors import Invalid
from apps.core.imports.booking_rows import (
    CALLED_OFF,
    days_between_repeats,
    in_repeating_weeks,
    is_called_off,
    oddities_of_booking,
    says_it_repeats,
)
from apps.core.imports.buildings import in_buildings, warn_of_buildings
from apps.core.imports.clocks import read_clocks
from apps.core.imports.drafts import Draft, Options
from apps.core.imports.headings import BOOKINGS, CLASSES
from apps.core.imports.lines import Line, half_columns
from timetabler_bridge.files import cells
from timetabler_bridge.files.cells import MINUTES_A_DAY, IsKnown, Unreadable, nothing_is_known
from timetabler_bridge.files.dates import infer_order, read_date, read_dates, split_moment
from timetabler_bridge.files.headings import MAX_TITLE_ROWS
from timetabler_bridge.files.sheets import Row
from timetabler_bridge.parsers import check_year, printable
from timetabler_bridge.states import MAX_WEEKS, WEEKDAYS

EARLIEST_USUAL_START = 6 * 60
TOTAL = re.compile(r"(?:grand |sub-? ?)?totals?:?", re.IGNORECASE)
STATUS = re.compile(r"status|state|comment|note|remark", re.IGNORECASE)
CANCELLED = re.compile(r"cancell?ed\b|withdrawn\b", re.IGNORECASE)
ONE_NUMBER = re.compile(r"\d,\d{1,3}|\d\d,\d{3}")  # As some spreadsheets write the rooms 1.10 and 1204.
# A minus sign starts an offset only in an ISO time. Elsewhere it joins a start and an end.
OFFSET = re.compile(r"(?:\dT[\d:.]+(-\d\d:?\d\d)|:\d\d(?:\.0+)? ?(Z|UTC|\+\d\d:?\d\d))$")
NAME_AS_TITLE = (
    "The column Name was read as the bookings' titles, which are shown wherever a booking is. If it holds "
    "people's names, name the column of the titles with --map, as name=HEADING"
)


def read_table(
    rows: Sequence[Row],
    options: Options,
    draft: Draft,
    is_known_room: IsKnown = nothing_is_known,
    is_known_person: IsKnown = nothing_is_known,
) -> None:
    if not rows:
        return
    kind = BOOKINGS if draft.of_bookings else CLASSES
    index, columns = kind.best_headings([row.cells for row in rows[:MAX_TITLE_ROWS]], options.mapping)
    headings = rows[index].cells
    if (
        "name" in columns
        and columns.get("organiser") == columns["name"]
        and "organiser" not in options.mapping
    ):
        del columns["organiser"]  # Name heads the titles, unless another column has them.
        if "email" in columns:
            draft.warnings.append(NAME_AS_TITLE)
    kind.check_headings(headings, columns, options.mapping)
    draft.headings = {field: printable(found[0].heading) for field, found in columns.items()}
    if "locations" not in columns and "locations" not in options.mapping:
        draft.warnings.append("No column is known to hold the rooms. Name it, as locations=HEADING")
    body = [row for row in rows[index + 1 :] if row.cells != headings]
    columns |= half_columns(headings, body, columns)
    lines = [Line(row, columns) for row in body]
    width = max(len(headings), *(position + 1 for found in columns.values() for position, _ in found))
    order = options.date_order or infer_order(
        (line.place, line[field]) for line in lines for field in ("date", "end_date", "start", "end")
    )
    reader = RowReader(draft, options, order, is_known_room, is_known_person)
    for line in lines:
        with draft.checking(line.place):
            line.check_width(width)
            reader.read(line)
        reader.check_options()
    for message, places in reader.oddities.items():
        draft.warn(places, message)
    read = [line for line in lines if not (draft.of_bookings and is_called_off(line))]
    draft.warn(_marked_cancelled(headings, read), "Rows that are marked as cancelled, and were read too")
    if options.last_day and not reader.used_last_day:
        draft.warnings.append("--last-day was not used, as no row has days without weeks or an end date")
    warn_of_buildings(draft, reader.split_at_commas)


def _marked_cancelled(headings: Sequence[str], lines: Sequence[Line]) -> Iterator[str]:
    positions = [position for position, heading in enumerate(headings) if STATUS.search(heading)]
    for line in lines if positions else ():
        if any(CANCELLED.match(line.row.cells[at]) for at in positions if at < line.width):
            yield line.place


class RowReader:
    def __init__(
        self, draft: Draft, options: Options, order: str, is_known_room: IsKnown, is_known_person: IsKnown
    ) -> None:
        self.draft, self.options, self.order, self.is_known_room = draft, options, order, is_known_room
        self.is_known_person = is_known_person
        self.oddities: dict[str, list[str]] = defaultdict(list)
        self.seen: set[str] = set()
        self.lacking: Invalid | None = None
        self.split_at_commas: set[str] = set()
        self.used_last_day = False
        self.noun = "booking" if draft.of_bookings else "class"

    def read(self, line: Line) -> None:
        if _is_no_class(line):
            self.oddities[f"Rows left out, as they are totals or name no {self.noun}"].append(line.place)
            return
        if self.draft.of_bookings and is_called_off(line):
            self.oddities[CALLED_OFF].append(line.place)
            return
        for field in line.columns:
            if self.draft.of_bookings and line.shows_error(field):
                raise Invalid(field, "Is a formula that gives no value. Correct or clear it")
            line.check_length(field)
        if not (line["name"] or line["id"]):
            raise Invalid("name" if "name" in line.columns else "id", "Is empty")
        state = {
            "name": line["name"] or line["id"],
            "locations": self._rooms(line),
            "staff": self._staff(line),
            "share_key": line["share_key"] or None,
            **self._when(line),
        }
        if self.draft.of_bookings:
            state["organiser"] = line["organiser"], line["email"]
            for oddity in oddities_of_booking(line, state):
                self.oddities[oddity].append(line.place)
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

    def _rooms(self, line: Line) -> list[str]:
        """Each room takes the building that is listed in its place, or else the only one."""
        separator, texts, buildings = self.options.separator, line.cells("locations"), line.cells("building")
        if len(buildings) != len(texts):
            texts, buildings = [(separator or "\n").join(texts)], [(separator or "\n").join(buildings)]
        names: set[tuple[str, str]] = set()
        known = self.is_known_room
        for text, building in zip(texts, buildings, strict=True):
            rooms = line.read("locations", cells.list_rooms, separator, known, text=text)
            if "," in text and len(rooms) > 1 and not separator:
                self.split_at_commas.add(line.place)
                if ONE_NUMBER.fullmatch(text):
                    doubt = "Rows whose room was read as two, and may be one number (see --separator)"
                    self.oddities[doubt].append(line.place)
            in_full = line.read("building", in_buildings, rooms, separator, text=building)
            names.update(zip(in_full, rooms, strict=True))
        if any(name != room and known(room) and not known(name) for name, room in names):
            doubt = "Rows whose room is known only without its building (to read none, --map building=)"
            self.oddities[doubt].append(line.place)
        return sorted({name for name, _ in names})

    def _staff(self, line: Line) -> list[str]:
        text, separator = line["staff"], self.options.separator
        listed = separator.join(line.cells("staff")) if separator else text
        names = line.read("staff", cells.read_staff, separator, self.is_known_person, text=listed)
        if len(names) == 2 and re.fullmatch(r"[^\s,\d]+, [^\s,\d]+", cells.BANNER_ROLE.sub("", text)):
            doubt = "Rows whose staff were read as two people, and may be one (see --separator)"
            self.oddities[doubt].append(line.place)
        return names

    def _when(self, line: Line) -> dict[str, Any]:
        if not line["start"]:
            return {}
        start_date, start_text, start_offset = _parts(line["start"])
        end_date, end_text, end_offset = _parts(line["end"])
        if end_offset and not start_offset:
            raise Invalid("start", "The end has an offset from UTC, so give the start one too")
        last: date | None = None
        if end_date or line["end_date"]:
            last = line.read("end" if end_date else "end_date", read_date, self.order, text=end_date or None)
        # Beside a date, one week is only a label. Several say that the date is the first of many.
        dated = (start_date or line["date"]) and not (line["day"] and re.search(r"\d\D+\d", line["weeks"]))
        field = "start" if start_date else "date"
        days = line.read(field, read_dates, self.order, text=start_date or None) if dated else []
        is_series = bool((line["day"] or says_it_repeats(line)) and not end_date)
        within_a_day = not (last and days) or last == days[0] or is_series
        start, end, is_doubtful = read_clocks(line, start_text, end_text, within_a_day=within_a_day)
        if is_doubtful:
            self.oddities["Rows that last for over 12 hours, and may lack an am or pm"].append(line.place)
        if end is not None and start_offset and end_offset:
            end += _offset_minutes(start_offset) - _offset_minutes(end_offset)
        if start == MINUTES_A_DAY:
            raise Invalid("start", "Write 24:00 as 00:00 of the next day")
        if 0 < start < EARLIEST_USUAL_START:
            self.oddities["Rows that start before 06:00, and may lack a pm"].append(line.place)
        if dated:
            spans = self._spans(line, days, last, start, end, repeats=not end_date)
        elif start_offset:
            raise Invalid("start", "A weekly time is by the scope's own clock, and takes no offset from UTC")
        elif line.columns.keys() & {"date", "weeks"} and not (self.options.last_day and not line["weeks"]):
            return self._in_weeks(line, start, end)
        else:
            spans = _on_days(self._every_week(line, last), start, _minutes(line, start, end))
        occurrences = [
            {"start": begins.isoformat() + start_offset, "end": ends.isoformat() + start_offset}
            for begins, ends in spans
        ]
        return {"occurrences": occurrences}

    def _every_week(self, line: Line, last: date | None) -> list[date]:
        """List the dates of a row that gives only its days."""
        first, field = self.options.first_day, "end_date" if last else "--last-day"
        self.used_last_day |= last is None
        last = last or self.options.last_day
        if not line.columns.keys() & {"day", "date"}:
            self.lacking = _no_date(line)
        elif not line["day"]:
            return []
        elif first is None or last is None:
            needed = "Give --first-day and --last-day, or name the column of its date or its weeks with --map"
            field = "--last-day" if first else "--first-day"
            self.lacking = Invalid(field, f"The time in {line.place} has days and no date. {needed}")
        elif not 0 <= (last - first).days <= 7 * MAX_WEEKS:
            refusal = Invalid(field, f"Must be on or after the first day, and within {MAX_WEEKS} weeks of it")
            if field == "end_date":
                raise refusal
            self.lacking = refusal
        else:
            check_year(first, "--first-day")
            if line.columns.keys() & {"date", "weeks"}:
                self.oddities["Rows with no weeks or date, which meet every week"].append(line.place)
            return _meeting_days(line, first, (last - first).days)
        return []

    def _in_weeks(self, line: Line, start: int, end: int | None) -> dict[str, Any]:
        if not line.columns.keys() & {"day", "date"}:
            self.lacking = _no_date(line)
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
        if repeats and not last and len(days) == 1 and len(_weekdays(line)) > 1:
            last = self.options.last_day
            self.used_last_day = True
            if not last:
                doubt = "Rows with several days and one date, which meet only on that date (see --last-day)"
                self.oddities[doubt].append(line.place)
        extra_days = (last - days[0]).days if last and len(days) == 1 else 0
        if extra_days < 0:
            raise Invalid("end_date" if repeats else "end", "Is before the first date")
        overnight = extra_days == 1 and end is not None and end <= start
        if extra_days and repeats and line["day"] and not overnight:
            days, extra_days = in_repeating_weeks(line, _meeting_days(line, days[0], extra_days)), 0
        elif extra_days and repeats and (step := days_between_repeats(line)) and not overnight:
            if extra_days > 7 * MAX_WEEKS:
                raise Invalid("end_date", f"Must be within {MAX_WEEKS} weeks of the first date")
            days, extra_days = [days[0] + timedelta(days=n) for n in range(0, extra_days + 1, step)], 0
        else:
            _check_weekdays(line, days)
        minutes = _minutes(line, start, end if end is None else end + extra_days * MINUTES_A_DAY)
        if minutes > MINUTES_A_DAY:
            self.oddities["Rows that last for over a day, with no break"].append(line.place)
        return _on_days(days, start, minutes)


def _is_no_class(line: Line) -> bool:
    """A row of totals may hold the sum of any column of numbers, even of rooms or times."""
    if TOTAL.fullmatch(next(filter(None, line.row.cells))):
        return not (line["start"] and (line["date"] or line["day"] or split_moment(line["start"])[0]))
    label = line["id"] + line["name"]
    timed_or_placed = line["start"] or line["locations"] or line["staff"] or line["date"]
    return not timed_or_placed and bool(TOTAL.fullmatch(label) or re.fullmatch(r"\W*", label))


def _on_days(days: list[date], start: int, minutes: int) -> Iterator[tuple[datetime, datetime]]:
    for day in days:
        begins = datetime.combine(day, time()) + timedelta(minutes=start)
        yield begins, begins + timedelta(minutes=minutes)


def _no_date(line: Line) -> Invalid:
    needed = "Name the column of its date or of its day, as FIELD=HEADING"
    return Invalid("--map", f"The time in {line.place} has no date. {needed}")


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
        hint = "Add am or pm or, if it runs past midnight, give an end date or only a duration"
        raise Invalid("end" if line["end"] else "start", f"The end must be after the start. {hint}")
    return minutes


def _meeting_days(line: Line, first: date, extra_days: int) -> list[date]:
    if extra_days > 7 * MAX_WEEKS:
        raise Invalid("end_date", f"Must be within {MAX_WEEKS} weeks of the first date")
    weekdays = line.read("day", cells.read_days)
    every_day = (first + timedelta(days=step) for step in range(extra_days + 1))
    return [day for day in every_day if day.weekday() in weekdays]


def _weekdays(line: Line) -> list[int]:
    """Beside a date, the day may be missing or in another language."""
    try:
        return cells.read_days(line["day"]) if line["day"] else []
    except Unreadable:
        return []


def _check_weekdays(line: Line, days: list[date]) -> None:
    weekdays = _weekdays(line)
    for day in days:
        if weekdays and day.weekday() not in weekdays:
            raise Invalid("day", f"{printable(line['day'][:60])!r}: {day.day} {day:%B %Y} is a {day:%A}")
