"""What a timetable should hold after a series of requests, worked out from the contract alone."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from timetabler_bridge.acceptance.checker.facts import BookedRow, Document
from timetabler_bridge.acceptance.checker.floor import Catalogue, floor_of, seconds, spread

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
DEFAULTS: dict[str, Document] = {
    "term": {"breaks": [], "closed": []},
    "staff": {"archived": False},
    "location": {"capacity": None, "exclusive": True, "archived": False},
    "activity": {"term": None, "locations": [], "staff": [], "share_key": None, "pattern": None},
}
HELD_IN = {"location": "locations", "staff": "staff"}
SETS = ("features", "aliases", "parts", "skip")
# These are absent from a state while they are empty.
OPTIONAL = {
    "term": ("archived",),
    "staff": ("aliases", "closures"),
    "location": ("building", *SETS, "closures"),
    "activity": ("skip", "skipped", "replaces"),
}


class Timetable:
    def __init__(self, timezone: str) -> None:
        self.zone = ZoneInfo(timezone)
        self.states: dict[str, Document] = {}

    def apply(
        self, changes: Iterable[Document], *, enforcing: bool = False, displace: bool = False
    ) -> dict[str, Document | None]:
        """Apply a request, and return the final state of all that it changed, directly or not.

        Under enforcement, an activity whose room is divided anew is among them, though its state is the same.
        """
        named = {f"{change['type']}:{change['id']}": change for change in changes}
        final: dict[str, Document | None] = {}
        for change in named.values():
            if change["type"] == "term" or (change["type"] in HELD_IN and change["state"] is None):
                self._add_dependants(change, final)
        self._add_wholes(
            {c["id"] for c in named.values() if (c["type"], c["state"]) == ("location", None)}, final
        )
        for key, change in named.items():
            final[key] = change["state"] and self._as_stored(change["type"], change["state"])
        for key, state in final.items():
            if state and key.startswith("activity:"):
                term = f"term:{state['term']}"
                final[key] = self._scheduled(key, state, final.get(term) or self.states.get(term))
        self._add_changed_dates(final)
        if displace:
            after = {**self.states, **final}
            final |= dict.fromkeys(in_the_way(after, after.keys() - named.keys()))
        changed = {key: state for key, state in final.items() if state != self.states.get(key)}
        if enforcing:
            changed = {key: self.states[key] for key in redivided(self.states, changed)} | changed
        for key, state in changed.items():
            if state is None:
                del self.states[key]
            else:
                self.states[key] = state
        return changed

    def _add_dependants(self, change: Document, final: dict[str, Document | None]) -> None:
        field = HELD_IN.get(change["type"])
        for key, stored in self.states.items():
            state = final.get(key) or stored
            if field and change["id"] in state.get(field, ()):
                final[key] = state | {field: [id for id in state[field] if id != change["id"]]}
            elif not field and state.get("term") == change["id"]:
                final[key] = state

    def _add_changed_dates(self, final: dict[str, Document | None]) -> None:
        """A changed date follows its class's name, and goes when the class has no such date to skip."""
        for key, stored in self.states.items():
            state = final.get(key, stored)
            if not (state and "replaces" in state):
                continue
            whole, day = f"activity:{state['replaces']['activity']}", state["replaces"]["date"]
            if whole not in final:
                continue
            after, before = final[whole], self.states.get(whole)
            term = after and (final.get(name := f"term:{after['term']}") or self.states.get(name))
            days = {local_day(each, self.zone) for each in self._meetings(after, term)} if after else set()
            if not (after and day in days and day in after.get("skip", ())):
                final[key] = None
            elif before and state["name"] == stored["name"] == before["name"]:
                final[key] = state | {"name": after["name"]}

    def _add_wholes(self, lost: set[str], final: dict[str, Document | None]) -> None:
        """A room that loses a part keeps what was beneath that part."""

        def remaining(ids: Iterable[str]) -> Iterator[str]:
            for id in ids:
                yield from remaining(self.states[f"location:{id}"].get("parts", ())) if id in lost else [id]

        for key, state in self.states.items() if lost else ():
            if lost & set(state.get("parts", ())):
                final[key] = self._as_stored("location", state | {"parts": list(remaining(state["parts"]))})

    def _as_stored(self, kind: str, asked: Document) -> Document:
        state = DEFAULTS[kind] | asked | {name: sorted(set(asked[name])) for name in SETS if name in asked}
        if "closures" in asked:
            closures = {
                (
                    *(_text(instant(each[edge], self.zone)) for edge in ("start", "end")),
                    each.get("reason", ""),
                )
                for each in asked["closures"]
            }
            fields = ("start", "end", "reason")
            state["closures"] = [dict(zip(fields, each, strict=True)) for each in sorted(closures)]
        return {name: value for name, value in state.items() if value or name not in OPTIONAL.get(kind, ())}

    def _scheduled(self, key: str, activity: Document, term: Document | None) -> Document:
        """A dated activity keeps the times that it skips, and takes the stored ones where it gives none."""
        meetings, skip = self._meetings(activity, term), activity.get("skip", ())
        untimed = set(skip) - {local_day(each, self.zone) for each in meetings}
        earlier = self._meetings(self.states[key], None) if untimed and key in self.states else []
        skipped = [each for each in meetings if local_day(each, self.zone) in skip]
        skipped += [each for each in earlier if local_day(each, self.zone) in untimed]
        state = activity | {
            "locations": sorted(activity["locations"]),
            "staff": sorted(activity["staff"]),
            "occurrences": [each for each in meetings if each not in skipped],
            "skipped": [] if activity["pattern"] else sorted(skipped, key=lambda each: each["start"]),
        }
        return {name: value for name, value in state.items() if value or name != "skipped"}

    def _meetings(self, activity: Document, term: Document | None) -> list[Document]:
        """Give the times that an activity would hold if it skipped nothing."""
        if pattern := activity["pattern"]:
            clock, length = time.fromisoformat(pattern["start"]), timedelta(minutes=pattern["minutes"])
            days = _teaching_days(pattern, term) if term else []
            starts = [datetime.combine(day, clock, self.zone).astimezone(UTC) for day in days]
            periods = [(start, start + length) for start in starts]
        else:
            periods = sorted(
                (instant(dated["start"], self.zone), instant(dated["end"], self.zone))
                for dated in (*activity.get("occurrences", ()), *activity.get("skipped", ()))
            )
        return [{"start": _text(start), "end": _text(end)} for start, end in periods]


def in_the_way(states: Catalogue, keys: Iterable[str]) -> dict[str, set[str]]:
    """Give those of the keys that are bookings' dates and clash with teaching, each with that teaching."""
    booked = [key for key in keys if is_booking(key) and states.get(key)]
    teaching = [key for key in states if booked and key.startswith("activity:") and not is_booking(key)]
    taught: dict[str, list[BookedRow]] = defaultdict(list)
    for row in spread((row for key in teaching for row in allocations_of(key, states[key])), states):
        taught[row.resource].append(row)
    found: dict[str, set[str]] = defaultdict(set)
    for key in booked:
        for row in spread(allocations_of(key, states[key]), states):
            for other in taught[row.resource]:
                overlaps = other.start < row.end and row.start < other.end
                if overlaps and not may_share(states, row.resource, key, other.owner):
                    found[key].add(other.owner)
    return found


def may_share(states: Catalogue, resource: str, one: str, other: str) -> bool:
    keys = [(states[key] or {})["share_key"] for key in (one, other)]
    return bool(keys[0] and keys[0] == keys[1]) or (states.get(resource) or {}).get("exclusive") is False


def redivided(before: Catalogue, changed: Catalogue) -> list[str]:
    """List the activities with some time in a room whose floor a change set alters."""
    if all(
        (state or {}).get("parts") == (before.get(key) or {}).get("parts") for key, state in changed.items()
    ):
        return []
    after = {**before, **changed}
    rooms = {
        key for key in after if key.startswith("location:") and floor_of(key, before) != floor_of(key, after)
    }
    return [
        key
        for key, state in before.items()
        if state and state.get("occurrences") and any(f"location:{id}" in rooms for id in state["locations"])
    ]


def instant(text: str, zone: ZoneInfo) -> datetime:
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def local_day(period: Document, zone: ZoneInfo) -> str:
    return instant(period["start"], zone).astimezone(zone).date().isoformat()


def booked_activities(booking_id: str, body: Document, zone: ZoneInfo) -> dict[str, Document]:
    """Return the activity for each date of a booking, whose rule is at most a FREQ and a COUNT."""
    rule = dict(part.split("=") for part in body.get("rrule", "FREQ=DAILY;COUNT=1").split(";"))
    first, last = (instant(body[edge], zone).astimezone(zone) for edge in ("start", "end"))
    step = timedelta(days={"DAILY": 1, "WEEKLY": 7}[rule["FREQ"]])
    named = [resource.split(":", 1) for resource in body["resources"]]
    held = {field: sorted(id for kind, id in named if kind == each) for each, field in HELD_IN.items()}
    activities = {}
    for n in range(int(rule["COUNT"])):
        # Both ends go by the wall clock. If it skips the start as far as the end, the length is kept.
        start, end = ((moment + step * n).astimezone(UTC) for moment in (first, last))
        period = {"start": _text(start), "end": _text(end if end > start else start + (last - first))}
        state = DEFAULTS["activity"] | held | {"name": body["title"], "occurrences": [period]}
        activities[f"activity:booking:{booking_id}/{(first + step * n).date()}"] = state
    return activities


def is_booking(key: str) -> bool:
    return key.startswith("activity:booking:")


def owner_of(key: str) -> str:
    """A booking's occurrence and its activity are one owner."""
    return key.removeprefix("activity:") if is_booking(key) else key


def allocations_of(key: str, activity: Document | None) -> list[BookedRow]:
    return [
        BookedRow(f"{kind}:{id}", seconds(period["start"]), seconds(period["end"]), owner_of(key))
        for kind, field in HELD_IN.items()
        if activity
        for id in activity[field]
        for period in activity["occurrences"]
    ]


def allocation_digest(activity: Document) -> str | None:
    """Digest the rows that an activity should occupy, as `inspect_scopes` digests those that it does."""
    rows = sorted(
        f"{row.resource}|{row.start}|{row.end}|{activity['share_key'] or ''}"
        for row in allocations_of("", activity)
    )
    return hashlib.sha256("\n".join(rows).encode()).hexdigest() if rows else None


def _teaching_days(pattern: Document, term: Document) -> list[date]:
    """Walk the term a week at a time, giving a number to each week that is no break."""
    days, number, week_start = [], 0, date.fromisoformat(term["first_day"])
    while number < term["weeks"]:
        if week_start.isoformat() not in term["breaks"]:
            number += 1
            if number in pattern["weeks"]:
                days += [week_start + timedelta(days=offset) for offset in range(7)]
        week_start += timedelta(days=7)
    return [d for d in days if DAYS[d.weekday()] in pattern["days"] and d.isoformat() not in term["closed"]]


def _text(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
