"""Judging each owner: Timetabler's row, head and mapping, against the ledger and the booking's occurrence.

Nothing is locked. Timetabler is read before and after this side, and only an activity that stood still is
judged: against the ledger once its token's hold has ended, and against its occurrence once its echo has come.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from django.db.models import QuerySet

from apps.adapter.hold_recovery import holds
from apps.adapter.queries import applied_sequence
from apps.booking.aggregate import slot_held_by
from apps.booking.models import Occurrence, Status
from apps.booking.occurrences import OCCURRENCE_AS_OWNER, among, timetabled_occurrences
from apps.booking.slots import Slot
from apps.core.flags import read_flags
from apps.core.models import Scope, Side
from apps.core.ports import timetabler
from apps.ledger.models import Claim, Ownership
from apps.reconciliation.models import Finding
from apps.reconciliation.worksheet import Worksheet
from timetabler_bridge.claims import ClaimSpec, claims_of
from timetabler_bridge.inspection import MAX_INSPECTED, ActivityRecord
from timetabler_bridge.references import ActivityRef, LocalRef, occurrence_of, owner_of

Cause = Finding.Cause

CONDITION_CAUSES = {
    "vanished": Cause.NO_ACTIVITY,
    "unreadable": Cause.UNREADABLE,
    "uncaptured": Cause.UNCAPTURED,
}


class Holding(NamedTuple):
    """What this side has of one owner."""

    token: int
    claims: set[ClaimSpec]
    occurrence: Occurrence | None


def owner_batches(scope: Scope, sheet: Worksheet) -> Iterator[list[str]]:
    """Name every owner that either side knows, a batch at a time."""
    after = None
    while ids := timetabler().activity_ids(scope.key, after=after):
        sheet.note_owners([owner_of(id) for id in ids])
        after = ids[-1]
    booked = timetabled_occurrences(scope).filter(status=Status.CONFIRMED).values_list(OCCURRENCE_AS_OWNER)
    sheet.note_owners_of(_claims(scope).values_list("owner").union(booked))
    yield from sheet.owners(MAX_INSPECTED)


def judge_owners(scope: Scope, owners: Sequence[str]) -> list[Finding]:
    ids = {owner: owner.removeprefix(ActivityRef.prefix) for owner in owners}
    before = timetabler().inspect(scope.key, ids=list(ids.values()))
    flags = read_flags(scope, Side.BOOKING)
    if not flags.seeded or flags.token_floor != before.token_floor:
        return []  # A cutover or a rollback is under way, and the ledger is not meant to agree.
    # Read before the holdings, so that what ends meanwhile is passed over and not half seen.
    unconfirmed = set(holds(scope).values_list("fencing_token", flat=True))
    applied, floor = applied_sequence(scope), flags.token_floor
    found = {}
    for owner, holding in _holdings(scope, owners).items():
        id = ids[owner]
        record = before.activities.get(id) if owner_of(id) == owner else None
        if record and (
            cause := CONDITION_CAUSES.get(record.condition)
            or _stranger(record, holding, floor)
            or (record.fencing_token not in unconfirmed and _in_ledger(owner, record, holding, floor))
            or (record.sequence <= applied and _in_booking(owner, record, holding, floor))
        ):
            found[id] = _finding(id, cause, record, holding)
    if not found:
        return []
    after = timetabler().inspect(scope.key, ids=list(found))
    still = after.activities if after.token_floor == before.token_floor else {}
    return [finding for id, finding in found.items() if still.get(id) == before.activities[id]]


def slot_in(record: ActivityRecord) -> Slot | None:
    """Give what a booking's activity holds in Timetabler."""
    if not (record.wish and record.wish.periods):
        return None
    request, period = record.wish, record.wish.periods[0]
    return Slot(record.name, request.resources, period.start, period.end, request.share_key or "")


def _claims(scope: Scope) -> QuerySet[Claim]:
    return Claim.objects.filter(scope=scope, hold=None).exclude(resource__key__startswith=LocalRef.prefix)


def _holdings(scope: Scope, owners: Sequence[str]) -> Mapping[str, Holding]:
    ownerships = Ownership.objects.filter(scope=scope, owner__in=owners)
    tokens = dict(ownerships.values_list("owner", "fencing_token"))
    claims: dict[str, set[ClaimSpec]] = defaultdict(set)
    rows = _claims(scope).filter(owner__in=owners).values_list("resource__key", "during", "owner", "holder")
    for resource, during, owner, holder in rows:
        claims[owner].add(ClaimSpec(resource, during.lower, during.upper, owner, holder))
    nearby = timetabled_occurrences(scope).filter(among(owners)).select_related("booking")
    occurrences: dict[object, Occurrence] = {(each.booking.key, each.day): each for each in nearby}
    return {
        owner: Holding(tokens.get(owner, 0), claims[owner], occurrences.get(occurrence_of(owner)))
        for owner in owners
    }


def _stranger(record: ActivityRecord, holding: Holding, floor: int) -> Finding.Cause | None:
    """Judge an owner of which Timetabler has no trace."""
    if record.condition != "unknown":
        return None
    if slot_held_by(holding.occurrence):
        return Cause.UNKNOWN_BOOKING
    if not holding.claims:
        return None
    # Only a commit gives a token above the floor, so Timetabler did once have this owner.
    return Cause.LEDGER_AHEAD if holding.token > floor else Cause.NO_OWNER


def _in_ledger(owner: str, record: ActivityRecord, holding: Holding, floor: int) -> Finding.Cause | None:
    wanted = set(claims_of({owner: record.wish})) if record.wish else set()
    ours, theirs = max(holding.token, floor), max(record.fencing_token, floor)
    if holding.claims == wanted:
        return None if ours == theirs or record.condition == "unknown" else Cause.LEDGER_TOKEN
    if holding.claims < wanted:
        return Cause.NO_CLAIM
    # Re-emitting would free claims that came from a commit which Timetabler has forgotten.
    return Cause.LEDGER_AHEAD if ours > theirs else Cause.CLAIMS


def _in_booking(owner: str, record: ActivityRecord, holding: Holding, floor: int) -> Finding.Cause | None:
    if not occurrence_of(owner) or record.condition == "unknown":
        return None
    occurrence, slot = holding.occurrence, slot_in(record)
    if occurrence is None:
        return Cause.NO_BOOKING if slot else None
    if (record.booking_version or 0) > occurrence.booking.version:
        return Cause.BOOKING_BEHIND
    same_token = max(occurrence.fencing_token, floor) == max(record.fencing_token, floor)
    return None if same_token and slot_held_by(occurrence) == slot else Cause.OCCURRENCE


def _finding(id: str, cause: Finding.Cause, record: ActivityRecord, holding: Holding) -> Finding:
    evidence = {
        "timetabler_token": record.fencing_token,
        "ledger_token": holding.token,
        "claims": len(holding.claims),
    }
    if occurrence := holding.occurrence:
        evidence |= {"occurrence": occurrence.pk, "occurrence_token": occurrence.fencing_token}
    source = {"source_version": record.version, "source_sequence": record.sequence}
    return Finding.of(cause, "activity", id, **source, evidence=evidence)
