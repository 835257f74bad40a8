"""What an import would do, in words."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from zoneinfo import ZoneInfo

from msgspec import Struct

from apps.timetable.imports.clashes import Clashes
from apps.timetable.imports.comparison import Summary
from apps.timetable.imports.loader import Plan
from apps.timetable.imports.newcomers import Newcomer
from timetabler_bridge.files.cells import write_weeks
from timetabler_bridge.states import ActivityState

MAX_LISTED = 100  # Of each kind.
MAX_NAMES_LISTED = 5000
NAMED_OCCURRENCES = 3


class Difference(Struct):
    """For a changed activity, `before` and `after` hold only what differs."""

    kind: str
    id: str
    name: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.kind} {self.id}: {' -> '.join(filter(None, (self.before, self.after)))}"


class Preview(Struct):
    """A plan, cut down to what fits on a page."""

    summary: Summary
    fingerprint: str
    headings: list[tuple[str, str]]
    changes: list[Difference]
    clashes: list[tuple[str, str, str, str]]
    clash_count: str
    removes_much: bool
    needs_chunks: bool
    refused: bool
    refusals: list[str] = []
    newcomers: list[Newcomer] = []
    readings: list[tuple[str, str]] = []


# What is stored until a worker has read the file. Release 1 can show it, and will not apply it.
UNREAD = Preview(
    Summary(0, 0, 0, 0, 0, ["The file has not been read."]), "", [], [], [], "0", False, False, True
)


def preview_of(plan: Plan) -> Preview:
    listed: Counter[str] = Counter()
    changes = []
    for change in changes_in(plan):
        listed[change.kind] += 1
        if listed[change.kind] <= MAX_LISTED:
            changes.append(change)
    clashes = plan.comparison.clashes
    refusals = list(map(str, plan.refusals(confirm_removals=True, allow_chunks=True)))
    return Preview(
        summary=plan.comparison.summary,
        fingerprint=plan.fingerprint(),
        headings=list(plan.headings.items()),
        changes=changes,
        clashes=listed_clashes(clashes),
        clash_count=clashes.amount,
        removes_much=plan.removes_much,
        needs_chunks=plan.needs_chunks,
        refused=bool(refusals),
        refusals=refusals,
        newcomers=plan.comparison.newcomers[:MAX_NAMES_LISTED],
        readings=plan.comparison.readings[:MAX_NAMES_LISTED],
    )


def listed_clashes(clashes: Clashes) -> list[tuple[str, str, str, str]]:
    return [
        (
            clashes.named(clash.owners[0]),
            clashes.named(clash.owners[1]),
            clashes.named(clash.resource),
            f"{clash.start:%a %Y-%m-%d %H:%M}",
        )
        for clash in islice(clashes.pairs, MAX_LISTED)
    ]


def changes_in(plan: Plan) -> Iterator[Difference]:
    zone = plan.scope.zone
    for change, state in plan.comparison.steps:
        if change.key.type != "activity":
            continue
        old, new = plan.comparison.before.get(change.id), state if isinstance(state, ActivityState) else None
        if old and new:
            pairs = zip(_facts(old, new, zone), _facts(new, old, zone), strict=True)
            differing = [pair for pair in pairs if pair[0] != pair[1]]
            before, after = ("; ".join(pair[side] for pair in differing) for side in (0, 1))
            yield Difference("changed", change.id, new.name, before, after)
        elif new:
            yield Difference("created", change.id, new.name, "", _outline(new, zone))
        elif old:
            yield Difference("removed", change.id, old.name, _outline(old, zone), "")


def _outline(state: ActivityState, zone: ZoneInfo) -> str:
    return "; ".join(filter(None, (_when(state, None, zone), _rooms(state), ", ".join(state.staff))))


def _facts(state: ActivityState, other: ActivityState, zone: ZoneInfo) -> list[str]:
    return [
        state.name,
        _when(state, other, zone),
        _rooms(state),
        ", ".join(state.staff) or "no staff",
        f"share key {state.share_key}" if state.share_key else "no share key",
        f"term {state.term}" if state.term else "no term",
    ]


def _rooms(state: ActivityState) -> str:
    return ", ".join(state.locations) or "no room"


def _when(state: ActivityState, other: ActivityState | None, zone: ZoneInfo) -> str:
    """Of dated occurrences, name those that the other state lacks."""
    if pattern := state.pattern:
        days = ", ".join(map(str.title, pattern.days))
        return f"{days} {pattern.start} for {pattern.minutes} min, weeks {write_weeks(pattern.weeks)}"
    own = sorted(set(state.occurrences) - set(other.occurrences if other else ()))
    named = [
        f"{each.start.astimezone(zone):%a %Y-%m-%d %H:%M}-{each.end.astimezone(zone):%H:%M}"
        for each in own[:NAMED_OCCURRENCES]
    ]
    total = len(state.occurrences)
    return ", ".join([*named, *([f"{total} in all"] if total > len(named) else [])]) or "no time"
