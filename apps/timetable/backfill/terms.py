"""Capturing an existing term: a read-only plan, then one change set that is exactly that plan."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from msgspec import Struct
from msgspec.structs import replace

from apps.core.audit import Operator, audit, audit_alone
from apps.core.db.sql import run_sql
from apps.core.errors import BridgeError, NotAllowedNow, TooLarge
from apps.core.flags import lock_flags, read_flags
from apps.core.models import Flags, Mode, Scope, Side
from apps.core.telemetry.correlation import correlated
from apps.outbox.capture import capture, lock_aggregates, next_member
from apps.outbox.models import ChangeSet, MemberEntry
from apps.outbox.queries import Position, delivers, position
from apps.timetable.backfill.batches import ENVELOPE_OVERHEAD_BYTES, current_states, member_bytes
from apps.timetable.backfill.uncaptured import Selection, uncaptured
from apps.timetable.calendar import scheduled
from apps.timetable.models import Origin
from timetabler_bridge.states import ActivityState, Key, TermState
from timetabler_bridge.wire import SCHEMA_VERSION, Member, digest

TYPES = ("term", "activity")
MAX_BLOCKERS = 20
DATABASE_IDENTITY = "SELECT system_identifier::text, current_database()::text FROM pg_control_system()"


class PlanDrift(BridgeError):
    """What is there now is not what was planned or expected."""

    code = "plan_drift"


class Plan(Struct, kw_only=True):
    """What an apply would capture. The digest covers every other field, so any drift changes it."""

    digest: str = ""
    scope: str
    selection: Selection
    fence: int
    published_sequence: int
    selected: int
    count: int
    terms: list[str]
    scheduled: int
    occurrences: int
    max_bytes: int
    first_id: str | None
    last_id: str | None
    members_hash: str
    configuration_hash: str
    database_hash: str
    blockers: list[str]


class Backfilled(Struct):
    outcome: str
    digest: str
    count: int
    source_sequence: int | None


@dataclass(frozen=True)
class Expected:
    """What the approver of a plan says that it holds."""

    count: int | None = None
    fence: int | None = None

    def check(self, *, count: int, fence: int) -> None:
        for name, expected, found in (("count", self.count, count), ("fence", self.fence, fence)):
            if expected not in (None, found):
                raise PlanDrift(f"The {name} is {found}, not the expected {expected}.")


def plan_backfill(*, scope: Scope, selection: Selection, expected: Expected) -> Plan:
    """Describe the change set that would bring a selection up to date, and what stands in its way."""
    plan, _ = _plan(scope, read_flags(scope, Side.TIMETABLER), selection)
    expected.check(count=plan.count, fence=plan.fence)
    return plan


def apply_backfill(
    *, scope: Scope, selection: Selection, plan_digest: str, expected: Expected, by: Operator
) -> Backfilled:
    """Capture a plan as one change set, or nothing if anything has drifted. A repeat changes nothing."""
    plan_digest = plan_digest.strip().lower()
    with correlated():
        try:
            return _apply(scope, selection, plan_digest, expected, by)
        except BridgeError as error:
            audit_alone(scope, Side.TIMETABLER, "backfill.refused", plan_digest, by=by, code=error.code)
            raise


def _apply(
    scope: Scope, selection: Selection, plan_digest: str, expected: Expected, by: Operator
) -> Backfilled:
    with transaction.atomic(durable=True):
        # Exclusive, so that no writer can move the fence between our check and our commit.
        flags = lock_flags(scope, Side.TIMETABLER, exclusive=True)
        if earlier := _change_set_of(scope, plan_digest):
            expected.check(count=earlier.member_count, fence=earlier.sequence - 1)
            return Backfilled("already_applied", plan_digest, earlier.member_count, earlier.sequence)
        plan, members = _plan(scope, flags, selection)
        expected.check(count=plan.count, fence=plan.fence)
        if plan.digest != plan_digest:
            raise PlanDrift(
                "The selection, timetable, outbox, configuration or database is not as it was planned "
                f"(the fence is now {plan.fence}, with {plan.count} to capture). Plan again."
            )
        if plan.blockers:
            raise NotAllowedNow(plan.blockers[0])
        if not members:
            return Backfilled("no_op", plan_digest, 0, None)
        lock_aggregates(scope, Side.TIMETABLER, (member.key for member in members))
        members = [replace(member, operation_key=plan_digest) for member in members]
        sequence = capture(scope=scope, flags=flags, members=members, origin=Origin.BACKFILL).sequence
        details = {"term": selection.term, "sequence": sequence, "members": plan.count}
        audit(scope, Side.TIMETABLER, "backfill.applied", plan_digest, by=by, **details)
    return Backfilled("applied", plan_digest, plan.count, sequence)


def _change_set_of(scope: Scope, plan_digest: str) -> ChangeSet | None:
    ours = {"scope": scope, "side": Side.TIMETABLER}
    entries = MemberEntry.objects.filter(**ours, operation_key=plan_digest, aggregate_type__in=TYPES)
    sequences = entries.exclude(operation_key="").values("sequence")[:1]
    return ChangeSet.objects.filter(**ours, sequence__in=sequences).defer("payload").first()


def _plan(scope: Scope, flags: Flags, selection: Selection) -> tuple[Plan, list[Member]]:
    stream, keys = position(scope, Side.TIMETABLER), selection.keys(scope)
    members, activities, size = _gather(scope, keys)
    blockers = [*_delivery_faults(scope, flags, stream), *_timetable_faults(scope, activities)]
    if len(blockers) > MAX_BLOCKERS:
        blockers[MAX_BLOCKERS:] = [f"There are {len(blockers) - MAX_BLOCKERS} more."]
    activity_ids = _ids(members, "activity")
    plan = Plan(
        scope=scope.key,
        selection=selection,
        fence=stream.source_sequence,
        published_sequence=stream.published_sequence,
        selected=sum(key.type == "activity" for key in keys),
        count=len(members),
        terms=_ids(members, "term"),
        scheduled=sum(bool(activity.occurrences) for activity in activities.values()),
        occurrences=sum(len(activity.occurrences) for activity in activities.values()),
        max_bytes=size,
        first_id=activity_ids[0] if activity_ids else None,
        last_id=activity_ids[-1] if activity_ids else None,
        members_hash=digest(members),
        configuration_hash=digest(_configuration(scope)),
        database_hash=digest(run_sql(DATABASE_IDENTITY)),
        blockers=blockers,
    )
    return replace(plan, digest=digest(plan)), members


def _gather(scope: Scope, keys: Sequence[Key]) -> tuple[list[Member], dict[Key, ActivityState], int]:
    """Return the members, their states and a bound on their envelope, or refuse at the first limit."""
    members: list[Member] = []
    activities: dict[Key, ActivityState] = {}
    size, allocations = ENVELOPE_OVERHEAD_BYTES, 0
    for key, head, state in uncaptured(scope, keys):
        # The plan's digest becomes the operation key. Until it is known, one of its length holds the place.
        member = next_member(key, {key: head}, state)
        member.origin, member.operation_key = Origin.BACKFILL.value, digest(None)
        size += member_bytes(member)
        if isinstance(state, ActivityState):
            activities[key] = state
            allocations += len(state.occurrences) * len(state.resources)
        for unit, used, limit in (
            ("members", len(members) + 1, settings.BRIDGE_MAX_MEMBERS),
            ("bytes", size, settings.BRIDGE_MAX_ENVELOPE_BYTES),
            ("allocations", allocations, settings.BRIDGE_MAX_ALLOCATIONS),
        ):
            if used > limit:
                raise _too_large(f"{limit} {unit}", key, _ids(members, "activity"))
        members.append(member)
    return members, activities, size


def _ids(members: Sequence[Member], aggregate_type: str) -> list[str]:
    return [member.aggregate_id for member in members if member.aggregate_type == aggregate_type]


def _too_large(limit: str, key: Key, fitting: Sequence[str]) -> TooLarge:
    if not fitting:
        return TooLarge(f"{key} alone is over the limit of {limit}. Make it smaller, or raise the limit.")
    last_id = fitting[-1]
    return TooLarge(
        f"The selection is over one change set's limit of {limit}. Plan and apply its first "
        f"{len(fitting)} activities with --to-id={shlex.quote(last_id)}, then plan the rest.",
        to_id=last_id,
    )


def _configuration(scope: Scope) -> list[object]:
    return [
        SCHEMA_VERSION,
        scope.timezone,
        settings.BRIDGE_ENVIRONMENT,
        settings.BRIDGE_KAFKA.bootstrap_servers,
        settings.BRIDGE_TOPICS["change-sets"],
        settings.BRIDGE_MAX_MEMBERS,
        settings.BRIDGE_MAX_ENVELOPE_BYTES,
        settings.BRIDGE_MAX_ALLOCATIONS,
    ]


def _delivery_faults(scope: Scope, flags: Flags, stream: Position) -> Iterator[str]:
    if flags.mode != Mode.MIRROR_ONLY or flags.reverse_delivery:
        yield "The scope must be mirror-only, with reverse delivery off."
    if not (flags.capture and delivers(flags)):
        yield "Capture, publication and activation approval must be on."
    elif stream.published_sequence < stream.source_sequence:
        next_one = stream.published_sequence + 1
        head = ChangeSet.objects.only("status").get(scope=scope, side=Side.TIMETABLER, sequence=next_one)
        yield f"Publication must catch up first: change set {next_one} is {head.status}."


def _timetable_faults(scope: Scope, activities: dict[Key, ActivityState]) -> Iterator[str]:
    """Judge rows that the write path may never have seen. Nothing is invented or corrected for them."""
    resources = sorted({key for activity in activities.values() for key in activity.resources})
    terms = {Key("term", activity.term) for activity in activities.values() if activity.term}
    stored = current_states(scope, [*resources, *terms])
    for found in uncaptured(scope, resources):
        yield f"The outbox lacks the state of {found.key}. Run bootstrap_resources first."
    for key, activity in activities.items():
        for resource in activity.resources:
            if resource not in stored:
                yield f"{key} holds {resource}, which does not exist."
        term = stored.get(Key("term", activity.term or ""))
        if not _is_canonical(activity):
            yield f"{key} has repeated or unsorted values, or times that are not in UTC. Save it again."
        elif (pattern := activity.pattern) and not (
            isinstance(term, TermState)
            and max(pattern.weeks, default=0) <= term.weeks
            and scheduled(activity, term, scope.zone) == activity
        ):
            yield f"The occurrences of {key} are not those that its pattern and term give. Save it again."


def _is_canonical(activity: ActivityState) -> bool:
    instants = (instant for period in activity.occurrences for instant in (period.start, period.end))
    return (
        all(ids == sorted(set(ids)) for ids in (activity.locations, activity.staff))
        and activity.occurrences == sorted(set(activity.occurrences))
        and all(instant.utcoffset() == timedelta(0) for instant in instants)
    )
