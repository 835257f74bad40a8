"""Capturing what the timetable already holds, without writing to it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef

from apps.core.audit import Operator, audit
from apps.core.errors import BridgeError, Invalid, NotAllowedNow
from apps.core.flags import lock_flags
from apps.core.models import Flags, Scope, Side
from apps.core.telemetry.correlation import correlated
from apps.outbox.capture import Head, capture, lock_aggregates
from apps.timetable.queries import captured_aggregates
from apps.timetable.storage import MODELS, load_states
from timetabler_bridge import wire
from timetabler_bridge.batches import batches_within
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import Id, Key, State

DEFAULT_BATCH_SIZE = 500
ENVELOPE_OVERHEAD_BYTES = 1024  # More than an envelope's own fields can take.
MUST_BE_OFF = ("publication", "activation_approved", "reverse_delivery")

# Given the heads of locked aggregates and the states of those that exist, return the members to emit.
Chooser = Callable[[Mapping[Key, Head], Mapping[Key, State]], list[wire.Member]]


@dataclass
class Tally:
    """What a run did or, in a dry run, would do."""

    dry_run: bool
    resources: int
    emitted: int = 0
    skipped: int = 0
    change_sets: int = 0
    sequences: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class BatchRun:
    """One pass over resources. Each batch commits alone, so a run that stops can simply be repeated."""

    scope: Scope
    origin: str
    choose: Chooser
    by: Operator
    subject: str = ""

    def over(
        self, keys: Collection[Key], *, batch_size: int | None, dry_run: bool, progress: Callable[[str], None]
    ) -> Tally:
        size = _checked_batch_size(batch_size)
        ordered, tally = sorted(keys), Tally(dry_run, len(keys))
        with correlated():
            try:
                # Entered even with no keys, so that the guards speak for an empty scope too.
                while True:
                    start = tally.emitted + tally.skipped
                    self._take_batch(ordered[start : start + size], tally)
                    done = tally.emitted + tally.skipped
                    progress(f"{done} of {tally.resources} resources checked, {tally.emitted} members")
                    if done == tally.resources:
                        break
            except BridgeError as error:
                self._record("refused", tally, code=error.code)
                raise
            self._record("finished", tally)
        return tally

    def _take_batch(self, keys: list[Key], tally: Tally) -> None:
        with transaction.atomic(durable=True):
            flags = lock_flags(self.scope, Side.TIMETABLER)
            _refuse_unless_quiet(flags)
            heads = lock_aggregates(self.scope, Side.TIMETABLER, keys)
            chosen = sorted(self.choose(heads, current_states(self.scope, keys)), key=lambda m: m.key)
            # The first member goes whatever its size, so that capture can judge it.
            room = settings.BRIDGE_MAX_ENVELOPE_BYTES - ENVELOPE_OVERHEAD_BYTES
            members = next(batches_within(chosen, member_bytes, room))
            if tally.dry_run:
                transaction.set_rollback(True)
            elif members:
                captured = capture(scope=self.scope, flags=flags, members=members, origin=self.origin)
                self._audit("batch", sequence=captured.sequence, members=len(members))
                tally.sequences.append(captured.sequence)
        # What did not fit opens the next batch.
        handled = len(keys) if len(members) == len(chosen) else keys.index(chosen[len(members)].key)
        tally.emitted += len(members)
        tally.skipped += handled - len(members)
        tally.change_sets += bool(members)

    def _record(self, outcome: str, tally: Tally, **details: object) -> None:
        if not tally.dry_run:
            with transaction.atomic():
                self._audit(outcome, emitted=tally.emitted, skipped=tally.skipped, **details)

    def _audit(self, event: str, **details: object) -> None:
        audit(self.scope, Side.TIMETABLER, f"{self.origin}.{event}", self.subject, by=self.by, **details)


def stored_keys(scope: Scope, aggregate_type: str, **conditions: object) -> list[Key]:
    rows = MODELS[aggregate_type].objects.filter(scope=scope, **conditions)
    return [Key(aggregate_type, id) for id in rows.values_list("key", flat=True)]


def vanished_keys(scope: Scope, aggregate_type: str) -> list[Key]:
    """List the aggregates that the outbox believes in, but whose rows were deleted behind its back."""
    row = MODELS[aggregate_type].objects.filter(scope=scope, key=OuterRef("aggregate_id"))
    live = captured_aggregates(scope, aggregate_type).filter(deleted=False)
    ids = live.filter(~Exists(row)).values_list("aggregate_id", flat=True)
    return [Key(aggregate_type, id) for id in ids]


def current_states(scope: Scope, keys: Collection[Key]) -> dict[Key, State]:
    """Load rows that no write path has checked. One that the adapter would quarantine is refused by name."""
    for key in keys:
        parse_value(key.id, Id, f"{key.type} {key.id!r}")
    try:
        return load_states(scope, keys)
    except msgspec.ValidationError:
        for key in keys:
            try:
                load_states(scope, [key])
            except msgspec.ValidationError as error:
                raise Invalid(str(key), f"The stored row is not valid: {error}") from None
        raise


def member_bytes(member: wire.Member) -> int:
    return len(wire.canonical_json(member)) + len(",")


def _checked_batch_size(size: int | None) -> int:
    limit: int = settings.BRIDGE_MAX_MEMBERS
    if size is None:
        return min(DEFAULT_BATCH_SIZE, limit)
    if not 1 <= size <= limit:
        raise Invalid("batch-size", f"Must be from 1 to {limit}")
    return size


def _refuse_unless_quiet(flags: Flags) -> None:
    remedies = [f"--off {name}" for name in MUST_BE_OFF if getattr(flags, name)]
    if not flags.capture:
        remedies.append("--on capture")
    if remedies:
        raise NotAllowedNow(
            "This runs only with capture on, and with publication, activation approval and reverse delivery "
            f"off. First run: flags --scope {flags.scope} {' '.join(remedies)}"
        )
