"""The ITC 2019 format: a problem lists rooms and classes, and a solution places each class."""

from typing import Annotated, Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree
from msgspec import Meta

from apps.core.errors import Invalid
from apps.core.imports.drafts import Draft, Options
from timetabler_bridge.files.cells import MINUTES_A_DAY
from timetabler_bridge.files.content import Progress, unheard
from timetabler_bridge.parsers import check_year, parse_value
from timetabler_bridge.states import MAX_WEEKS, WEEKDAYS, Capacity, Id, Week

STANDARD_SLOTS = 288  # Five minutes each, from midnight.

Slots = Annotated[int, Meta(ge=0, le=MINUTES_A_DAY)]


class Grid(NamedTuple):
    first_minute: int
    slot_minutes: int
    weeks: int


def read_itc(content: bytes, options: Options, progress: Progress = unheard) -> Draft:
    problem = _root(content, "problem", "file")
    if options.solution is None:
        raise Invalid("--solution", "An ITC problem has no times of its own. Name its solution file")
    solution = _root(options.solution, "solution", "--solution")
    if options.first_day is None or options.first_day.weekday():
        raise Invalid("--first-day", "An ITC file has no dates. Give the Monday of week 1")
    check_year(options.first_day, "--first-day")
    grid = _grid(problem, options)
    draft = Draft(first_day=options.first_day, weeks=grid.weeks, progress=progress)
    _read_rooms(problem, draft)
    placements: dict[str, Element] = {}
    for element in solution.iterfind("class"):
        with draft.checking(f"solution, class {element.get('id')!r}"):
            placements[_new_id(element, placements)] = element
    classes: dict[str, Element] = {}
    for course in problem.iterfind("courses/course"):
        for element in course.iterfind("config/subpart/class"):
            with draft.checking(place := f"class {element.get('id')!r}"):
                classes[id := _new_id(element, classes)] = element
                state: dict[str, Any] = {"name": f"Course {_text(course, 'id')}, class {id}"}
                if (placement := placements.pop(id, None)) is not None:
                    state["locations"] = _rooms(placement, draft)
                    state["pattern"] = _pattern(placement, element, grid)
                draft.add(place, id, state)
    for id in placements:
        with draft.checking(f"solution, class {id!r}"):
            raise Invalid("id", "The problem has no such class. Is this its solution?")
    return draft


def _root(content: bytes, tag: str, field: str) -> Element:
    try:
        root: Element = ElementTree.fromstring(content)
    except (ParseError, LookupError) as error:
        raise Invalid(field, f"Is not well-formed XML: {error}") from None
    except DefusedXmlException:
        raise Invalid(field, "Declares XML entities, which are not accepted") from None
    except ValueError:
        raise Invalid(field, "Declares an encoding that cannot be read. Save it as UTF-8") from None
    if root.tag != tag:
        raise Invalid(field, f"Must be an ITC 2019 <{tag}>, but its root element is <{root.tag[:50]}>")
    return root


def _grid(problem: Element, options: Options) -> Grid:
    slots = _value(problem, "slotsPerDay", Slots)
    if slots != STANDARD_SLOTS and (options.day_start is None or options.slot_minutes is None):
        raise Invalid("slotsPerDay", f"A day of {slots} slots needs --day-start and --slot-minutes")
    first_minute = options.day_start.hour * 60 + options.day_start.minute if options.day_start else 0
    slot_minutes = MINUTES_A_DAY // STANDARD_SLOTS if options.slot_minutes is None else options.slot_minutes
    if not 0 < slots * slot_minutes <= MINUTES_A_DAY:
        raise Invalid("--slot-minutes", f"{slots} slots of {slot_minutes} minutes do not make a day")
    return Grid(first_minute, slot_minutes, _value(problem, "nrWeeks", Week))


def _read_rooms(problem: Element, draft: Draft) -> None:
    disputed = set()
    for room in problem.iterfind("rooms/room"):
        with draft.checking(f"room {room.get('id')!r}"):
            id = _value(room, "id", Id)
            capacity = _value(room, "capacity", Capacity) if _text(room, "capacity") else None
            if draft.locations.setdefault(id, capacity) != capacity:
                disputed.add(f"room {id!r}")
    draft.warn(sorted(disputed), "Rooms listed with several capacities, of which the first was taken")


def _rooms(placement: Element, draft: Draft) -> list[str]:
    room = _text(placement, "room")
    if room and room not in draft.locations:
        raise Invalid("room", f"The problem has no room {room[:50]!r}")
    return [room] if room else []


def _pattern(placement: Element, problem_class: Element, grid: Grid) -> dict[str, Any] | None:
    if not any(_text(placement, name) for name in ("days", "start", "weeks")):
        return None
    days = _bits(placement, "days", len(WEEKDAYS))
    weeks = _bits(placement, "weeks", min(grid.weeks, MAX_WEEKS))
    slot = _value(placement, "start", Slots)
    # A solution has no length. It is in the problem, on the time that the solution chose.
    lengths = {
        _value(time, "length", Slots)
        for time in problem_class.iterfind("time")
        if all(_text(time, name) == _text(placement, name) for name in ("days", "weeks"))
        and _value(time, "start", Slots) == slot
    }
    if len(lengths) != 1:
        found = "several lengths" if lengths else "no <time>"
        raise Invalid("start", f"The problem has {found} for the solution's days, start and weeks")
    hour, minute = divmod(grid.first_minute + slot * grid.slot_minutes, 60)
    if hour >= 24:
        raise Invalid("start", f"Slot {slot} is past midnight. Check --day-start and --slot-minutes")
    return {
        "weeks": [index + 1 for index in weeks],
        "days": [WEEKDAYS[index] for index in days],
        "start": f"{hour:02}:{minute:02}",
        "minutes": lengths.pop() * grid.slot_minutes,
    }


def _bits(element: Element, name: str, most: int) -> list[int]:
    text = _text(element, name)
    if not 0 < len(text) <= most or text.strip("01"):
        raise Invalid(name, f"Must be up to {most} zeros and ones")
    return [index for index, bit in enumerate(text) if bit == "1"]


def _new_id(element: Element, seen: dict[str, Any]) -> str:
    id: str = _value(element, "id", Id)
    if id in seen:
        raise Invalid("id", "Is listed twice")
    return id


def _text(element: Element, name: str) -> str:
    return element.get(name, "").strip()


def _value(element: Element, name: str, shape: Any) -> Any:
    text = _text(element, name)
    if not text:
        raise Invalid(name, f"Is missing from <{element.tag}>")
    is_number = shape is not Id and text.isdecimal() and len(text) < 20
    return parse_value(int(text) if is_number else text, shape, name)
