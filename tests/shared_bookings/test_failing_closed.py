"""Every way of writing the timetable reserves first, and writes nothing if it cannot."""

from datetime import date

import pytest

from apps.adapter.hold_recovery import LOOKUP_SECONDS
from apps.adapter.port import LocalAuthority
from apps.core.errors import BridgeError, Unavailable
from apps.core.imports.drafts import Draft
from apps.core.models import Side
from apps.timetable.engine.responses import receive_responses, response_runner
from apps.timetable.imports.loader import load_draft
from apps.timetable.models import Activity
from tests.engine.support import receipts, response, states, switch
from tests.shared_bookings.tools import assert_sound, claims, hour, outcomes, pause, silent, sweep
from tests.support import OPERATOR, activity, booking, change_sets, deleted, refusal, term, write

pytestmark = pytest.mark.usefixtures("enforcing")


def load(scope, room):
    state = activity("A", room)["state"]
    draft = Draft(date(2027, 1, 11), 12)
    draft.add("row 1", "A", state)
    load_draft(scope=scope, source="file", draft=draft, by=OPERATOR)


def test_the_api_fails_closed_and_its_request_can_be_repeated(api, scope):
    with silent(LocalAuthority, "reserve"):
        refused = api.change(activity("A", "R"), request_id="r")
    assert refusal(refused)[:2] == (503, "authority_unavailable")
    assert (Activity.objects.count(), change_sets(scope).count()) == (0, 1)

    first, again = (api.change(activity("A", "R"), request_id="r").json() for _ in range(2))
    assert (first, outcomes(scope)) == (again, ["confirmed"])
    assert api.change(activity("A", "R")).json()["outcome"] == "no_op"
    pause(scope, Side.BOOKING)
    assert refusal(api.change(deleted("activity", "A")))[:2] == (503, "paused")
    assert_sound(scope)


def test_a_hold_whose_grant_was_lost_is_freed_with_no_wait_for_its_lease(api, scope, monkeypatch):
    def reserve(*arguments, real=LocalAuthority.reserve, **keywords):
        real(*arguments, **keywords)
        raise Unavailable()

    monkeypatch.setattr(LocalAuthority, "reserve", reserve)
    assert api.change(activity("A", "R")).status_code == 503
    assert outcomes(scope) == ["held"]

    sweep(scope, after_seconds=LOOKUP_SECONDS)

    assert (outcomes(scope), claims(scope)) == (["authority_unavailable"], [])


def test_an_import_fails_closed_and_is_refused_a_booked_room(booked, scope):
    with silent(LocalAuthority, "reserve"), pytest.raises(BridgeError) as unavailable:
        load(scope, "S")
    with pytest.raises(BridgeError) as taken:
        load(scope, "R")
    assert (unavailable.value.code, taken.value.code) == ("authority_unavailable", "resource_conflict")
    assert Activity.objects.count() == 1

    load(scope, "S")

    assert Activity.objects.count() == 2
    assert_sound(scope)


def test_engine_responses_wait_for_the_authority_and_a_clash_is_rejected(booked, scope):
    switch(scope, on=True)
    with silent(LocalAuthority, "reserve"):
        receive_responses([response(scope, id, activity(id, id)) for id in "RS"])
    assert (states(scope), Activity.objects.count()) == (["parked", "parked"], 1)

    while response_runner.drain(scope):
        pass

    assert receipts(scope)[1:] == [("R", "rejected", "resource_conflict"), ("S", "applied", "")]
    assert_sound(scope)


def test_a_term_edit_reserves_every_activity_that_it_moves(api, scope):
    pattern = {"weeks": [1], "days": ["mon"], "start": "09:00", "minutes": 60}
    write(scope, term(), *(activity(room, room, term="spring", pattern=pattern) for room in "RS"))
    api.put("bookings/b", booking("location:S", at=hour(9)))

    assert refusal(api.change(term(first_day="2027-02-01")))[1] == "resource_conflict"
    assert api.change(term(first_day="2027-02-08"), deleted("location", "R")).status_code == 200
    assert [claim[:2] for claim in claims(scope) if claim[3] == "confirmed"] == [("activity:S", "S")]
