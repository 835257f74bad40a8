"""A room list's rows, as they are written."""

import re
from typing import NamedTuple

from django.conf import settings

from apps.core.errors import Invalid, TooLarge
from apps.core.imports.drafts import Draft, Options
from apps.core.imports.lines import Line
from apps.core.imports.tables import TOTAL
from apps.timetable.imports.newcomers import quoted
from timetabler_bridge.files.cells import Unreadable, is_placeholder, list_rooms
from timetabler_bridge.files.headings import MAX_TITLE_ROWS, TableKind
from timetabler_bridge.files.sheets import read_rows
from timetabler_bridge.parsers import parse_value, printable
from timetabler_bridge.resolver import normalised
from timetabler_bridge.states import Id, LocationState

# Of two in one file, the earlier wins. "Room" is the id beside a column of names, and otherwise the name.
USUAL = {
    "id": "id, room id, location id, space id, room code, location code, space code, code, room ref, "
    "room reference, host key, external id, room number, room no, room",
    "name": "name, room name, location name, space name, venue name, display name, room, rooms, classroom, "
    "venue, space, location, room description, description",
    "capacity": "capacity, seats, seating capacity, room capacity, teaching capacity, seating, max capacity, "
    "maximum capacity, number of seats, no of seats, seat count, capacity seats, cap, places, "
    "capacity teaching, max occupancy, maximum occupancy, occupancy, size",
    "building": "building, building name, bldg, building code, block",
    "features": "features, room features, equipment, facilities, room facilities, room equipment, "
    "av equipment, amenities, suitabilities, attributes, resources",
    "aliases": "aliases, alias, other names, also known as, aka, alternative names, alternative name, "
    "former names, former name, old name",
    "parts": "parts, sub rooms, divides into, splits into, made up of, consists of, contains, partitions",
}
ROOMS = TableKind(USUAL, required=(("name", "id"),), lists=("features", "aliases", "parts"))
# No room has a fraction of a seat, so three digits after a point are thousands. 30.000 could be either.
SEATS = re.compile(
    r"(?:(\d{1,7})(?:[.,]00?)?|([1-9]\d{0,2}(?:[ ,'\u2019]\d{3}|\.(?!000)\d{3}))(?:[.,]00?)?)"
    r" ?(?:seats?|seated|seater|places?|people|persons?|pax|students?|desks?)?\.?"
)


class RoomRow(NamedTuple):
    """What a row leaves unsaid is empty. `parts` is its cell's text, to be split once all rooms are known."""

    place: str
    id: str
    name: str
    capacity: int | None
    building: str
    features: list[str]
    aliases: list[str]
    parts: str

    @property
    def key(self) -> str:
        return self.id or self.name


def read_room_rows(content: bytes, options: Options, draft: Draft) -> list[RoomRow]:
    """The draft takes the headings, the warnings and the faults."""
    rows = read_rows(
        content,
        ROOMS,
        options.mapping,
        warn=draft.warnings.append,
        sheet=options.sheet,
        encoding=options.encoding,
        progress=draft.progress,
    )
    if not rows:
        return []
    index, columns = ROOMS.best_headings([row.cells for row in rows[:MAX_TITLE_ROWS]], options.mapping)
    headings = rows[index].cells
    ROOMS.check_headings(headings, columns, options.mapping)
    if "id" in columns and columns["id"] == columns.get("name"):
        del columns["id"]
    draft.headings = {field: printable(found[0].heading) for field, found in columns.items()}
    read = {position for found in columns.values() for position, _ in found}
    unread = (quoted(text[:60]) for position, text in enumerate(headings) if text and position not in read)
    draft.warn(unread, "Columns that were not read (see --map)")
    lines = [Line(row, columns) for row in rows[index + 1 :] if row.cells != headings]
    if len(lines) > (limit := settings.BRIDGE_MAX_MEMBERS):
        raise TooLarge(f"file: A room list is one change set, so it may have at most {limit} rows. Split it")
    rooms, totals = [], []
    for line in lines:
        with draft.checking(line.place):
            line.check_width(len(headings))
            is_nameless = not re.search(r"\w", line["id"] + line["name"] + line["building"])
            if is_nameless or TOTAL.fullmatch(next(filter(None, line.row.cells))):
                totals.append(line.place)
            else:
                rooms.append(_read_row(line, options.separator))
    draft.warn(totals, "Rows left out, as they are totals or name no room")
    return rooms


def _read_row(line: Line, separator: str | None) -> RoomRow:
    for field in line.columns:
        line.check_length(field)
    row = RoomRow(
        place=line.place,
        id=_one_line(line, "id"),
        name=_one_line(line, "name"),
        capacity=line.read("capacity", read_capacity) if line["capacity"] else None,
        building=_one_line(line, "building"),
        features=_listed(line, "features", separator),
        aliases=_listed(line, "aliases", separator),
        parts=(separator or "\n").join(line.cells("parts")),
    )
    if not row.key:
        raise Invalid("name" if "name" in line.columns else "id", "Is empty")
    parse_value(row.key, Id, "id" if row.id else "name")
    said = {field: getattr(row, field) for field in ("capacity", "building", "features", "aliases")}
    parse_value({"name": row.name or row.id, **said}, LocationState)
    return row


def read_capacity(text: str) -> int:
    if re.fullmatch(r"\d\.\d{1,9}E\+0?\d", text, re.IGNORECASE) and float(text).is_integer():
        return int(float(text))
    if not (match := SEATS.fullmatch(normalised(text))):
        raise Unreadable("Write one whole number, such as 30 or 1200")
    return int(re.sub(r"\D", "", match[1] or match[2]))


def _one_line(line: Line, field: str) -> str:
    """A name may be wrapped in its cell. The reader of lists refuses one that a spreadsheet made a date."""
    text = re.sub(r"\s*[\r\n\t]\s*", " ", line[field])
    line.read(field, list_rooms, None, text=text)
    return "" if is_placeholder(text) else text


def _listed(line: Line, field: str, separator: str | None) -> list[str]:
    texts = (
        text for cell in line.cells(field) for text in line.read(field, list_rooms, separator, text=cell)
    )
    return sorted({normalised(text): text for text in sorted(texts, reverse=True)}.values())
