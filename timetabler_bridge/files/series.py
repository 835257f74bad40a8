"""Turning each series of a calendar, with its exceptions, into dated occurrences."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, cast
from zoneinfo import ZoneInfo

from timetabler_bridge.errors import Invalid
from timetabler_bridge.files.events import AS_WRITTEN, Event
from timetabler_bridge.files.zones import values_of
from timetabler_bridge.parsers import check_year
from timetabler_bridge.rrule import local_starts, read_rule, read_until
from timetabler_bridge.states import MAX_OCCURRENCES

A_YEAR = timedelta(days=365)
FOR_EVER_YEAR = 2099
UNTITLED = "Untitled"
Instance = tuple[Event, datetime, datetime]


def default_horizon(first: date, today: date) -> date:
    """The end of next year moves once a year, so that importing a feed again seldom changes its series.

    For a series that has begun it moves in December, so that even a monthly one has a date a year away.
    """
    return max(first + A_YEAR, date(today.year + (2 if today.month == 12 and first < today else 1), 12, 31))


class Starts:
    """A series' starts, by which to tell the one that an EXDATE or a RECURRENCE-ID names."""

    def __init__(self, master: Event, starts: Iterable[datetime]) -> None:
        self.master, self.zone = master, master.start.tzinfo
        self.instants = {_utc(start) for start in starts}
        self.by_day: dict[date, list[datetime]] = defaultdict(list)
        for instant in sorted(self.instants):
            self.by_day[instant.astimezone(self.zone).date()].append(instant)

    def named_by(self, value: date) -> list[datetime]:
        """Try what the value would mean in each form that the series' own start might have had."""
        if not isinstance(value, datetime):
            return self.by_day.get(value, [])
        readings = [self.master.instant(value, self.zone)]
        if not value.tzinfo:
            readings += [self.master.instant(value), value.replace(tzinfo=UTC)]
        elif self.master.floats:
            readings.append(value.replace(tzinfo=self.zone))
        if found := [instant for instant in map(_utc, readings) if instant in self.instants]:
            return found[:1]
        # Some programs write a day as its midnight.
        return self.by_day.get(value.date(), []) if self.master.all_day or value.time() == time() else []

    def on_day_of(self, value: date) -> list[datetime]:
        return self.by_day.get(self.master.instant(value, self.zone).astimezone(self.zone).date(), [])


class SeriesReader:
    """`check_repeats` is told how many occurrences the rules have given so far, and may refuse the file."""

    def __init__(
        self,
        rooms_of: Callable[[Event], tuple[str, ...]],
        horizon: date | None,
        today: date,
        check_repeats: Callable[[int], None],
    ) -> None:
        self.rooms_of, self.horizon, self.today, self.check_repeats = rooms_of, horizon, today, check_repeats
        self.oddities: dict[str, dict[str, None]] = defaultdict(dict)  # The events that each is true of.
        self.horizons: dict[str, date] = {}
        self.changed: dict[datetime, datetime] = {}  # See `read`.
        self.fruitless = False
        self.repeats = 0

    def read(self, events: Sequence[Event]) -> Iterator[dict[str, Any]]:
        """Read the events that share a UID. Of several versions of one, the highest SEQUENCE counts.

        `changed` then has the new start of each instance that was changed alone, with its old one.
        """
        self.changed = {}
        by_version = sorted(events, key=_version)
        masters = [event for event in by_version if not event.replaces]
        masters = [event for event in masters if _version(event) == _version(masters[-1])]
        if all(event.cancelled for event in masters or by_version):
            event = (masters or by_version)[-1]
            self._note(event, f"Cancelled events{' (METHOD:CANCEL)' if event.withdrawn else ''}, left out")
            return
        edits = [event for event in by_version if event.replaces]
        live = [master for master in masters if not master.cancelled]
        instances = list(self._instances(live, edits))
        parts: dict[tuple[str, tuple[str, ...]], set[tuple[datetime, datetime]]] = defaultdict(set)
        used = dict.fromkeys(event for event, _, _ in instances if not event.cancelled)
        kinds = {event: self._kind(event) for event in used}
        for event, start, end in instances:
            if event in kinds:
                periods = parts[kinds[event]]
                if (start := _utc(start)) < end:  # A deadline has no length, and holds no room.
                    periods.add((start, end))
                elif event.replaces:
                    self._note(event, "Changed dates with no length, which hold no room")
        if not parts:
            self._note(events[0], "Series whose every date is excluded or cancelled, left out")
        for (name, locations), periods in parts.items():
            for lane in _without_overlaps(sorted(periods)):
                for first in range(0, len(lane) or 1, MAX_OCCURRENCES):
                    occurrences = lane[first : first + MAX_OCCURRENCES]
                    yield {"name": name, "locations": list(locations), "occurrences": occurrences}

    def _note(self, event: Event, oddity: str) -> None:
        self.oddities[oddity][event.place] = None

    def _kind(self, event: Event) -> tuple[str, tuple[str, ...]]:
        """Give the name and rooms of an event that is kept, and note what is odd about it."""
        rooms = self.rooms_of(event)
        is_free = event.text("X-MICROSOFT-CDO-BUSYSTATUS").upper() == "FREE"
        if rooms and (is_free or event.text("TRANSP").upper() == "TRANSPARENT"):
            self._note(event, "Events marked as free time (TRANSP:TRANSPARENT), which still hold their rooms")
        if event.texts(f"{AS_WRITTEN}TWO-ZONES"):
            self._note(event, "Events with a time that has both a TZID and a Z, read in the TZID's zone")
        for name in ("RRULE", "RDATE", "EXDATE", "RECURRENCE-ID"):
            if "" in event.texts(f"{AS_WRITTEN}{name}"):
                self._note(event, f"Events with an empty {name}, which was passed over")
        return event.text("SUMMARY") or UNTITLED, rooms

    def _instances(self, masters: Sequence[Event], edits: Sequence[Event]) -> Iterator[Instance]:
        left = list(edits)
        for master in masters:
            yield from self._series(master, left)
        latest = {_utc(edit.instant(cast(date, edit.replaces))): edit for edit in left}
        for edit in latest.values():
            if masters and not edit.cancelled:
                self._note(edit, "Changes to a date that their series lacks (RECURRENCE-ID), added to it")
            yield edit, edit.start, edit.end_of(edit.start)

    def _series(self, master: Event, left: list[Event]) -> Iterator[Instance]:
        """Give a series' instances, and take from `left` the edits that belong to it."""
        added = master.added()
        ends = {
            _utc(start): (start, added.get(start)) for start in (master.start, *self._by_rule(master), *added)
        }
        starts = Starts(master, ends)
        excluded = set()
        for value in master.moments("EXDATE"):
            excluded.update(named := starts.named_by(value))
            if not named and starts.on_day_of(value):
                self._note(master, "Series with an EXDATE at another time than that day's class, which stays")
        edits = self._take_edits(starts, left)
        onward: tuple[Event, timedelta] | None = None
        for instant, (start, end) in sorted(ends.items()):
            edit = edits.get(instant)
            if (
                edit and edit.and_future
            ):  # By the wall clock, so that the move outlasts a change of the clocks.
                moved_to = (
                    edit.start.astimezone(starts.zone) if edit.has_start else start.astimezone(starts.zone)
                )
                onward = edit, moved_to - start.astimezone(starts.zone)
            if instant in excluded:
                continue
            if edit:
                start = edit.start if edit.has_start else start
                if not edit.and_future:
                    self.changed[_utc(start)] = instant
                yield edit, start, edit.end_of(start)
            elif onward:
                start = start.astimezone(starts.zone) + onward[1]
                yield onward[0], start, onward[0].end_of(start)
            else:
                yield master, start, end or master.end_of(start)

    def _take_edits(self, starts: Starts, left: list[Event]) -> dict[datetime, Event]:
        named = [(edit, starts.named_by(cast(date, edit.replaces))) for edit in left]
        edits = {found[0]: edit for edit, found in named if found}
        exact = set(edits)
        left.clear()
        for edit in (edit for edit, found in named if not found):
            # Moving a series leaves its exceptions at the old time. Keeping both would double the class.
            same_day = starts.on_day_of(cast(date, edit.replaces))
            if len(same_day) == 1 and same_day[0] not in exact:
                self._note(
                    edit, "Changes whose RECURRENCE-ID has another time than that day's class, made to it"
                )
                edits[same_day[0]] = edit
            else:
                left.append(edit)
        return edits

    def _by_rule(self, master: Event) -> Iterator[datetime]:
        if "EXRULE" in master.component:
            raise Invalid("EXRULE", "Is no longer part of iCalendar. Export the calendar with EXDATE")
        zone, first = master.start.tzinfo, master.start.replace(tzinfo=None)
        for rule in values_of(master.component.get("RRULE")):
            parts = read_rule(rule.to_ical().decode())
            count = int(parts.pop("COUNT", "0")[:9])
            last = parts.pop("UNTIL", "9999")  # A year out of range is how some programs say "for ever".
            until = read_until(last, cast(ZoneInfo, zone)) if int(last[:4]) < FOR_EVER_YEAR else None
            if until and until < _utc(master.start):
                self._note(master, "Series whose UNTIL is before their start, which meet only once")
                continue
            if is_endless := not (count or until):
                self.horizons[master.place] = self.horizon or default_horizon(first.date(), self.today)
                until = _utc(datetime.combine(self.horizons[master.place], time.max, zone))
            found = 1  # DTSTART always counts as the first.
            for index, local in enumerate(local_starts(parts, first)):
                if not index and local != first:
                    self._note(
                        master, "Series whose DTSTART does not fit their RRULE, and which meet then too"
                    )
                if found == count or (until and _utc(local.replace(tzinfo=zone)) > until):
                    break
                if local > first:
                    found += 1
                    if max(found, count) > MAX_OCCURRENCES and not is_endless:
                        raise Invalid("RRULE", f"Must end within {MAX_OCCURRENCES} occurrences")
                    check_year(local, "RRULE")
                    self.repeats += 1
                    self.check_repeats(self.repeats)
                    yield local.replace(tzinfo=zone)
            else:
                self.fruitless = True
                raise Invalid("RRULE", "Names days that never come")


def _version(event: Event) -> tuple[int, bool]:
    return event.sequence, event.withdrawn


def _utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC)


def _without_overlaps(periods: Sequence[tuple[datetime, datetime]]) -> list[list[dict[str, str]]]:
    """An instance that was moved onto another is a clash to be shown, so it is set apart."""
    lanes: list[list[tuple[datetime, datetime]]] = [[]]
    for start, end in periods:
        lane = next((lane for lane in lanes if not lane or lane[-1][1] <= start), None)
        if lane is None:
            lanes.append(lane := [])
        lane.append((start, end))
    return [[{"start": start.isoformat(), "end": end.isoformat()} for start, end in lane] for lane in lanes]
