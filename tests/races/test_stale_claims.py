"""A write is never refused by a claim that stands only because a confirmation or a release was lost."""

import json
import threading
from unittest import mock

import pytest

from apps.adapter.port import LocalAuthority
from apps.core import stale_claims
from apps.core.errors import Unavailable
from apps.core.models import HeldRecord
from apps.timetable.engine.responses import receive_responses
from apps.timetable.port import LocalTimetabler
from apps.timetable.write.holds import AuthorityUnavailable
from tests.enforcing import enforce, pump, send
from tests.shared_bookings.tools import assert_sound, hour, outcomes, silent
from tests.support import activity, booking, deleted, location, record, request_body, write


@pytest.fixture(autouse=True)
def _rooms(scope):
    write(scope, location("R"), location("S"))
    enforce(scope)


def respond(scope, *changes):
    receive_responses([record(scope.key, json.dumps(request_body(*changes)).encode())])
    return HeldRecord.objects.filter(scope=scope, consumer="engine").latest("pk").state


def a_move_is_not_confirmed(scope, api):
    write(scope, activity("A", "R"))
    with silent(LocalAuthority, "confirm"):
        assert respond(scope, activity("A", "S")) == "processed"


def only_the_later_of_two_commits_is_confirmed(scope, api):
    with silent(LocalAuthority, "confirm"):
        write(scope, activity("A", "R"))
    write(scope, activity("A", "S"))


def a_cancellation_is_not_confirmed(scope, api):
    api.put("bookings/old", booking("location:R"))
    pump(scope)
    api.delete("bookings/old", version=2)
    with silent(LocalAuthority, "confirm"):
        send(scope)


def a_rejection_is_not_released(scope, api):
    api.put("bookings/old", booking("location:R", "location:S"))
    write(scope, deleted("location", "S"))
    with silent(LocalAuthority, "release"):
        send(scope)


def a_hold_is_never_heard_of(scope, api):
    real = LocalAuthority.reserve

    def reply_lost(*arguments, **keywords):
        real(*arguments, **keywords)
        raise Unavailable()

    with mock.patch.object(LocalAuthority, "reserve", reply_lost), pytest.raises(AuthorityUnavailable):
        write(scope, activity("A", "R"))
    write(scope, activity("A", "S"))


WRITERS = {
    "engine": lambda scope, api: respond(scope, activity("B", "R")) == "processed",
    "api": lambda scope, api: api.change(activity("B", "R")).status_code == 200,
    "booking": lambda scope, api: api.put("bookings/new", booking("location:R")).status_code == 202,
}
LOSSES = [
    a_move_is_not_confirmed,
    only_the_later_of_two_commits_is_confirmed,
    a_cancellation_is_not_confirmed,
    a_rejection_is_not_released,
    a_hold_is_never_heard_of,
]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_blocking_hold_is_settled_and_the_write_goes_through(scope, api, loss, writer):
    loss(scope, api)
    assert "held" in outcomes(scope)

    assert WRITERS[writer](scope, api)

    pump(scope)
    assert_sound(scope)


def test_a_booking_that_is_still_on_its_way_keeps_its_room(scope, api):
    api.put("bookings/first", booking("location:R"))

    for reply in (api.change(activity("B", "R")), api.put("bookings/second", booking("location:R"))):
        assert (reply.json()["code"], "holds" in reply.json()) == ("resource_conflict", False)
    assert outcomes(scope) == ["held"]


def test_a_claim_that_an_unconfirmed_commit_keeps_still_refuses(scope, api):
    with silent(LocalAuthority, "confirm"):
        write(scope, activity("A", "R", at=hour(9)))

    [row] = api.change(activity("B", "R")).json()["conflicts"]

    assert row["owner"] == "activity:A"


def test_a_response_waits_while_the_ledger_cannot_be_told(scope, api):
    a_move_is_not_confirmed(scope, api)

    with silent(LocalAuthority, "confirm"):
        assert respond(scope, activity("B", "R")) == "parked"


def test_a_booking_is_refused_while_timetabler_cannot_say(scope, api):
    a_move_is_not_confirmed(scope, api)

    with silent(LocalTimetabler, "verdict"):
        assert api.put("bookings/new", booking("location:R")).json()["code"] == "resource_conflict"


def test_a_conflict_is_refused_without_a_lookup_while_too_many_wait_on_timetabler(scope, api, monkeypatch):
    api.put("bookings/old", booking("location:R"))
    monkeypatch.setattr(stale_claims, "LOOKUP_QUEUE_SECONDS", 0)
    with mock.patch.object(LocalTimetabler, "verdict", return_value=None) as lookup:
        assert api.put("bookings/new", booking("location:R")).status_code == 409
        monkeypatch.setattr(stale_claims, "_lookups", threading.Semaphore(0))
        assert api.put("bookings/new", booking("location:R")).status_code == 409
    assert lookup.call_count == 1
