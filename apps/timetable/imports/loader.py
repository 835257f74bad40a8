"""Applying a draft's difference through the one write path."""

import dataclasses
import uuid
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import count

from django.conf import settings
from msgspec.structs import replace

from apps.core.audit import Operator, audit_alone
from apps.core.db import locks
from apps.core.errors import BridgeError, NotAllowedNow, ResourceConflict, TooLarge
from apps.core.flags import read_flags
from apps.core.imports.drafts import MAX_FAULTS, Draft
from apps.core.models import Flags, Mode, Scope, Side
from apps.core.telemetry.correlation import correlated
from apps.timetable.backfill.batches import ENVELOPE_OVERHEAD_BYTES
from apps.timetable.imports.admission import PreviewOutdated as PreviewOutdated
from apps.timetable.imports.admission import check_classes, check_resources
from apps.timetable.imports.chunks import in_chunks
from apps.timetable.imports.clashes import conflicts_in_words
from apps.timetable.imports.comparison import COUNTS, Comparison, Summary, compare, counts_of, sharing_advice
from apps.timetable.imports.identities import count_succeeded
from apps.timetable.imports.local_edits import remember_rows
from apps.timetable.imports.obstacles import REFUSE, Policy
from apps.timetable.imports.reports import OnClash
from apps.timetable.models import Origin, Receipt
from apps.timetable.write.changes import apply_changes
from timetabler_bridge.changes import Change, ChangeRequest
from timetabler_bridge.closures import ResourceClosed
from timetabler_bridge.states import ActivityState
from timetabler_bridge.wire import digest

# Chunks stay well under the limits of a change set, so that other writers and the mirror keep moving.
CHUNK_MEMBERS = 500
CHUNK_BYTES = 512 * 1024
CHUNK_ALLOCATIONS = 10_000
CHUNK_BUDGET = (CHUNK_MEMBERS, CHUNK_BYTES, CHUNK_ALLOCATIONS)
MAX_PLANS = 20  # A refusal names only its first conflicts, and more may come while the import plans again.
HOW_TO_SKIP = "To apply the other rows, add --on-clash skip."
WRITTEN = "change_sets_written"  # A detail of a refusal that came when part of the file was in.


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
    policy: Policy = REFUSE
    draft: Draft = field(default_factory=Draft)  # As it was read, to be planned again.

    @property
    def on_clash(self) -> OnClash:
        return self.policy.on_clash

    @property
    def removes_much(self) -> bool:
        """A class whose slot another takes is no sign of a file that was cut short."""
        summary, _, before, after, *_ = self.comparison
        gone, come = (
            [one[id] for id in one.keys() - other] for one, other in ((before, after), (after, before))
        )
        return bool(gone) and (summary.removed - count_succeeded(gone, come)) * 5 > len(before)

    @property
    def needs_chunks(self) -> bool:
        """Where rows may be skipped, each change set can stand alone, and no swap is split between two."""
        return self.enforcing and len(self.change_sets) > 1 and self.on_clash == "refuse"

    def fingerprint(self) -> str:
        """Identify what a preview shows: what each step replaces and writes, the clashes, and how it goes."""
        summary, steps, before, _, clashes, *_ = self.comparison
        writes = sorted((change.key, before.get(change.id), state) for change, state in steps)
        skipped = [(each.id, each.cause) for each in summary.skipped]
        return digest([writes, clashes.pairs, self.enforcing, *skipped, *summary.displaced])

    def refusals(
        self, *, confirm_removals: bool = False, allow_chunks: bool = False, with_ids: bool = True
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
        if self.enforcing and clashes.pairs and self.on_clash == "refuse":
            first = clashes.described(clashes.pairs[0], self.comparison.places, with_ids=with_ids)
            yield ResourceConflict(
                f"The scope enforces, so a file with clashes stores nothing. {HOW_TO_SKIP} "
                f"The first clash: {first}. {sharing_advice(self.comparison)}".strip()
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
            _with_lines(
                f"The file would take new time in a closure, so it stores nothing. {HOW_TO_SKIP}", rows
            ),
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
    return _plan(scope, source, draft, no_new_rooms, Policy(on_clash))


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

    An import that is cut short is finished by running it again. The summary says what really happened:
    one that may skip rows plans again when it meets a pending hold, or anything newer than its plan.
    `as_previewed` means that a person approved this plan, so it displaces nothing that it did not show.
    """
    shown = frozenset(each.owner for each in plan.comparison.summary.displaced) if as_previewed else None
    done: list[Summary] = []
    with correlated(f"import-{uuid.uuid4()}") as run, _owning_up_to(done):
        request_ids = (f"{run}-{number}" for number in count(1))
        for plans_left in reversed(range(MAX_PLANS)):
            allowed = {"confirm_removals": confirm_removals, "allow_chunks": allow_chunks}
            if refusal := next(plan.refusals(**allowed), None):
                raise refusal
            try:
                done.extend(_write_all(plan, request_ids, by, progress))
                break
            except (ResourceConflict, ResourceClosed, PreviewOutdated) as error:
                is_unseen = as_previewed and isinstance(error, PreviewOutdated)
                if plan.on_clash == "refuse" or is_unseen or not plans_left:
                    raise
                met = error.rows if isinstance(error, ResourceConflict) else []
            progress("Something has come in the way. Planning again")
            policy = plan.policy._replace(conflicts=plan.policy.conflicts.union(met), may_displace=shown)
            plan = _plan(plan.scope, plan.source, plan.draft, plan.no_new_rooms, policy)
    return _total(plan.comparison.summary, done)


def load_draft(*, scope: Scope, source: str, draft: Draft, by: Operator) -> Summary:
    """Plan and apply at once, for a caller that has no preview to show and nothing to confirm."""
    with import_lock(scope, source):
        return apply_plan(plan=plan_import(scope, source, draft), by=by)


@contextmanager
def _owning_up_to(done: Collection[Summary]) -> Iterator[None]:
    """A refusal speaks only of its own change set, so say if others were written before it."""
    try:
        yield
    except BridgeError as error:
        if done:
            error.details[WRITTEN] = len(done)
            error.args = (f"Part of the file was written, and then the rest was refused. {error}",)
        raise


def _plan(scope: Scope, source: str, draft: Draft, no_new_rooms: bool, policy: Policy) -> Plan:
    enforcing = read_flags(scope, Side.TIMETABLER).mode == Mode.ENFORCING
    policy = policy._replace(enforcing=enforcing)
    own = dataclasses.replace(draft, warnings=[*draft.warnings], faults=[*draft.faults])
    comparison = compare(scope, source, own, policy)
    max_bytes = settings.BRIDGE_MAX_ENVELOPE_BYTES - ENVELOPE_OVERHEAD_BYTES
    limits = (settings.BRIDGE_MAX_MEMBERS, max_bytes, settings.BRIDGE_MAX_ALLOCATIONS)
    # Under enforcement each change set is judged alone, so a swap works only if it is in one.
    budget = limits if enforcing else tuple(map(min, limits, CHUNK_BUDGET))
    chunks = list(in_chunks(comparison, limits, budget))
    return Plan(scope, source, comparison, enforcing, chunks, draft.headings, no_new_rooms, policy, draft)


def _write_all(
    plan: Plan, request_ids: Iterator[str], by: Operator, progress: Callable[[str], None]
) -> Iterator[Summary]:
    """Write each change set, and yield what it did."""
    scope, source, chunks = plan.scope, plan.source, plan.change_sets
    summary, _, before, after, *_ = plan.comparison
    if chunks:
        counts = {name: getattr(summary, name) for name in COUNTS}
        audit_alone(scope, Side.TIMETABLER, "import.start", source, by=by, change_sets=len(chunks), **counts)
    rows = dict(plan.comparison.rows)
    for number, chunk in enumerate(chunks, 1):
        ids = {change.id for change in chunk if change.key.type == "activity"}
        losers = {each.owner for each in summary.displaced if each.taken_by in ids}
        request = ChangeRequest(next(request_ids), chunk, displace=bool(losers))
        receipt = _write(plan, request, by, losers, {id: rows.pop(id) for id in ids & rows.keys()})
        displaced = losers and losers.intersection(receipt.displaced)
        yield replace(
            summary,
            **counts_of(ids, before, after),
            displaced=[each for each in summary.displaced if each.owner in displaced],
            undone=[each for each in summary.undone if each.id in ids],
        )
        progress(f"Wrote change set {number} of {len(chunks)}")
    remember_rows(scope, source, rows)  # The timetable agreed with these already.


def _write(
    plan: Plan,
    request: ChangeRequest,
    by: Operator,
    losers: Collection[str],
    rows: Mapping[str, ActivityState | None],
) -> Receipt:
    scope = plan.scope

    def admit(flags: Flags, receipt: Receipt) -> None:
        check_resources(scope, request.changes, plan.comparison.resources)
        check_classes(scope, request.changes, plan.comparison.before)
        remember_rows(scope, plan.source, rows)

    with conflicts_in_words(scope):
        return apply_changes(
            scope=scope,
            request=request,
            origin=Origin.IMPORT,
            actor=by.name,
            source=plan.source,
            admit=admit,
            may_displace=losers,
        )


def _total(last: Summary, done: Sequence[Summary]) -> Summary:
    """Add up the change sets that were written, by the `last` plan and by any before it."""
    texts = {
        name: list(dict.fromkeys(text for each in (*done, last) for text in getattr(each, name)))
        for name in ("warnings", "new_rooms", "new_staff")
    }
    return replace(
        last,
        **{name: sum(getattr(each, name) for each in done) for name in COUNTS},
        **texts,
        displaced=[entry for each in done for entry in each.displaced],
        undone=[entry for each in done for entry in each.undone],
    )
