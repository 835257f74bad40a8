"""Judging a batch of aggregates: what Timetabler says of each, against what Resource Booking holds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from django.db.models import QuerySet

from apps.adapter.projection import RESOURCE_FIELDS, allocations_of, mirrors_of, resource_of, rows_in
from apps.booking.models import Allocation, Mirror, Resource, Status
from apps.booking.queries import ALLOCATION_FIELDS, mirrored_allocations
from apps.core.db.statistics import note_rows
from apps.core.models import Scope
from apps.reconciliation.models import Finding
from timetabler_bridge.references import LocalRef, owner_of
from timetabler_bridge.states import ActivityState, Key, LocationState, StaffState
from timetabler_bridge.wire import Member, digest, state_of

Cause = Finding.Cause

BATCH_AGGREGATES = 250
BATCH_ALLOCATIONS = 5000


class Fact(NamedTuple):
    """What the snapshot has for a name such as `activity:A1`. With no member, Timetabler never had it."""

    name: str
    sequence: int | None = None
    member: Member | None = None

    @property
    def key(self) -> Key:
        aggregate_type, _, id = self.name.partition(":")
        return Key(aggregate_type, id)

    @property
    def owner(self) -> str:
        """The name on its allocations, which for a booking's activity is the occurrence's."""
        return owner_of(self.key.id) if self.key.type == "activity" else self.name


def mirrored_resources(scope: Scope) -> QuerySet[Resource]:
    return Resource.objects.filter(scope=scope).exclude(key__startswith=LocalRef.prefix)


def in_batches(facts: Iterable[Fact]) -> Iterator[list[Fact]]:
    """Bound the memory that a batch takes, and the time for which its repair holds up the adapter."""
    batch: list[Fact] = []
    allocations = 0
    for fact in facts:
        batch.append(fact)
        allocations += rows_in(fact.member)
        if len(batch) >= BATCH_AGGREGATES or allocations >= BATCH_ALLOCATIONS:
            yield batch
            batch, allocations = [], 0
    if batch:
        yield batch


def compare(scope: Scope, facts: Sequence[Fact], *, later: range) -> list[tuple[Fact, Finding]]:
    """Return the facts that the mirrors contradict, each with an unsaved finding.

    `later` is the sequences above the watermark that have reached this side. A mirror from one of them
    is newer than the snapshot, and is not judged. The answer is exact only under the adapter's cursor.
    """
    mirrors = {str(mirror): mirror for mirror in mirrors_of(scope, [fact.key for fact in facts])}
    misprojected = _misprojected(scope, facts)
    found = []
    for fact in facts:
        mirror, member = mirrors.get(fact.name), fact.member
        if mirror and mirror.sequence in later and mirror.version > (member.event_version if member else 0):
            continue
        if cause := _cause(fact, mirror, misprojected=fact.name in misprojected):
            finding = Finding.of(cause, *fact.key, source_sequence=fact.sequence)
            finding.source_version = member.event_version if member else None
            finding.mirror_version = mirror.version if mirror else None
            found.append((fact, finding))
    return found


def _cause(fact: Fact, mirror: Mirror | None, *, misprojected: bool) -> Finding.Cause | None:
    member = fact.member
    if member is None:
        return Cause.UNKNOWN_AT_SOURCE if mirror or misprojected else None
    if member.state is None and (misprojected or (mirror and mirror.state is not None)):
        return Cause.DELETED_AT_SOURCE
    if mirror is None:
        return Cause.NO_MIRROR
    if mirror.version != member.event_version:
        return Cause.OLDER_VERSION if mirror.version < member.event_version else Cause.UNKNOWN_VERSION
    if (mirror.sequence, mirror.state) != (fact.sequence, member.state):
        return Cause.CONTENT
    return Cause.PROJECTION if misprojected else None


def _misprojected(scope: Scope, facts: Sequence[Fact]) -> set[str]:
    """Name the facts whose resource and allocation rows are not exactly those that they stand for."""
    expected: Counter[tuple[object, ...]] = Counter()
    status = Status.CONFIRMED.value
    for fact in facts:
        state = state_of(fact.member) if fact.member else None
        if isinstance(state, ActivityState):
            expected.update((*row, status) for row in allocations_of(fact.key, state))
        elif isinstance(state, LocationState | StaffState):
            resource = resource_of(scope, fact.key, state)
            expected[fact.name, digest([getattr(resource, field) for field in RESOURCE_FIELDS])] += 1
    note_rows(Mirror, scope.pk, len(facts))
    note_rows(Allocation, scope.pk, expected.total())
    names = {fact.owner: fact.name for fact in facts}
    resources = mirrored_resources(scope).filter(key__in=names).values_list("key", *RESOURCE_FIELDS)
    held: Counter[tuple[object, ...]] = Counter((key, digest(values)) for key, *values in resources)
    held.update(mirrored_allocations(scope).filter(owner__in=names).values_list(*ALLOCATION_FIELDS, "status"))
    return {names[str(row[0])] for row, _ in expected.items() ^ held.items()}
