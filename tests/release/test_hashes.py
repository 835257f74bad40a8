"""Today's code gives the bytes and hashes that the release gave.

A stored hash is compared with a fresh one to tell whether a row was captured, whether a request is a repeat
and whether a write is what was reserved. So a new field must be left out of the JSON until it is set.
"""

from typing import get_args

import msgspec
import pytest

from apps.booking.bookings import OccurrenceBody
from tests.release.recording import HASHES
from timetabler_bridge.changes import ChangeRequest
from timetabler_bridge.claims import ClaimRequest, wishes_digest
from timetabler_bridge.evidence.seal import digest_of, open_report, seal_report
from timetabler_bridge.reservations import COMMAND_TYPE, BookingCommand
from timetabler_bridge.states import STATE_TYPES, State, as_json
from timetabler_bridge.wire import Envelope, canonical_json, digest, open_envelope, seal

TYPES = STATE_TYPES | {COMMAND_TYPE: BookingCommand}


def assert_as_released(value, example):
    assert canonical_json(value).decode() == example["bytes"]
    assert digest(value) == example["hash"]


def test_every_state_type_has_golden_examples():
    assert set(get_args(State)) == set(STATE_TYPES.values())
    assert {f"{kind} {size}" for kind in TYPES for size in ("minimal", "full")} <= HASHES["states"].keys()


@pytest.mark.parametrize("name", HASHES["states"])
def test_a_state_has_its_released_bytes_and_hash(name):
    example = HASHES["states"][name]
    state = msgspec.convert(example["given"], TYPES[name.split()[0]] | None)

    assert_as_released(state, example)
    assert_as_released(as_json(state), example)


@pytest.mark.parametrize("name", HASHES["envelopes"])
def test_an_envelope_is_sealed_to_its_released_bytes_and_hash(name):
    example = HASHES["envelopes"][name]
    sealed = seal(msgspec.convert(example["given"], Envelope))

    assert canonical_json(sealed).decode() == example["bytes"]
    assert sealed.transaction_hash == example["hash"]


@pytest.mark.parametrize("name", HASHES["envelopes"])
def test_a_released_envelope_opens_whole(name):
    payload = HASHES["envelopes"][name]["bytes"].encode()
    envelope = open_envelope(payload, scope_key="campus", live="snapshot" not in name, state_types=TYPES)

    assert canonical_json(envelope) == payload
    for member in envelope.members:
        assert as_json(msgspec.convert(member.state, TYPES[member.aggregate_type] | None)) == member.state


@pytest.mark.parametrize(
    ("section", "shape"), [("requests", ChangeRequest), ("date changes", OccurrenceBody)]
)
def test_a_request_has_its_released_hash(section, shape):
    for example in HASHES[section].values():
        assert_as_released(msgspec.convert(example["given"], shape), example)


@pytest.mark.parametrize("name", HASHES["reservations"])
def test_a_reservation_has_its_released_hash(name):
    example = HASHES["reservations"][name]

    assert wishes_digest(msgspec.convert(example["given"], dict[str, ClaimRequest])) == example["hash"]


def test_a_released_report_opens_and_is_sealed_to_the_same_bytes():
    example = HASHES["reports"]["signed"]
    report = open_report(example["bytes"].encode(), key=example["key"])

    assert digest_of(report) == example["hash"]
    assert seal_report(report, key=example["key"]).decode() == example["bytes"]
