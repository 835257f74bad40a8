"""The three witnesses: what clients were told, what Kafka holds, and what each side stores."""

import hashlib
import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import rfc8785
from msgspec import Struct

Document = dict[str, Any]
FAILED_CLOSED = ("paused", "authority_unavailable", "busy")  # Each promises that nothing was written.


class Told(Struct):
    """One request and its answer. Status 0 means that no answer came."""

    scope: str
    step: str
    kind: str
    id: str
    body: Document
    status: int
    reply: Document
    microseconds: int
    retry_after_seconds: int = 0
    route: str = ""

    @property
    def accepted(self) -> bool:
        return 200 <= self.status < 300

    @property
    def refused(self) -> bool:
        return 400 <= self.status < 500

    @property
    def unknown(self) -> bool:
        """Whether the answer leaves it open if the request took effect."""
        return not (self.accepted or self.refused or self.reply.get("code") in FAILED_CLOSED)

    @property
    def changes(self) -> list[Document]:
        """What a write asks for, or what the scripted engine will answer."""
        return list(self.body.get("problem", self.body)["changes"])


class Delivered(Struct):
    """One record of the change-set or command topic. A record that is no envelope has sequence 0."""

    sha256: str
    sequence: int = 0
    envelope: Document = {}
    whole: bool = False

    @classmethod
    def read(cls, payload: bytes) -> "Delivered":
        sha256 = hashlib.sha256(payload).hexdigest()
        try:
            envelope = json.loads(payload)
            whole = is_whole(envelope) and envelope["event_id"] == envelope["source_transaction_id"]
            return cls(sha256, int(envelope["source_sequence"]), envelope, whole)
        except (ValueError, KeyError, TypeError, AttributeError):
            return cls(sha256)


class ChangeSetRow(Struct):
    sequence: int
    status: str
    request_id: str
    origin: str
    size: int
    sha256: str


class ReceiptRow(Struct):
    request_id: str
    outcome: str
    source_sequence: int | None
    lock_wait_ms: int


class EngineRequestRow(Struct):
    request_id: str
    delivery_id: str
    correlation_id: str


class InboxRow(Struct):
    sequence: int
    transaction_hash: str
    member_count: int
    captured_at: datetime
    applied_at: datetime
    apply_ms: int
    repeats: int


class HeldRow(Struct):
    id: int
    consumer: str
    state: str


class MirrorRow(Struct):
    version: int
    state: Document | None


class BookedRow(Struct, order=True):
    """An allocation whose owner is no activity. Its times are seconds since 1970."""

    resource: str
    start: int
    end: int
    owner: str


class ClaimRow(BookedRow):
    held: bool


class ReservationRow(Struct):
    """`used_ms` is how long it was held, and `lease_ms` how long it could have been.

    `committed_ms` is how long after it was made its change set was captured, by Timetabler's clock.
    """

    id: str
    token: int
    state: str
    owners: list[str]
    source_sequence: int | None
    used_ms: int | None
    lease_ms: int | None
    committed_ms: int | None = None


class RequestRow(Struct):
    """One version of a booking. `workflow` is its reservation's id, if it went to Timetabler."""

    booking: str
    version: int
    action: str
    outcome: str
    workflow: str | None
    open: bool
    reason: str = ""


class Store(Struct):
    mode: str
    reverse_delivery: bool
    sent_back: int
    held: list[HeldRow]


class TimetablerStore(Store):
    source_sequence: int
    published_sequence: int
    change_sets: list[ChangeSetRow]
    receipts: list[ReceiptRow]
    engine_requests: list[EngineRequestRow]
    states: dict[str, Document]


class BookingStore(Store):
    applied_sequence: int
    inbox: list[InboxRow]
    mirrors: dict[str, MirrorRow]
    resources: dict[str, Document]
    allocation_digests: dict[str, str]
    booked: list[BookedRow]
    acknowledged: list[BookedRow]
    claims: list[ClaimRow]
    reservations: list[ReservationRow]
    requests: list[RequestRow]
    displaced: dict[str, str] = {}  # What took each date that is shown as displaced.
    displacement_notices: list[str] = []  # The owner that each is about.


class Facts(Struct):
    """All that is known of one scope, gathered while nothing was in flight."""

    timezone: str
    told: list[Told]
    delivered: list[Delivered]
    timetabler: TimetablerStore
    booking: BookingStore
    commands: list[Delivered] = []

    def stream(self) -> dict[int, Delivered]:
        """Return the first delivery of each sequence, in the order of the topic."""
        first: dict[int, Delivered] = {}
        for record in self.delivered:
            if record.sequence:
                first.setdefault(record.sequence, record)
        return first

    def history(self) -> Iterator[tuple[int, Document, dict[str, Document | None]]]:
        """Yield each change set in sequence order, with its envelope and its members' states."""
        for sequence, record in sorted(self.stream().items()):
            members = members_of(record.envelope)
            yield sequence, record.envelope, {key: member["state"] for key, member in members.items()}


def members_of(envelope: Document) -> dict[str, Document]:
    return {f"{member['aggregate_type']}:{member['aggregate_id']}": member for member in envelope["members"]}


def is_whole(envelope: Document) -> bool:
    hashed = {name: value for name, value in envelope.items() if name != "transaction_hash"}
    return bool(
        envelope["transaction_hash"] == hashlib.sha256(rfc8785.dumps(hashed)).hexdigest()
        and envelope["complete"] is True
        and envelope["transaction_count"] == len(envelope["members"]) == len(members_of(envelope))
    )
