"""From a file to what each of its rows asks for, with its rooms and people known by their keys."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from functools import cache
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from apps.booking.bodies import MAX_RESOURCES, OrganiserBody
from apps.booking.bookings import MixedResources
from apps.booking.catalogue.queries import resolver
from apps.booking.imports.reports import Refusal
from apps.booking.imports.series import BookingDate
from apps.booking.models import Resource
from apps.core.errors import BridgeError, Invalid
from apps.core.imports.drafts import BadFile, Draft, DraftActivity, Fault, Options
from apps.core.imports.formats import read_file
from apps.core.imports.virtual_places import is_virtual
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.files.content import Progress
from timetabler_bridge.parsers import parse_period, parse_value, printable
from timetabler_bridge.references import LocalRef, StaffRef
from timetabler_bridge.resolver import AmbiguousName
from timetabler_bridge.states import Name, Period
from timetabler_bridge.wire import digest
from timetabler_bridge.words import first_few, listed

UNREADABLE = "unreadable"
LINKED = "Rows that name a place such as Zoom or Teams beside a room, where only the room counts"
ADDRESS = re.compile(r"[^\s<>'\",;:()]{1,64}@[^\s<>'\",;()]+")
NAME_AND_ADDRESS = re.compile(r"([^<>]*)<([^<>]+)>|([^()]*)\(([^()]+@[^()]+)\)")
# A reader quotes a calendar's broken line, and a first row that is no row of headings. Both name people.
QUOTED_LINE = re.compile(
    r"(?<=could not be parsed).*|\. The headings are: (?=.*(?:@|\d[-:/.]\d)).*", re.DOTALL
)


class Entry(NamedTuple):
    """A table's row, or a calendar's event with all its repeats."""

    row: str
    id_digest: str  # A file's ids may be made from addresses.
    organiser: OrganiserBody | None
    dates: list[BookingDate]

    @property
    def title(self) -> str:
        return self.dates[0].title


class Reading(NamedTuple):
    """The draft has the warnings, and the order of the rows."""

    draft: Draft
    entries: list[Entry]
    refused: list[Refusal]


class UnknownResource(BridgeError):
    """A row of bookings names a room or a person that the scope does not have."""

    code = "unknown_resource"


def read_bookings(scope: Scope, content: bytes, options: Options, progress: Progress) -> Reading:
    """Refuse a file only for what is wrong with the whole of it."""
    names = Names(scope)
    try:
        known = names.is_room, names.is_person
        draft = read_file(content, options, scope.zone, progress, *known, of_bookings=True)
    except Invalid as error:
        raise Invalid(error.field, _impersonal(error.message)) from None
    except BadFile as error:
        raise BadFile([Fault(place, _impersonal(message)) for place, message in error.faults]) from None
    refused = list(map(_unreadable, draft.faults))
    by_row: dict[str, list[DraftActivity]] = defaultdict(list)
    for activity in draft.activities:
        by_row[activity.place].append(activity)
    entries = []
    draft.begin("Looking up the rooms")
    for row, parts in by_row.items():
        with draft.checking(row):
            if entry := _entry(scope, draft, names, parts, refused):
                entries.append(entry)
    linked = (
        row for row, parts in by_row.items() if any(names.links(each.state["locations"]) for each in parts)
    )
    draft.warn(linked, LINKED)
    if not (entries or refused or draft.warnings):
        draft.warnings.append("The file holds no bookings")
    return Reading(draft, entries, refused)


class Names:
    """A scope's rooms, with Resource Booking's own resources among them, and its staff."""

    def __init__(self, scope: Scope) -> None:
        resources = Resource.objects.filter(scope=scope)
        self.rooms = resolver(resources.exclude(key__startswith=StaffRef.prefix))
        self.people = resolver(resources.filter(key__startswith=StaffRef.prefix))
        self.archived = set(resources.filter(archived=True).values_list("key", flat=True))
        self.near = {"room": cache(self.rooms.near), "member of staff": cache(self.people.near)}

    def is_room(self, text: str) -> bool:
        return bool(self.rooms.candidates(text))

    def is_person(self, text: str) -> bool:
        return bool(self.people.candidates(text))

    def links(self, rooms: Sequence[str]) -> set[str]:
        """Pick the video calls that stand beside a real room, as Outlook adds one to every meeting."""
        found = {text for text in rooms if not self.is_room(text) and is_virtual(text)}
        return found if found != set(rooms) else set()

    def keys(self, rooms: Sequence[str], staff: Sequence[str]) -> tuple[str, ...]:
        links = self.links(rooms)
        found = {self._key(text, "room") for text in rooms if text not in links}
        keys = sorted(found | {self._key(text, "member of staff") for text in staff})
        if not keys:
            raise Invalid("locations", "It names no room")
        if len(keys) > MAX_RESOURCES:
            raise Invalid("locations", f"A booking can have at most {MAX_RESOURCES} rooms and people")
        if 0 < len(own := list(filter(LocalRef.matches, keys))) < len(keys):
            theirs = listed(self._name(key) for key in keys if key not in own)
            raise MixedResources(
                f"One booking cannot mix Resource Booking's own resources ({listed(map(self._name, own))}) "
                f"with Timetabler's ({theirs}). Give them a row each"
            )
        return tuple(keys)

    def _key(self, text: str, noun: str) -> str:
        found = (self.rooms if noun == "room" else self.people).candidates(text)
        # An exact id comes first. Across the two sides, though, it may be the other's name for its own room.
        if len({LocalRef.matches(each.id) for each in found}) == 1:
            found = [each for each in found if each.id.partition(":")[2] == text] or found
        if len(found) > 1:
            raise AmbiguousName("locations", text, found)
        if not found:
            near = " or ".join(repr(each.name) for each in self.near[noun](text))
            advice = f"Did you mean {near}?" if near else "Add it, or give a known one this alias"
            raise UnknownResource(f"There is no {noun} called {printable(text)!r}. {advice}")
        if found[0].id in self.archived:
            raise UnknownResource(f"{found[0].name} is archived")
        return found[0].id

    def _name(self, key: str) -> str:
        return (self.rooms.known.get(key) or self.people.known[key]).name


def _entry(
    scope: Scope, draft: Draft, names: Names, parts: Sequence[DraftActivity], refused: list[Refusal]
) -> Entry | None:
    """A calendar's series has a part for each title and room. One that is refused stops no other."""
    (row, id, first), dates = parts[0], []
    try:
        organiser = _organiser(*first["organiser"])
    except Invalid as error:
        refused.append(_refusal(row, first["name"], error))
        return None
    for _, _, state in parts:
        periods: list[Period] = []
        try:
            periods = [_period(start, end, scope) for start, end in draft.times_of(state)]
            title, keys = _title(state["name"]), names.keys(state["locations"], state.get("staff", ()))
            if not periods:
                raise Invalid("date", "It needs a date, a start and an end")
        except BridgeError as error:
            days = [scope.day_of(period.start) for period in periods]
            refused.append(_refusal(row, state["name"], error, days, is_part=len(parts) > 1))
            continue
        for period in periods:
            was = state.get("changed", {}).get(period.start)
            day = scope.day_of(was or period.start)
            dates.append(BookingDate(period.start, period.end, day, title, keys, is_exception=bool(was)))
    return Entry(row, digest(id) if id else "", organiser, sorted(dates)) if dates else None


def _refusal(
    row: str, title: str, error: BridgeError, days: Sequence[date] = (), *, is_part: bool = False
) -> Refusal:
    code, cause = error.code, str(error)
    if isinstance(error, Invalid):
        code, cause = "ambiguous_resource" if isinstance(error, AmbiguousName) else UNREADABLE, error.message
    which = f" This leaves out only {first_few(list(map(day_in_words, days)))}." if is_part and days else ""
    return Refusal(row, printable(title), code, _sentence(_impersonal(cause)) + which, list(map(str, days)))


def _title(text: str) -> str:
    try:
        return str(parse_value(text, Name))
    except Invalid:
        raise Invalid("name", "Its title is over 500 characters long, or holds a NUL character") from None


def _period(start: str, end: str, scope: Scope) -> Period:
    try:
        return parse_period(start, end, scope.zone)
    except Invalid as error:
        raise Invalid(error.field, f"Its {error.field} cannot be used. {error.message}") from None


def _organiser(name: str, address: str) -> OrganiserBody | None:
    """Either cell may hold both, as `Chess Society <chess@example.org>` does. No refusal quotes them."""
    (name, with_name), (with_address, address) = (
        _parted(name, is_address=False),
        _parted(address, is_address=True),
    )
    name, address = " ".join((name or with_address).split()), address or with_name
    try:
        if address:
            validate_email(address)
    except ValidationError:
        raise Invalid("email", "The organiser's e-mail address is not one valid address") from None
    try:
        return parse_value({"name": name, "email": address}, OrganiserBody) if name or address else None
    except Invalid as error:
        what = "e-mail address" if "email" in error.field else "name"
        raise Invalid("organiser", f"The organiser's {what} is too long, or cannot be read") from None


def _parted(text: str, *, is_address: bool) -> tuple[str, str]:
    if both := NAME_AND_ADDRESS.fullmatch(text):
        name, address = both[1] or both[3] or "", both[2] or both[4]
    elif is_address or ADDRESS.fullmatch(text.removeprefix("mailto:")):
        name, address = "", text
    else:
        name, address = text, ""
    return name.strip(' "'), re.sub(r"(?i)^mailto:", "", address.strip(" ;"))


def _unreadable(fault: Fault) -> Refusal:
    row, _, column = (
        fault.place.partition(", column ") if fault.place.startswith("row") else (fault.place, "", "")
    )
    message = _impersonal(fault.message).removeprefix("row: ")
    return Refusal(row, "", UNREADABLE, _sentence(f"Column {column}: {message}" if column else message))


def _impersonal(message: str) -> str:
    """A cell that has slipped into another column is quoted, and may be an address."""
    return ADDRESS.sub("(an address)", QUOTED_LINE.sub("", message))


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."
