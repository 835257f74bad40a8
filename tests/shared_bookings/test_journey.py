"""A booking of Timetabler's room, from the request to its echo and on through its life."""

import pytest

from apps.ledger.models import Claim
from apps.timetable.models import Activity
from tests.enforcing import commands, enforce, pump
from tests.support import activity, booking, deleted, location, manage, refusal, write

TEN = ("2027-02-01T10:00", "2027-02-01T11:00")
FIRST = "booking:b/2027-02-01"


@pytest.fixture(autouse=True)
def _enforcing(scope):
    write(scope, location("R"), location("S"))
    enforce(scope)


def shown(api):
    return [(row["owner"], row["start"][5:16], row["status"]) for row in api.occupancy()]


def test_a_booking_is_pending_until_its_echo_and_is_never_shown_twice(api, scope):
    reply = api.put("bookings/b", booking("location:R"))
    assert (reply.status_code, reply.json()["status"]) == (202, "pending")
    assert shown(api) == [(FIRST, "02-01T09:00", "pending")]
    assert api.get("workflows/b").json()["stage"] == "awaiting_publication"

    pump(scope)

    assert shown(api) == [(FIRST, "02-01T09:00", "confirmed")]
    assert Activity.objects.get(scope=scope).locations == ["R"]
    id = reply.json()["last_request"]["workflow_id"]
    assert api.get(f"workflows/{id}").json()["outcome"] == "applied"
    assert api.get(f"reservations/{id}").json()["state"] == "confirmed"
    assert api.get(f"timetable/receipts/{id}").json()["outcome"] == "applied"
    assert manage("reconcile", "--scope", scope.key) == {
        "watermark": 2,
        "missing": 0,
        "stale": 0,
        "orphaned": 0,
    }


def test_each_side_is_refused_what_the_other_holds(api, scope):
    assert api.change(activity("A", "R")).status_code == 200
    refused = api.put("bookings/b", booking("location:R"))
    assert refusal(refused)[:2] == (409, "resource_conflict")
    assert [row["owner"] for row in refused.json()["conflicts"]] == ["activity:A"]

    assert api.put("bookings/b", booking("location:R", at=TEN)).status_code == 202
    refused = api.change(activity("A", "R", at=TEN))
    assert [(row["owner"], row["status"]) for row in refused.json()["conflicts"]] == [(FIRST, "pending")]


def test_a_cancelled_date_stays_cancelled_when_its_series_changes(api, scope):
    weekly = {"rrule": "FREQ=WEEKLY;COUNT=3"}
    api.put("bookings/b", booking("location:R", **weekly))
    api.delete("bookings/b/occurrences/2027-02-08", version=2)
    pump(scope)
    assert api.change(activity("A", "R", at=("2027-02-08T09:00", "2027-02-08T12:00"))).status_code == 200

    assert api.put("bookings/b", booking("location:R", at=TEN, version=3, **weekly)).status_code == 202
    pump(scope)

    statuses = [each["status"] for each in api.get("bookings/b").json()["occurrences"]]
    assert statuses == ["confirmed", "cancelled", "confirmed"]
    assert api.put("bookings/b/occurrences/2027-02-08", {"version": 4}).status_code == 409
    api.delete("bookings/b", version=4)
    pump(scope)
    assert api.get("bookings/b").json()["status"] == "cancelled"
    assert list(Claim.objects.filter(scope=scope).values_list("owner", flat=True)) == ["activity:A"]


def test_an_edit_in_timetabler_updates_the_booking_and_rejects_a_blind_change(api, scope):
    api.put("bookings/b", booking("location:R"))
    pump(scope)
    assert api.change(activity(FIRST, "S", at=TEN)).status_code == 200
    api.put("bookings/b", booking("location:R", version=2, title="Unaware"))
    pump(scope)

    after = api.get("bookings/b").json()
    assert (after["version"], after["status"], after["resources"]) == (3, "confirmed", ["location:S"])
    assert api.get("workflows/b").json()["reason"] == "edited_in_timetabler"
    assert commands(scope).count() == 2

    api.change(deleted("activity", FIRST))
    pump(scope)
    assert api.get("bookings/b").json()["status"] == "cancelled"
    api.put("bookings/b", booking("location:R", version=5))
    pump(scope)
    assert shown(api) == [(FIRST, "02-01T09:00", "confirmed")]
