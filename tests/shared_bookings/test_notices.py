"""What an organiser is to be told when Timetabler changes their booking, and the rooms they are offered."""

import html
import re
from datetime import UTC, datetime

import pytest

from apps.adapter.inbox import receive_records
from apps.booking.models import Allocation, Booking, Mirror, Occurrence, Organiser
from apps.booking.notices.models import Notice
from apps.core.admin.display import page_of
from apps.core.models import AuditEntry
from apps.reconciliation.reconciler import reconcile, seed_mirror
from apps.timetable.catalogue.merges import merge_entities
from apps.timetable.write.reemission import reemit_activities
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.enforcing import pump, send
from tests.shared_bookings.tools import FIRST, WEEKLY, assert_sound, hour
from tests.support import (
    OPERATOR,
    activity,
    booking,
    change_sets,
    deleted,
    deliver,
    displace,
    location,
    record,
    staff,
    stored_rows,
    write,
)

NINE = "Mon 1 Feb 2027, 09:00 to 10:00"


@pytest.fixture
def office(scope):
    actions = ("view_notice", "tell_notice", "view_resource", "view_booking", "edit_date_booking")
    return signed_in(make_user(*(f"booking.{each}" for each in actions), scopes=[scope]))


def notices():
    return [(each.kind, [date.day.day for date in each.changes]) for each in Notice.objects.order_by("pk")]


def reasons():
    return list(Occurrence.objects.values_list("status", "reason"))


def offers(client):
    page = client.get(page_of(Notice.objects.latest("pk")))
    found = re.findall(r'<a href="([^"]+)" class="text-link">Book ([^<]+)</a>', page.text)
    return {name: html.unescape(address) for address, name in found}


def words(client):
    return words_of(client.get(page_of(Notice.objects.latest("pk"))))


def test_one_notice_lists_every_date_however_often_the_change_is_applied(enforcing, api, scope):
    api.put("bookings/b", booking("location:R", rrule=WEEKLY))
    pump(scope)
    displace(scope, activity("A", "R"), activity("B", "R", at=hour(9, day=15)))
    deliver(scope)
    receive_records([record(scope.key, change_sets(scope).last().payload)])
    Mirror.objects.filter(aggregate_id=FIRST).delete()
    Allocation.objects.all().delete()
    reconcile(scope=scope, repair=True, by=OPERATOR)
    reemit_activities(scope=scope, versions={FIRST: 2}, restore=False, by=OPERATOR)
    deliver(scope)
    assert notices() == [("displaced", [1, 15])]
    assert [date.taker for date in Notice.objects.get().changes] == ["Class A", "Class B"]
    assert_sound(scope)


@pytest.mark.parametrize("echo_is_seen", [True, False])
@pytest.mark.parametrize("is_reemitted", [True, False])
def test_a_snapshot_still_says_what_displaced_it(enforcing, api, scope, echo_is_seen, is_reemitted):
    api.put("bookings/b", booking("location:R", rrule=WEEKLY))
    (pump if echo_is_seen else send)(scope)
    displace(scope, activity("A", "R"))
    if is_reemitted:
        reemit_activities(scope=scope, versions={FIRST: 2}, restore=False, by=OPERATOR)
    seed_mirror(scope=scope, by=OPERATOR)
    assert notices() == [("displaced", [1])]
    assert api.put("bookings/b", booking("location:S", rrule=WEEKLY, version=3)).status_code == 202
    pump(scope)
    assert reasons() == [("cancelled", "displaced"), ("confirmed", ""), ("confirmed", "")]
    assert Occurrence.objects.first().taken_by == "activity:A"


@pytest.mark.parametrize(
    ("change", "kinds", "said"),
    [
        (deleted("activity", FIRST), ["cancelled"], "Lost Room R Cancelled It can have Room R again."),
        (activity(FIRST, "S"), ["moved"], f"Changed from Room R to Room S, {NINE}"),
        (activity(FIRST, "R", at=hour(14)), ["moved"], "to Room R, Mon 1 Feb 2027, 14:00 to 15:00"),
        (activity(FIRST), ["room_lost"], f"Lost Room R Booked: no room, {NINE} Book Room S"),
        (deleted("location", "R"), ["room_lost"], f"Lost Room R Booked: no room, {NINE} Book Room S"),
        (activity(FIRST, "R", share_key="fair"), [], ""),
    ],
)
def test_an_edit_in_timetabler_is_told_if_it_changes_where_or_when(
    booked, scope, office, change, kinds, said
):
    write(scope, change)
    deliver(scope)
    assert [kind for kind, _ in notices()] == kinds
    assert not kinds or said in words(office)


def test_a_deleted_date_that_had_been_moved_says_which_time_is_offered(enforcing, api, scope, office):
    api.put("bookings/b", booking("location:R", rrule=WEEKLY))
    pump(scope)
    write(scope, activity(FIRST, "S", at=hour(14)))
    write(scope, deleted("activity", FIRST))
    deliver(scope)
    assert f"14:00 to 15:00 Lost Room S Cancelled For {NINE}: It can have Room R again." in words(office)


def test_nobody_is_told_of_their_own_change_or_of_a_merge(enforcing, api, scope):
    api.put("bookings/b", booking("location:R"))
    api.put("bookings/b", booking("location:R", "location:S", version=2))
    pump(scope)
    merge_entities(scope=scope, kind="location", dropped="R", kept="S", form_id="form", by=OPERATOR)
    deliver(scope)
    assert reasons() == [("confirmed", "")]
    api.delete("bookings/b", version=4)
    pump(scope)
    assert (notices(), reasons()) == ([], [("cancelled", "")])


def test_a_deleted_room_shows_until_the_date_has_another(enforcing, api, scope, calendar_clock):
    api.put("bookings/b", booking("location:R", rrule=WEEKLY))
    pump(scope)
    calendar_clock.time = datetime(2027, 2, 2, tzinfo=UTC)
    write(scope, deleted("location", "R"))
    write(scope, activity("booking:b/2027-02-08", at=hour(9, day=8), name="Renamed"))
    deliver(scope)
    assert notices() == [("room_lost", [8, 15])]  # The first date is over.
    assert reasons() == [("confirmed", "room_lost")] * 3
    api.put("bookings/b/occurrences/2027-02-08", {"version": 4, "resources": ["location:S"]})
    api.delete("bookings/b/occurrences/2027-02-15", version=5)
    pump(scope)
    assert reasons() == [("confirmed", "room_lost"), ("confirmed", ""), ("cancelled", "")]


def test_the_office_is_shown_whom_to_tell_and_the_free_rooms_most_like_the_one_lost(booked, scope, office):
    sizes = {"R": 30, "S": 10, "T": 35, "U": 30}
    write(scope, *(location(id, capacity=size) for id, size in sizes.items()), activity("B", "U"))
    organiser = Organiser.objects.create(scope=scope, name="Chess Society", email="chess@example.org")
    Booking.objects.update(organiser=organiser)
    displace(scope, activity("A", "R", name="Optics"))
    deliver(scope)

    def waiting():
        return {each["title"]: each["count"] for each in office.get("/admin/").context["waiting"]}

    assert waiting() == {"Organisers to tell": 1}
    assert "Chess Society, chess@example.org" in words(office)
    assert "No mail has been sent" in words(office)
    assert f"{NINE} Lost Room R to Optics Cancelled Book Room T (35 seats)" in words(office)
    assert list(offers(office)) == ["Room T", "Room S"]
    assert office.get(offers(office)["Room T"]).context["form"].initial["resources"] == ["location:T"]
    address = f"/admin/booking/notice/{Notice.objects.get().pk}/tell/"
    for _ in range(2):
        assert office.post(address, {"reason": "By telephone"}).status_code == 302
    assert waiting() == {"Organisers to tell": 0}
    assert AuditEntry.objects.filter(action="notice.tell").count() == 1
    assert {table for table, row in stored_rows() if "hess" in row} == {"booking_organiser"}


def test_no_room_is_offered_where_it_would_not_help(enforcing, api, scope, office, calendar_clock):
    write(scope, staff("T"), location("U"))
    deliver(scope)
    api.put("bookings/b", booking("location:R", "staff:T"))
    pump(scope)
    displace(scope, activity("A", "S", staff=["T"]))
    deliver(scope)
    assert "It cannot have Tutor T then" in words(office)
    write(scope, activity("A", "R"))
    deliver(scope)
    assert list(offers(office)) == ["Room S", "Room U"]
    onlooker = signed_in(make_user("booking.view_notice", scopes=[scope]))
    assert "Room U" not in words(onlooker)
    api.put("bookings/b/occurrences/2027-02-01", {"version": 3, "resources": ["location:U"]})
    assert (offers(office), f"Pending: Room U, {NINE}" in words(office)) == ({}, True)
