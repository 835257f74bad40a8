"""Series and single dates, created, changed, cancelled and brought back, on both kinds of resource."""

import pytest

from apps.adapter.inbox import receive_records
from apps.adapter.models import InboxEntry
from apps.booking.models import Opening
from apps.core.flags import set_flags
from apps.core.models import AuditEntry, Side
from apps.ledger.models import Claim
from tests.enforcing import commands, pump, send
from tests.shared_bookings.tools import FIRST, WEEKLY, assert_sound, go_mirror_only, hour, pause, shown
from tests.support import (
    OPERATOR,
    activity,
    booking,
    change_sets,
    deleted,
    deliver,
    record,
    refusal,
    stored_rows,
    write,
)

pytestmark = pytest.mark.usefixtures("enforcing")
SECOND = "bookings/b/occurrences/2027-02-08"


@pytest.fixture(params=["local:hall", "location:R"])
def room(request, api):
    api.put("resources/hall", {"name": "Hall"})
    return request.param


@pytest.fixture
def held(api, scope, room):
    """Carry an accepted request through, and give the day and hour of all that is then held."""

    def settle(reply):
        assert reply.status_code == (200 if room.startswith("local:") else 202), reply.content
        pump(scope)
        rows = api.occupancy()
        assert {row["status"] for row in rows} <= {"confirmed"}
        starts = [row["start"] for row in rows]
        claimed = sorted(f"{claim.during.lower:%FT%TZ}" for claim in Claim.objects.all())
        dates = api.get("bookings/b").json()["occurrences"]
        assert starts == claimed == [each["start"] for each in dates if each["status"] == "confirmed"]
        return [(int(start[8:10]), int(start[11:13])) for start in starts]

    return settle


def test_a_series_and_its_dates_are_created_changed_cancelled_and_brought_back(api, room, held):
    def series(version, start, rrule=WEEKLY):
        return api.put("bookings/b", booking(room, at=hour(start), version=version, rrule=rrule))

    start, end = hour(14, day=9)
    assert held(series(1, 9)) == [(1, 9), (8, 9), (15, 9)]
    assert held(api.put(SECOND, {"version": 2, "start": start, "end": end})) == [(1, 9), (9, 14), (15, 9)]
    assert held(api.delete(SECOND, version=3)) == [(1, 9), (15, 9)]
    assert held(series(4, 10)) == [(1, 10), (15, 10)]
    assert held(api.put(SECOND, {"version": 5})) == [(1, 10), (8, 10), (15, 10)]
    assert held(series(6, 10, "FREQ=WEEKLY;COUNT=2")) == [(1, 10), (8, 10)]
    assert held(api.delete("bookings/b", version=7)) == []
    assert api.get("bookings/b").json()["status"] == "cancelled"
    assert held(series(8, 11)) == [(1, 11), (8, 11), (15, 11)]


def test_a_single_booking_shows_its_one_date_however_that_was_changed(api, room, held):
    held(api.put("bookings/b", booking(room)))
    start, end = hour(12)
    held(api.put("bookings/b/occurrences/2027-02-01", {"version": 2, "start": start, "end": end}))

    assert api.get("bookings/b").json()["start"] == "2027-02-01T12:00:00Z"


def test_dates_that_fell_out_of_a_definition_were_not_cancelled_one_by_one(api, room, held):
    held(api.put("bookings/b", booking(room, rrule=WEEKLY)))
    held(api.delete(SECOND, version=2))
    assert held(api.put("bookings/b", booking(room, at=hour(9, day=8), version=3))) == [(8, 9)]

    assert held(api.put("bookings/b", booking(room, rrule=WEEKLY, version=4))) == [(1, 9), (8, 9), (15, 9)]


def test_a_series_keeps_its_wall_clock_time_across_a_clock_change(api, room, held):
    at = ("2027-03-22T09:00", "2027-03-22T10:00")
    assert held(api.put("bookings/b", booking(room, at=at, rrule="FREQ=WEEKLY;COUNT=2"))) == [
        (22, 9),
        (29, 8),
    ]


def test_a_refused_request_changes_nothing(api, room, held):
    held(api.put("bookings/b", booking(room, rrule=WEEKLY)))
    other = "location:R" if room == "local:hall" else "local:hall"
    before = stored_rows()
    for reply, expected in [
        (api.put("bookings/c", booking(room, at=hour(9, day=15), rrule=WEEKLY)), "resource_conflict"),
        (api.put("bookings/c", booking(room, other)), "mixed_resources"),
        (api.put("bookings/b", booking(other, version=2)), "mixed_resources"),
        (api.put(SECOND, {"version": 2, "resources": [other]}), "mixed_resources"),
        (api.put(SECOND, {"version": 2, "start": hour(9)[0], "end": hour(9)[1]}), "resource_conflict"),
        (api.put(SECOND, {"version": 2, "start": hour(9)[0]}), "invalid"),
        (api.put(SECOND, {"version": 3}), "stale_version"),
        (api.delete("bookings/b/occurrences/2027-02-09", version=2), "not_found"),
        (api.delete("bookings/b/occurrences/monday", version=2), "invalid"),
        (api.delete("bookings/c/occurrences/2027-02-08", version=1), "not_found"),
    ]:
        assert refusal(reply)[1] == expected
    assert stored_rows() == before


def test_a_repeated_request_makes_no_second_command(api, scope):
    first, again = (api.put("bookings/b", booking("location:R", rrule=WEEKLY)) for _ in range(2))

    assert (again.status_code, again.json(), commands(scope).count()) == (202, first.json(), 1)


def test_shared_resources_close_with_the_mode_and_our_own_never_do(api, scope):
    def codes(id):
        assert api.put(f"bookings/own{id}", booking("local:hall", at=hour(id))).status_code == 200
        return refusal(api.put("bookings/b", booking("location:R")))[:2]

    api.put("resources/hall", {"name": "Hall"})
    assert refusal(api.put(f"bookings/{'x' * 181}", booking("location:R")))[:2] == (400, "invalid")
    Opening.objects.update(pattern="staff:*")
    assert codes(1) == (409, "mirror_only")
    Opening.objects.update(pattern="location:*")
    set_flags(scope=scope, side=Side.BOOKING, by=OPERATOR, reverse_delivery=False)
    assert codes(2) == (503, "paused")
    pause(scope, Side.BOOKING)
    assert codes(3) == (503, "paused")
    go_mirror_only(scope, Side.BOOKING)
    assert codes(4) == (409, "mirror_only")
    assert not commands(scope).exists()


def test_a_rejected_change_leaves_the_booking_as_it_was_and_says_why(booked, api, scope):
    api.put("bookings/b", booking("location:S", at=hour(10), version=2))
    write(scope, deleted("location", "S"))
    pump(scope)

    after = api.get("bookings/b").json()
    assert (after["version"], after["status"], after["resources"]) == (2, "confirmed", ["location:R"])
    assert (after["last_request"]["outcome"], after["last_request"]["reason"]) == ("rejected", "invalid")
    assert shown(api) == [(FIRST, 9, "confirmed")]
    assert_sound(scope)


def test_a_lost_request_does_not_hide_the_newer_one_that_was_applied(booked, api, scope):
    api.put("bookings/b", booking("location:R", at=hour(10), version=2))
    api.put("bookings/b", booking("location:R", at=hour(11), version=3))
    send(scope, commands(scope).last())
    deliver(scope)

    assert shown(api) == [(FIRST, 11, "confirmed")]
    [date] = api.get("bookings/b").json()["occurrences"]
    assert (date["status"], date["start"]) == ("confirmed", "2027-02-01T11:00:00Z")


def test_an_edit_shows_though_it_beat_a_move_to_another_day(booked, api, scope):
    api.put("bookings/b", booking("location:R", at=hour(9, day=2), version=2))
    write(scope, activity(FIRST, "S", at=hour(12)))
    deliver(scope)
    pump(scope)

    after = api.get("bookings/b").json()
    assert (after["start"], after["resources"]) == ("2027-02-01T12:00:00Z", ["location:S"])


@pytest.mark.parametrize("was_delivered", [True, False])
def test_an_old_cancellation_cannot_undo_a_reactivation(booked, api, scope, was_delivered):
    api.delete("bookings/b", version=2)
    cancel = commands(scope).last()
    if was_delivered:
        pump(scope)
    api.put("bookings/b", booking("location:R", at=hour(10), version=3))
    send(scope, commands(scope).last(), cancel)
    deliver(scope)

    assert (api.get("bookings/b").json()["status"], shown(api)) == ("confirmed", [(FIRST, 10, "confirmed")])
    assert refusal(api.delete("bookings/b", version=2))[1] == "stale_version"
    assert_sound(scope)


def test_a_redelivered_echo_or_command_changes_nothing(booked, scope):
    def rows():
        return [row for row in stored_rows() if row[0] != InboxEntry._meta.db_table]

    before = rows()
    for _ in range(2):
        receive_records([record(scope.key, change_sets(scope).last().payload)])
        send(scope, commands(scope).get())

    assert rows() == before
    assert InboxEntry.objects.get(sequence=2).repeats == 2


def test_an_edit_of_one_date_uses_one_version_and_sends_nothing_back(api, scope):
    api.put("bookings/b", booking("location:R", rrule=WEEKLY))
    pump(scope)
    write(scope, activity(FIRST, "S", at=hour(12)), deleted("activity", "booking:b/2027-02-08"))
    pump(scope)

    after = api.get("bookings/b").json()
    assert (after["version"], after["last_request"]["action"]) == (2, "timetabler_edit")
    assert [each["status"] for each in after["occurrences"]] == ["confirmed", "cancelled", "confirmed"]
    assert (commands(scope).count(), AuditEntry.objects.filter(action="booking.edit").count()) == (1, 1)
    assert refusal(api.change(activity("booking:new/2027-02-01", "S")))[1] == "invalid"
    assert_sound(scope)
