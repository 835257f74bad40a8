"""Examples of all that is hashed and stored, with the bytes and the hash that the release gives each."""

import msgspec
from apps.adapter.bookings import OccurrenceBody
from timetabler_bridge.evidence.sealing import digest_of, seal_report

from tests.gate.reports import passing_report
from timetabler_bridge.changes import ChangeRequest
from timetabler_bridge.claims import Wish, wishes_digest
from timetabler_bridge.evidence import Series
from timetabler_bridge.reservations import COMMAND_TYPE, BookingCommand
from timetabler_bridge.states import STATE_TYPES, as_json
from timetabler_bridge.wire import Envelope, canonical_json, digest, event_type_of, seal

TYPES = STATE_TYPES | {COMMAND_TYPE: BookingCommand}
PERIOD = {"start": "2027-02-01T09:00:00Z", "end": "2027-02-01T10:00:00Z"}
ACTIVITY = {
    "name": 'Études "A" \\ 😀',
    "term": "spring",
    "locations": ["R2", "R1"],
    "staff": ["s1"],
    "share_key": "joint",
    "pattern": {"weeks": [1, 4], "days": ["mon", "thu"], "start": "09:00", "minutes": 60},
    "occurrences": [PERIOD],
}
TERM = {"name": "Spring", "first_day": "2027-01-11", "weeks": 12}
COMMAND = {"reservation_id": "r-1", "fencing_token": 7, "booking_id": "b", "booking_version": 2}
CANCELLED = {"day": "2027-02-08", "seen_token": 0, "state": None}
CHANGED = {"day": "2027-02-01", "seen_token": 5, "state": ACTIVITY}
STATES = {
    "term": {"minimal": TERM, "full": TERM | {"breaks": ["2027-02-22"], "closed": ["2027-03-26"]}},
    "staff": {"minimal": {"name": "Tutor"}, "full": {"name": "Tutor", "archived": True}},
    "location": {
        "minimal": {"name": "Hall"},
        "full": {"name": "Hall", "capacity": 80, "exclusive": False, "archived": True},
    },
    "activity": {"minimal": {"name": "Algebra"}, "full": ACTIVITY},
    COMMAND_TYPE: {
        "minimal": COMMAND | {"occurrences": [CANCELLED]},
        "full": COMMAND | {"occurrences": [CHANGED, CANCELLED]},
    },
}
WISHES = {
    "minimal": {"activity:A": {}},
    "full": {
        "booking:b/2027-02-01": {"resources": ["location:R1"], "periods": [PERIOD]},
        "activity:A": {
            "resources": ["location:Online", "staff:s1"],
            "periods": [PERIOD],
            "share_key": "joint",
            "non_exclusive": ["location:Online"],
        },
    },
}
DATE_CHANGES = {
    "minimal": {"version": 2},
    "full": {"version": 2, "title": "Moved", "resources": ["location:R1"], **PERIOD},
}
MEMBER_OPTIONS = {"origin": "booking", "operation_key": "op-1", "fencing_token": 7, "booking_version": 2}
ENVELOPE_OPTIONS = {"request_id": "q-1", "causation_id": "e-0", "reservation_id": "r-1"}


def hashed(given, shape):
    value = msgspec.convert(given, shape)
    return {"given": given, "bytes": canonical_json(value).decode(), "hash": digest(value)}


def state(kind, size):
    """Give a state as a member carries it. The size `tombstone` has none."""
    return as_json(msgspec.convert(STATES[kind].get(size), TYPES[kind] | None))


def request(size):
    changes = [{"type": kind, "id": "x", "state": STATES[kind].get(size)} for kind in STATE_TYPES]
    return hashed({"request_id": "q-1", "changes": changes}, ChangeRequest)


def envelope(kinds, size, **fields):
    members = [
        {
            "aggregate_type": kind,
            "aggregate_id": "x",
            "event_type": event_type_of(kind, state(kind, size)),
            "event_version": 3,
            "state": state(kind, size),
            **(MEMBER_OPTIONS | {"previous_state": state(kind, "minimal")} if size == "full" else {}),
        }
        for kind in kinds
    ]
    given = {
        "schema_version": 1,
        "event_id": "e-1",
        "source_transaction_id": "e-1",
        "source_scope": "campus",
        "source_sequence": 4,
        "origin": "api",
        "correlation_id": "c-1",
        "captured_at": "2027-01-04T08:30:00.123456Z",
        "transaction_count": len(members),
        "complete": True,
        "members": members,
        **(ENVELOPE_OPTIONS if size == "full" else {}),
        **fields,
    }
    sealed = seal(msgspec.convert(given, Envelope))
    return {"given": given, "bytes": canonical_json(sealed).decode(), "hash": sealed.transaction_hash}


def report():
    whole, key = passing_report(series=[Series("Lag", "change sets", [(0, 0), (5000, 20)])]), "a site's key"
    return {"key": key, "bytes": seal_report(whole, key=key).decode(), "hash": digest_of(whole)}


def hashes():
    for kind, shape in TYPES.items():
        assert set(STATES[kind]["full"]) == set(shape.__struct_fields__)
    sizes = ("minimal", "full", "tombstone")
    return {
        "states": {
            f"{kind} {size}": hashed(STATES[kind].get(size), TYPES[kind] | None)
            for kind in TYPES
            for size in sizes
            if (kind, size) != (COMMAND_TYPE, "tombstone")
        },
        "envelopes": {
            **{f"change-set {size}": envelope(STATE_TYPES, size) for size in sizes},
            "snapshot minimal": envelope(STATE_TYPES, "minimal", event_id="e-2"),
            **{f"command {size}": envelope([COMMAND_TYPE], size, origin="booking") for size in sizes[:2]},
        },
        "requests": {size: request(size) for size in sizes},
        "date changes": {size: hashed(given, OccurrenceBody) for size, given in DATE_CHANGES.items()},
        "reservations": {
            size: {"given": given, "hash": wishes_digest(msgspec.convert(given, dict[str, Wish]))}
            for size, given in WISHES.items()
        },
        "reports": {"signed": report()},
    }
