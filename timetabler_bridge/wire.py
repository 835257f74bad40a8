"""The envelope that carries one change set, on Kafka and in snapshots, and its hash."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from timetabler_bridge.states import ID_PATTERN, STATE_TYPES, Id, Instant, Key, State, in_range

SCHEMA_VERSION: Literal[1] = 1
MAX_INTEGER = 2**53 - 1  # The largest that RFC 8785 writes exactly.

Ordinal = Annotated[int, Meta(ge=1, le=MAX_INTEGER)]
OwnerName = Annotated[str, Meta(min_length=1, max_length=240, pattern=ID_PATTERN)]

# Sorted keys give the RFC 8785 form as long as keys are ASCII and no value is a float.
_encoder = msgspec.json.Encoder(order="sorted")


def canonical_json(value: object) -> bytes:
    return _encoder.encode(value)


def digest(value: object) -> str:
    """Return the hex SHA-256 of a value's canonical form."""
    return hashlib.sha256(canonical_json(value)).hexdigest()


def event_type_of(aggregate_type: str, state: object) -> str:
    return f"{aggregate_type}.{'deleted' if state is None else 'snapshot'}"


class Member(Struct, omit_defaults=True):
    """The final state of one aggregate. A `null` state is a tombstone."""

    aggregate_type: Id
    aggregate_id: Id
    event_type: Id
    event_version: Ordinal
    state: dict[str, Any] | None
    previous_state: dict[str, Any] | None = None
    origin: Id | None = None
    operation_key: Id | None = None
    fencing_token: Ordinal | None = None
    booking_version: Ordinal | None = None
    displaced_by: Annotated[OwnerName, Meta(description="What took a deleted booking's place.")] | None = None

    @property
    def key(self) -> Key:
        return Key(self.aggregate_type, self.aggregate_id)


class Envelope(Struct, kw_only=True):
    """One complete change set. Live, `event_id` equals `source_transaction_id`; in a snapshot it differs."""

    schema_version: Literal[1]
    event_id: Id
    source_transaction_id: Id
    source_scope: Id
    source_sequence: Ordinal
    origin: Id
    request_id: Id | None = None
    correlation_id: Id
    causation_id: Id | None = None
    reservation_id: Id | None = None
    captured_at: Instant
    transaction_count: Ordinal
    complete: bool
    members: list[Member]
    transaction_hash: str = ""


class BadEnvelope(Exception):
    """A record that must not be applied. It holds a stable code, and nothing of the record."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


def seal(envelope: Envelope) -> Envelope:
    """Return the envelope with its `transaction_hash` set."""
    return msgspec.structs.replace(envelope, transaction_hash=_hash_of(msgspec.structs.asdict(envelope)))


def open_envelope(
    payload: bytes,
    *,
    scope_key: str,
    live: bool = True,
    state_types: Mapping[str, type[Struct]] = STATE_TYPES,
) -> Envelope:
    """Decode an envelope, and check all that can be checked without knowing the ones before it."""
    try:
        document = msgspec.json.decode(payload, type=dict[str, Any])
        if document.get("schema_version", SCHEMA_VERSION) != SCHEMA_VERSION:
            raise BadEnvelope("unknown_schema_version")
        envelope = msgspec.convert(document, Envelope)
        if envelope.transaction_hash != _hash_of(document):
            raise BadEnvelope("hash_mismatch")
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise BadEnvelope("malformed") from None
    if not in_range(envelope.captured_at):
        raise BadEnvelope("malformed")
    if envelope.source_scope != scope_key:
        raise BadEnvelope("wrong_scope")
    if live and envelope.event_id != envelope.source_transaction_id:
        raise BadEnvelope("not_live")
    keys = {member.key for member in envelope.members}
    if not envelope.complete or not envelope.transaction_count == len(envelope.members) == len(keys):
        raise BadEnvelope("incomplete")
    if not all(_is_valid(member, state_types) for member in envelope.members):
        raise BadEnvelope("invalid_member")
    return envelope


def state_of(member: Member) -> State | None:
    """Return the typed state of a timetable member."""
    return None if member.state is None else msgspec.convert(member.state, STATE_TYPES[member.aggregate_type])


def _hash_of(document: dict[str, Any]) -> str:
    return digest({name: value for name, value in document.items() if name != "transaction_hash"})


def _is_valid(member: Member, state_types: Mapping[str, type[Struct]]) -> bool:
    try:
        state_type = state_types[member.aggregate_type]
        if member.state is not None:
            msgspec.convert(member.state, state_type)
    except (KeyError, msgspec.ValidationError):
        return False
    return member.event_type == event_type_of(member.aggregate_type, member.state)
