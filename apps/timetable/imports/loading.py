"""Applying a draft's difference through the one write path."""

import uuid
from collections.abc import Callable, Iterator, Sequence

from django.conf import settings
from django.db import transaction

from apps.core.audit import Operator, audit
from apps.core.correlation import correlated
from apps.core.errors import BridgeError, TooLarge
from apps.core.flags import read_flags
from apps.core.models import Mode, Scope, Side
from apps.timetable.imports.comparing import Step, Summary, compare
from apps.timetable.imports.drafts import Draft
from apps.timetable.models import Origin
from apps.timetable.writing import apply_changes
from timetabler_bridge.changes import Change, ChangeRequest
from timetabler_bridge.states import ActivityState
from timetabler_bridge.wire import canonical_json

# Chunks stay well under the limits of a change set, so that other writers and the mirror keep moving.
CHUNK_MEMBERS = 500
CHUNK_BYTES = 512 * 1024
CHUNK_ALLOCATIONS = 10_000
CHUNK_BUDGET = (CHUNK_MEMBERS, CHUNK_BYTES, CHUNK_ALLOCATIONS)
MEMBER_OVERHEAD_BYTES = 200
ENVELOPE_OVERHEAD_BYTES = 1000


class RemovalsNotConfirmed(BridgeError):
    """The file is empty, or would remove over a fifth of its source."""

    code = "removals_not_confirmed"


def load_draft(
    *,
    scope: Scope,
    source: str,
    draft: Draft,
    by: Operator,
    dry_run: bool = False,
    confirm_removals: bool = False,
    allow_chunks: bool = False,
    progress: Callable[[str], None] = lambda message: None,
) -> Summary:
    """Make a source's activities match a draft, and touch no other source.

    All is checked before the first write. An import that is cut short is finished by running it again.
    """
    summary, steps = compare(scope, source, draft)
    chunks = _change_sets(scope, steps, allow_chunks=allow_chunks)
    stored = summary.activities - summary.created + summary.removed
    if summary.removed * 5 > stored and not confirm_removals:
        message = f"This would remove {summary.removed} of the {stored} activities of {source!r}"
        if not dry_run:
            raise RemovalsNotConfirmed(f"{message}. If that is right, add --confirm-removals.")
        summary.warnings.append(f"{message}, which needs confirming")
    if dry_run or not chunks:
        return summary
    with correlated(f"import-{uuid.uuid4()}") as run:
        with transaction.atomic():
            counts = {name: getattr(summary, name) for name in ("created", "updated", "removed")}
            audit(scope, Side.TIMETABLER, "import.start", source, by=by, change_sets=len(chunks), **counts)
        for number, chunk in enumerate(chunks, 1):
            request = ChangeRequest(f"{run}-{number}", chunk)
            apply_changes(scope=scope, request=request, origin=Origin.IMPORT, actor=by.name, source=source)
            progress(f"Wrote change set {number} of {len(chunks)}")
    return summary


def _change_sets(scope: Scope, steps: Sequence[Step], *, allow_chunks: bool) -> list[list[Change]]:
    """Under enforcement each change set is judged alone, so a swap works only if it is in one."""
    max_bytes = settings.BRIDGE_MAX_ENVELOPE_BYTES - ENVELOPE_OVERHEAD_BYTES
    limits = (settings.BRIDGE_MAX_MEMBERS, max_bytes, settings.BRIDGE_MAX_ALLOCATIONS)
    if read_flags(scope, Side.TIMETABLER).mode == Mode.ENFORCING:
        whole = list(_chunks(steps, limits, limits))
        if len(whole) <= 1:
            return whole
        if not allow_chunks:
            raise TooLarge(
                f"While the scope enforces, an import is one change set, and these {len(steps)} changes are "
                "too large for one. Nothing was stored. Add --chunks to write them in several: "
                "classes that swap places may then be refused, part of the way through."
            )
    return list(_chunks(steps, limits, list(map(min, limits, CHUNK_BUDGET))))


def _chunks(steps: Sequence[Step], limits: Sequence[int], budget: Sequence[int]) -> Iterator[list[Change]]:
    chunk: list[Change] = []
    used = [0, 0, 0]
    for change, state in steps:
        allocations = len(state.occurrences) * len(state.resources) if isinstance(state, ActivityState) else 0
        cost = (1, len(canonical_json([change.id, state])) + MEMBER_OVERHEAD_BYTES, allocations)
        if any(amount > limit for amount, limit in zip(cost, limits, strict=True)):
            raise TooLarge(f"{change.key} alone is too large for a change set. Nothing was stored.")
        if chunk and any(
            spent + amount > most for spent, amount, most in zip(used, cost, budget, strict=True)
        ):
            yield chunk
            chunk, used = [], [0, 0, 0]
        chunk.append(change)
        used = [spent + amount for spent, amount in zip(used, cost, strict=True)]
    if chunk:
        yield chunk
