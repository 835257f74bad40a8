"""Applying a draft's difference through the one write path."""

import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from operator import add

from django.conf import settings

from apps.core.audit import Operator, audit_alone
from apps.core.db import locks
from apps.core.errors import BridgeError, NotAllowedNow, ResourceConflict, TooLarge
from apps.core.flags import read_flags
from apps.core.imports.drafts import MAX_FAULTS, Draft
from apps.core.models import Flags, Mode, Scope, Side
from apps.core.telemetry.correlation import correlated
from apps.timetable.backfill.batches import ENVELOPE_OVERHEAD_BYTES
from apps.timetable.imports.admission import PreviewOutdated as PreviewOutdated
from apps.timetable.imports.admission import check_resources
from apps.timetable.imports.clashes import conflicts_in_words
from apps.timetable.imports.comparison import Comparison, Step, Summary, compare, sharing_advice
from apps.timetable.imports.reports import OnClash
from apps.timetable.models import Origin, Receipt
from apps.timetable.write.changes import apply_changes
from timetabler_bridge.changes import Change, ChangeRequest
from timetabler_bridge.closures import ResourceClosed
from timetabler_bridge.states import ActivityState
from timetabler_bridge.wire import canonical_json, digest

# Chunks stay well under the limits of a change set, so that other writers and the mirror keep moving.
CHUNK_MEMBERS = 500
CHUNK_BYTES = 512 * 1024
CHUNK_ALLOCATIONS = 10_000
CHUNK_BUDGET = (CHUNK_MEMBERS, CHUNK_BYTES, CHUNK_ALLOCATIONS)
MEMBER_OVERHEAD_BYTES = 200


class RemovalsNotConfirmed(BridgeError):
    """The file is empty, or would remove over a fifth of its source."""

    code = "removals_not_confirmed"


class UnknownRooms(BridgeError):
    """The file names rooms that are not known, and may not create any."""

    code = "unknown_rooms"


@dataclass(frozen=True)
class Plan:
    """A checked import, and what stands in the way of applying it."""

    scope: Scope
    source: str
    comparison: Comparison
    enforcing: bool
    change_sets: list[list[Change]]
    headings: dict[str, str] = field(default_factory=dict)
    no_new_rooms: bool = False
    on_clash: OnClash = "refuse"

    @property
    def removes_much(self) -> bool:
        return self.comparison.summary.removed * 5 > len(self.comparison.before)

    @property
    def needs_chunks(self) -> bool:
        return self.enforcing and len(self.change_sets) > 1

    def fingerprint(self) -> str:
        """Identify what a preview shows: what each step replaces and writes, the clashes, and how it goes."""
        _, steps, before, _, clashes, *_ = self.comparison
        writes = sorted((change.key, before.get(change.id), state) for change, state in steps)
        return digest([writes, clashes.pairs, self.enforcing])

    def refusals(
        self, *, confirm_removals: bool = False, allow_chunks: bool = False
    ) -> Iterator[BridgeError]:
        summary, steps, before, _, clashes, *_ = self.comparison
        if self.no_new_rooms and summary.new_rooms:
            rooms = [f"{new.place}: {new}" for new in self.comparison.newcomers if new.kind == "location"]
            advice = "Correct the names, add the rooms or their aliases, or do without --no-new-rooms."
            yield UnknownRooms(_with_lines(f"{UnknownRooms.title()} {advice}", rooms))
        if self.comparison.closed:
            yield self._closure_refusal()
        if self.removes_much and not confirm_removals:
            yield RemovalsNotConfirmed(
                f"This would remove {summary.removed} of the {len(before)} activities of {self.source!r}. "
                "If that is right, add --confirm-removals."
            )
        # The ledger decides later. Asking now spares an import that would stop part of the way.
        if self.enforcing and clashes.pairs:
            first = clashes.described(clashes.pairs[0], self.comparison.places)
            yield ResourceConflict(
                f"The scope enforces, so a file with clashes stores nothing. The first: {first}. "
                f"{sharing_advice(self.comparison)}".strip()
            )
        if self.needs_chunks and not allow_chunks:
            yield TooLarge(
                f"While the scope enforces, an import is one change set, and these {len(steps)} changes are "
                "too large for one. Add --chunks to write them in several: "
                "classes that swap places may then be refused, part of the way through."
            )

    def _closure_refusal(self) -> ResourceClosed:
        closed, zone = self.comparison.closed, self.scope.zone
        refusal = ResourceClosed((closure for each in closed.values() for closure in each), zone)
        rows = [f"{place}: {min(closures).in_words(zone)}" for place, closures in closed.items()]
        refusal.args = (
            _with_lines("The file would take new time in a closure, so it stores nothing.", rows),
        )
        return refusal


def _with_lines(message: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - MAX_FAULTS} more"] if len(lines) > MAX_FAULTS else []
    return "\n  ".join([message, *lines[:MAX_FAULTS], *more])


def import_lock(scope: Scope, source: str) -> AbstractContextManager[None]:
    """Hold this from planning to the last change set. Two imports at once would leave a mix of both files."""
    id = zlib.crc32(f"{scope.pk}/{source}".encode(errors="replace")) >> 1  # The key is a signed integer.
    busy = NotAllowedNow("Another import of this source is under way. Try again when it has ended.")
    return locks.session_lock(locks.IMPORT, id, busy=busy)


def plan_import(
    scope: Scope, source: str, draft: Draft, *, no_new_rooms: bool = False, on_clash: OnClash = "refuse"
) -> Plan:
    """Check all that can be checked before the first write, and store nothing."""
    comparison = compare(scope, source, draft)
    enforcing = read_flags(scope, Side.TIMETABLER).mode == Mode.ENFORCING
    max_bytes = settings.BRIDGE_MAX_ENVELOPE_BYTES - ENVELOPE_OVERHEAD_BYTES
    limits = (settings.BRIDGE_MAX_MEMBERS, max_bytes, settings.BRIDGE_MAX_ALLOCATIONS)
    # Under enforcement each change set is judged alone, so a swap works only if it is in one.
    budget = limits if enforcing else tuple(map(min, limits, CHUNK_BUDGET))
    chunks = list(_chunks(comparison.steps, limits, budget))
    return Plan(scope, source, comparison, enforcing, chunks, draft.headings, no_new_rooms, on_clash)


def apply_plan(
    *,
    plan: Plan,
    by: Operator,
    confirm_removals: bool = False,
    allow_chunks: bool = False,
    as_previewed: bool = False,
    progress: Callable[[str], None] = lambda message: None,
) -> Summary:
    """Make a source's activities match its file, and touch no other source.

    An import that is cut short is finished by running it again. The summary says what really happened.
    `as_previewed` means that a person approved this plan, so it displaces nothing that it did not show.
    """
    if refusal := next(plan.refusals(confirm_removals=confirm_removals, allow_chunks=allow_chunks), None):
        raise refusal
    scope, source, summary, chunks = plan.scope, plan.source, plan.comparison.summary, plan.change_sets
    if not chunks:
        return summary
    with correlated(f"import-{uuid.uuid4()}") as run:
        counts = {name: getattr(summary, name) for name in ("created", "updated", "removed")}
        audit_alone(scope, Side.TIMETABLER, "import.start", source, by=by, change_sets=len(chunks), **counts)
        for number, chunk in enumerate(chunks, 1):
            _write(plan, ChangeRequest(f"{run}-{number}", chunk), by)
            progress(f"Wrote change set {number} of {len(chunks)}")
    return summary


def load_draft(*, scope: Scope, source: str, draft: Draft, by: Operator) -> Summary:
    """Plan and apply at once, for a caller that has no preview to show and nothing to confirm."""
    with import_lock(scope, source):
        return apply_plan(plan=plan_import(scope, source, draft), by=by)


def _write(plan: Plan, request: ChangeRequest, by: Operator) -> None:
    scope = plan.scope

    def admit(flags: Flags, receipt: Receipt) -> None:
        check_resources(scope, request.changes, plan.comparison.resources)

    with conflicts_in_words(scope):
        apply_changes(
            scope=scope, request=request, origin=Origin.IMPORT, actor=by.name, source=plan.source, admit=admit
        )


def _exceeds(amounts: Iterable[int], limits: Iterable[int]) -> bool:
    return any(amount > limit for amount, limit in zip(amounts, limits, strict=True))


def _chunks(steps: Sequence[Step], limits: Sequence[int], budget: Sequence[int]) -> Iterator[list[Change]]:
    chunk: list[Change] = []
    used = [0, 0, 0]
    for change, state in steps:
        allocations = len(state.occurrences) * len(state.resources) if isinstance(state, ActivityState) else 0
        cost = (1, len(canonical_json([change.id, state])) + MEMBER_OVERHEAD_BYTES, allocations)
        if _exceeds(cost, limits):
            raise TooLarge(f"{change.key} alone is too large for a change set. Nothing was stored.")
        if chunk and _exceeds(map(add, used, cost), budget):
            yield chunk
            chunk, used = [], [0, 0, 0]
        chunk.append(change)
        used = list(map(add, used, cost))
    if chunk:
        yield chunk
