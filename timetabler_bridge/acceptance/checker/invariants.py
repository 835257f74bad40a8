"""What must hold of a scope once it is quiet. Each invariant yields its violations, naming only ids."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from timetabler_bridge.acceptance.checker.facts import BookedRow, Document, Facts, Store, members_of
from timetabler_bridge.acceptance.checker.floor import spread
from timetabler_bridge.acceptance.checker.model import (
    DEFAULTS,
    HELD_IN,
    Timetable,
    allocation_digest,
    instant,
)

Invariant = Callable[[Facts], Iterator[str]]

MAX_VIOLATIONS = 10
# These send stored states again, so no client's request stands behind their change sets.
OPERATOR_ORIGINS = ("bootstrap", "projection_revision", "backfill")


def accepted_conflict(facts: Facts) -> Iterator[str]:
    for witness, rows in (("was accepted", _promised_bookings(facts)), ("is stored", facts.booking.booked)):
        for earlier, later in pairwise(spread(rows, facts.booking.resources)):
            if earlier.resource == later.resource and later.start < earlier.end:
                yield f"{later.owner} {witness} over {earlier.owner} on {later.resource}"
    accepted: dict[str, Document] = {}
    for told in facts.told:
        if told.kind == "write" and told.accepted and accepted.setdefault(told.id, told.body) != told.body:
            yield f"request {told.id} was accepted with two contents"


def partial_apply(facts: Facts) -> Iterator[str]:
    stream, mirrors = facts.stream(), facts.booking.mirrors
    for record in facts.delivered:
        if not record.whole:
            yield f"record {record.sha256[:12]} is not one whole envelope"
    for entry in facts.booking.inbox:
        sent = stream[entry.sequence].envelope if entry.sequence in stream else {}
        in_kafka = (sent.get("transaction_hash"), len(sent.get("members", ())))
        if (entry.transaction_hash, entry.member_count) != in_kafka:
            yield f"change set {entry.sequence} was applied as something that Kafka does not hold"
    for sequence, record in stream.items():
        for key, member in members_of(record.envelope).items():
            mirrored = key in mirrors and mirrors[key].version >= member["event_version"]
            if mirrored != (sequence <= facts.booking.applied_sequence):
                yield f"{key} of change set {sequence} was not applied with the rest"


def unexplained_drift(facts: Facts) -> Iterator[str]:
    latest: dict[str, Document] = {}
    for _, envelope, _ in facts.history():
        latest |= members_of(envelope)
    live = {key: member["state"] for key, member in latest.items() if member["state"] is not None}
    booking = facts.booking
    yield from _differences("Timetabler's", live, facts.timetabler.states)
    yield from _differences(
        "the mirror of",
        {key: (member["event_version"], member["state"]) for key, member in latest.items()},
        {key: (mirror.version, mirror.state) for key, mirror in booking.mirrors.items()},
    )
    yield from _differences(
        "the resource",
        {key: DEFAULTS["location"] | state for key, state in live.items() if key.split(":")[0] in HELD_IN},
        {key: row for key, row in booking.resources.items() if not key.startswith("local:")},
    )
    teaching = [
        key for key in live if key.startswith("activity:") and not key.startswith("activity:booking:")
    ]
    digests = {key: allocation_digest(live[key]) for key in teaching}
    yield from _differences("the occupancy of", digests, booking.allocation_digests)


def mirror_only_violation(facts: Facts) -> Iterator[str]:
    for row in [*_promised_bookings(facts), *facts.booking.booked]:
        if not row.resource.startswith("local:"):
            yield f"{row.owner} took {row.resource}"
    for side, store in _sides(facts):
        if store.mode != "mirror_only":
            yield f"{side} is {store.mode}"


def sequence_gap(facts: Facts) -> Iterator[str]:
    stream, source = facts.stream(), facts.timetabler
    for place, sequences, last in (
        ("the outbox", [row.sequence for row in source.change_sets], source.source_sequence),
        ("Kafka", list(stream), max(len(stream), source.published_sequence)),
        ("the inbox", [row.sequence for row in facts.booking.inbox], facts.booking.applied_sequence),
    ):
        if sequences != list(range(1, last + 1)):
            yield f"{place} does not hold 1 to {last} in order"
    stored = {row.sequence: row.sha256 for row in source.change_sets}
    for record in facts.delivered:
        if record.sequence and stored.get(record.sequence) != record.sha256:
            yield f"Kafka holds a change set {record.sequence} that is not the outbox's"
    versions: Counter[str] = Counter()
    for sequence, record in stream.items():
        for key, member in members_of(record.envelope).items():
            if member["event_version"] != versions[key] + 1:
                yield f"{key} does not take its next version in change set {sequence}"
            versions[key] = member["event_version"]


def unresolved_quarantine(facts: Facts) -> Iterator[str]:
    return _held(facts, "quarantined")


def unresolved_dead_letter(facts: Facts) -> Iterator[str]:
    for row in facts.timetabler.change_sets:
        if row.status == "dead_letter":
            yield f"change set {row.sequence} is a dead letter"


def final_backlog(facts: Facts) -> Iterator[str]:
    source = facts.timetabler
    positions = (source.source_sequence, source.published_sequence, facts.booking.applied_sequence)
    if len(set(positions)) > 1:
        yield "{} captured, {} published, {} applied".format(*positions)
    yield from _held(facts, "parked")
    answered = {receipt.request_id for receipt in source.receipts}
    for told in facts.told:
        if told.kind == "engine" and told.accepted and told.id not in answered:
            yield f"engine request {told.id} has no answer"


def reverse_delivery(facts: Facts) -> Iterator[str]:
    for side, store in _sides(facts):
        if store.reverse_delivery:
            yield f"{side} has, or has had, reverse delivery on"
        if store.sent_back:
            yield f"{side} holds {store.sent_back} change sets bound for Timetabler"
    for sequence, record in facts.stream().items():
        if record.envelope["origin"] == "booking":
            yield f"change set {sequence} came from a booking"


def broken_promise(facts: Facts) -> Iterator[str]:
    """Whatever was acknowledged happened once and as asked, and nothing else happened."""
    writes = [told for told in facts.told if told.kind in ("write", "engine") and not told.refused]
    asked = {told.id: told for told in writes}
    timetable = Timetable(facts.timezone)
    for told in writes:
        if (told.reply.get("outcome"), told.reply.get("source_sequence")) == ("applied", None):
            timetable.apply(told.changes)  # Capture was off, before the stream began.
    found: dict[str, int] = {}
    for sequence, envelope, states in facts.history():
        request_id = envelope.get("request_id")
        if envelope["origin"] in OPERATOR_ORIGINS:
            if states != {key: timetable.states.get(key) for key in states}:
                yield f"change set {sequence} alters what it should only repeat"
        elif request_id not in asked:
            yield f"no accepted request explains change set {sequence}"
        elif found.setdefault(request_id, sequence) != sequence:
            yield f"request {request_id} was applied twice"
        elif states != timetable.apply(asked[request_id].changes):
            yield f"change set {sequence} is not what request {request_id} asked for"
    for told in writes:
        if told.kind == "engine" and told.accepted and told.id not in found:
            yield f"engine request {told.id} is not in Kafka"
        if told.kind == "write" and told.accepted and told.reply["source_sequence"] != found.get(told.id):
            yield f"request {told.id} is not in Kafka where its client was told"
    if timetable.states != facts.timetabler.states:
        yield "Timetabler does not hold what its clients wrote"
    stored = [BookedRow(r.resource, r.start, r.end, r.owner.split("/")[0]) for r in facts.booking.booked]
    if sorted(stored) != sorted(_promised_bookings(facts)):
        yield "Resource Booking does not hold what its clients booked"


INVARIANTS: tuple[Invariant, ...] = (
    accepted_conflict,
    partial_apply,
    unexplained_drift,
    mirror_only_violation,
    sequence_gap,
    unresolved_quarantine,
    unresolved_dead_letter,
    final_backlog,
    reverse_delivery,
    broken_promise,
)


def check(facts: Facts, invariants: Sequence[Invariant] = INVARIANTS) -> dict[str, list[str]]:
    """Return the first few violations of each invariant, by its name."""
    return {each.__name__: list(islice(each(facts), MAX_VIOLATIONS)) for each in invariants}


def _promised_bookings(facts: Facts) -> list[BookedRow]:
    zone, rows = ZoneInfo(facts.timezone), list[BookedRow]()
    latest = {told.id: told.body for told in facts.told if told.kind == "booking" and told.accepted}
    for id, body in latest.items():
        start, end = (int(instant(body[edge], zone).timestamp()) for edge in ("start", "end"))
        rows += [BookedRow(resource, start, end, f"booking:{id}") for resource in body["resources"]]
    return rows


def _differences(what: str, expected: Mapping[str, object], found: Mapping[str, object]) -> Iterator[str]:
    for key in sorted(expected.keys() | found.keys()):
        if expected.get(key) != found.get(key):
            yield f"{what} {key} differs from Kafka's"


def _sides(facts: Facts) -> list[tuple[str, Store]]:
    return [("Timetabler", facts.timetabler), ("Resource Booking", facts.booking)]


def _held(facts: Facts, state: str) -> Iterator[str]:
    for side, store in _sides(facts):
        for row in store.held:
            if row.state == state:
                yield f"{side} has record {row.id} {state}"
