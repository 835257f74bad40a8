"""Finding a table's heading row, and which column holds each field."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from apps.core.errors import Invalid
from apps.core.parsing import printable

MAX_TITLE_ROWS = 30
LIST_FIELDS = ("locations", "staff")

# The headings of Syllabus Plus, TimeEdit, UniTime and plain English. Of two in one file, the earlier wins.
USUAL = {
    "id": "id, activity id, event id, class id, reservation id, booking id, session id, host key, "
    "external id, unique id, uid",
    "name": "name, activity name, activity, event name, class name, class, event, title, session, "
    "course name, module name, course title, module title, course, module, subject, summary, "
    "course code, module code, description",
    "locations": "locations, allocated location name, allocated locations, location, location name, room, "
    "rooms, room name, room id, room number, venue, venues, classroom",
    "staff": "staff, allocated staff name, allocated staff, staff name, staff member, teacher, teachers, "
    "instructor, instructors, instructor sponsor, lecturer, lecturers, tutor, tutors, personnel, person",
    "day": "day, days, scheduled days, scheduled day, day of week, day of the week, days of week, weekday, "
    "weekdays, meeting days",
    "weeks": "weeks, teaching week pattern, week pattern, scheduled weeks, teaching weeks, week numbers, "
    "week",
    "date": "date, dates, activity dates individual, begin date, start date, first date, meeting date, "
    "scheduled start date",
    "end_date": "end date, last date, scheduled end date",
    "start": "start, start time, scheduled start time, begin time, published start, starts, begin, begins, "
    "from, time from, time, times, allocated start",
    "end": "end, end time, scheduled end time, published end, finish, finish time, ends, to, time to, "
    "until, allocated end",
    "duration": "duration, length, minutes, mins, duration minutes, duration mins, duration min, "
    "duration hours, duration hrs, duration h",
    "share_key": "share key",
}
FIELDS = tuple(USUAL)


class Column(NamedTuple):
    position: int
    heading: str


Columns = dict[str, list[Column]]


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold().replace("(s)", "")) or heading


SPELLINGS = {field: [_plain(each) for each in headings.split(",")] for field, headings in USUAL.items()}


def read_mapping(pairs: Sequence[str]) -> dict[str, str]:
    """Read FIELD=HEADING pairs. An empty heading says that the file lacks the field."""
    mapping: dict[str, str] = {}
    for pair in pairs:
        field, sign, heading = (part.strip() for part in pair.partition("="))
        if not sign or field not in FIELDS:
            raise Invalid("--map", f"Write FIELD=HEADING, where FIELD is one of {', '.join(FIELDS)}")
        if mapping.setdefault(field, heading) != heading:
            raise Invalid("--map", f"{field} is given twice")
    return mapping


def best_headings(rows: Sequence[Sequence[str]], mapping: Mapping[str, str]) -> tuple[int, Columns]:
    """Return the index of the first row that names the most fields, and their columns."""
    found = [_columns(row, mapping) for row in rows]
    best = max(range(len(rows)), key=lambda index: len(found[index]))
    if not found[best]:  # So that the refusal shows the likeliest headings.
        best = max(range(len(rows)), key=lambda index: sum(map(bool, rows[index])))
    return best, found[best]


def check_headings(row: Sequence[str], columns: Columns, mapping: Mapping[str, str]) -> None:
    def refuse(problem: str) -> Invalid:
        return Invalid("--map", f"{problem}. The headings are: {printable(', '.join(filter(None, row)))}")

    for field, heading in mapping.items():
        if heading and field not in columns:
            raise refuse(f"No column is headed {printable(heading)!r}")
    for field, found in columns.items():
        if len(found) > 1 and field not in LIST_FIELDS:
            raise refuse(f"Two columns are headed {printable(found[0].heading)!r}. Rename one")
    for choices in (("name", "id"), ("start",)):
        if not columns.keys() & choices:
            raise refuse(f"No column is known to hold the {choices[0]}. Name it, as {choices[0]}=HEADING")


def _columns(row: Sequence[str], mapping: Mapping[str, str]) -> Columns:
    present: Columns = {}
    for position, heading in enumerate(row):
        present.setdefault(_plain(heading), []).append(Column(position, heading))
    # Any column can double as the id or the share key. One that is mapped to another field is that alone.
    taken = {_plain(heading) for field, heading in mapping.items() if field not in ("id", "share_key")}
    columns: Columns = {}
    for field in FIELDS:
        usual = [spelling for spelling in SPELLINGS[field] if spelling not in taken]
        for spelling in [_plain(mapping[field])] if field in mapping else usual:
            if spelling and spelling in present:
                columns.setdefault(field, present[spelling])
    return columns
