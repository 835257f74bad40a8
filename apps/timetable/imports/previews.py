"""What an import would do, in words."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from msgspec import Struct

from apps.timetable.imports.clashes import Clashes, start_of
from apps.timetable.imports.comparison import Summary
from apps.timetable.imports.descriptions import Describer
from apps.timetable.imports.loader import Plan
from apps.timetable.imports.newcomers import Newcomer
from timetabler_bridge.states import ActivityState

MAX_LISTED = 100  # Of each kind.
MAX_NAMES_LISTED = 5000


class Difference(Struct):
    """For a changed activity, `before` and `after` hold only what differs."""

    kind: str
    id: str
    name: str
    before: str
    after: str
    place: str = ""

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
    refusals = list(map(str, plan.refusals(confirm_removals=True, allow_chunks=True, with_ids=False)))
    return Preview(
        summary=plan.comparison.summary,
        fingerprint=plan.fingerprint(),
        headings=list(plan.headings.items()),
        changes=changes,
        clashes=listed_clashes(clashes, plan.comparison.places),
        clash_count=clashes.amount,
        removes_much=plan.removes_much,
        needs_chunks=plan.needs_chunks,
        refused=bool(refusals),
        refusals=refusals,
        newcomers=plan.comparison.newcomers[:MAX_NAMES_LISTED],
        readings=plan.comparison.readings[:MAX_NAMES_LISTED],
    )


def listed_clashes(clashes: Clashes, places: Mapping[str, str] = {}) -> list[tuple[str, str, str, str]]:
    return [
        (
            clashes.in_place(clash.owners[0], places),
            clashes.in_place(clash.owners[1], places),
            clashes.names.get(clash.resource, clash.resource),
            start_of(clash),
        )
        for clash in islice(clashes.pairs, MAX_LISTED)
    ]


def changes_in(plan: Plan) -> Iterator[Difference]:
    words, places = Describer(plan.scope), plan.comparison.places
    for change, state in plan.comparison.steps:
        if change.key.type != "activity":
            continue
        old, new = plan.comparison.before.get(change.id), state if isinstance(state, ActivityState) else None
        if old and new:
            yield Difference("changed", change.id, new.name, *words.contrast(old, new), places[change.id])
        elif new:
            yield Difference("created", change.id, new.name, "", words.outline(new), places[change.id])
        elif old:
            yield Difference("removed", change.id, old.name, words.outline(old), "")
