import re
import uuid
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from django.test import Client
from icalendar import Calendar

from apps.booking.calendars.feeds import UID_NAMESPACE, calendar_of, create_feed
from apps.booking.models import Feed, Mirror, Resource
from tests.enforcing import enforce, pump
from tests.office.campus import closure, hall
from tests.shared_bookings.tools import TOO_LONG, hour, sweep
from tests.support import OPERATOR, activity, booking, deleted, deliver, location, staff, stored_rows, write

pytestmark = pytest.mark.usefixtures("campus")


def events(scope, key="location:R"):
    room = Resource.objects.get(key=key)
    return Calendar.from_ical(calendar_of(scope, room, datetime(2027, 2, 1, tzinfo=UTC))).events


def test_a_link_is_shown_once_kept_nowhere_and_dies_when_revoked(clerk):
    address = f"/admin/booking/resource/{Resource.objects.get(key='location:R').pk}/create_feed/"
    made, again = (clerk.post(address, {"name": "Door", "reason": "New"}) for _ in range(2))
    link, secret = re.search(r"http://testserver/feeds/([\w-]{43})\.ics", made.text).group(0, 1)
    assert list(again.context["form"].errors) == ["name"]
    assert secret not in str([stored_rows(), dict(clerk.session), again.text])

    fetched = Client().get(link)
    assert fetched["Content-Type"] == "text/calendar; charset=utf-8"
    assert Calendar.from_ical(fetched.content)["X-WR-CALNAME"] == "Room R"
    assert Client().get(link.replace(secret, secret[::-1])).status_code == 404
    clerk.post(f"/admin/booking/feed/{Feed.objects.get().pk}/revoke/", {"reason": "Leaked"})
    assert Client().get(link).status_code == 404


def test_uids_outlast_renaming_moving_and_confirming(scope, api):
    enforce(scope)
    pattern = {"weeks": [4, 5], "days": ["tue"], "start": "09:00", "minutes": 60}
    write(scope, activity("A", "R", term="spring", pattern=pattern))
    deliver(scope)
    api.put("bookings/b", booking("location:R"))
    before = events(scope)
    assert [event["STATUS"] for event in before] == ["TENTATIVE", "CONFIRMED", "CONFIRMED"]

    write(scope, activity("A", "R", name="New", term="spring", pattern=pattern | {"start": "14:00"}))
    api.put("bookings/b", booking("location:R", version=2, at=("2027-02-01T11:00", "2027-02-01T12:00")))
    pump(scope)

    after = events(scope)
    assert [(event["SUMMARY"], event.start.hour) for event in after] == [("Meeting", 11), *[("New", 14)] * 2]
    assert [event.uid for event in after] == [event.uid for event in before]
    assert len({event.uid for event in after}) == 3


def test_the_window_is_bounded_and_text_stays_text(scope):
    name = "a, b; c\r\nEND:VEVENT\nBEGIN:VEVENT\rX\x0b" + "é" * 80
    days = ("2026-11-01", "2026-12-15", "2028-02-01", "2028-06-01")
    dates = [{"start": f"{day}T09:00", "end": f"{day}T10:00"} for day in days]
    write(scope, activity("A", "R", name=name, occurrences=dates))
    deliver(scope)
    assert [str(event.start.date()) for event in events(scope)] == list(days[1:3])
    assert events(scope)[0]["SUMMARY"] == "a, b; c\nEND:VEVENT\nBEGIN:VEVENT\nX " + "é" * 80


def test_a_feed_sees_through_parts_and_keeps_the_uids_of_its_own_events(scope):
    noon = ("2027-02-01T12:00", "2027-02-01T13:00")
    write(scope, *hall(), activity("A", "east", "west"), activity("B", "hall", at=noon))
    deliver(scope)

    def shown(room):
        return [(event["SUMMARY"], event["LOCATION"]) for event in events(scope, f"location:{room}")]

    assert shown("hall") == [("Class A", "Room east, Room west"), ("Class B", "Room hall")]
    assert shown("east") == [("Class A", "Room east"), ("Class B", "Room hall")]
    released = f"{scope.key}\nlocation:hall\nactivity:B\n2027-02-01\n1"
    assert events(scope, "location:hall")[1].uid == str(uuid.uuid5(UID_NAMESPACE, released))


def test_a_feed_shows_closures_but_never_why_a_person_is_away(scope):
    shut, ill = ([closure("02-01T00:00", "02-08T00:00", reason)] for reason in ("Rewiring", "Surgery"))
    write(scope, *hall(east={"closures": shut}), staff("1", closures=ill))
    deliver(scope)
    keys = ("location:east", "location:hall", "location:west", "staff:1")
    assert [[event["SUMMARY"] for event in events(scope, key)] for key in keys] == [
        ["Closed: Rewiring"],
        ["Room east closed: Rewiring"],
        [],
        ["Away"],
    ]
    assert b"Surgery" not in events(scope, "staff:1")[0].to_ical()


def test_the_link_of_a_merged_room_follows_it_with_the_same_uids(scope):
    write(scope, activity("A", "R"))
    deliver(scope)
    secret = create_feed(resource=Resource.objects.get(key="location:R"), name="Door", by=OPERATOR)

    def fetch():
        [event] = Calendar.from_ical(Client().get(f"/feeds/{secret}.ics").content).events
        return event.uid, event["LOCATION"]

    uid, _ = fetch()
    write(scope, activity("A", "S"), location("S", aliases=["R"]), deleted("location", "R"))
    deliver(scope)
    assert fetch() == (uid, "Room S")


@pytest.mark.parametrize("way", ["put", "patch", "timetabler"])
def test_a_single_booking_keeps_its_uid_on_another_day_and_its_sequence_rises(scope, api, way):
    enforce(scope)
    api.put("bookings/b", booking("location:R"))
    seen = events(scope)
    pump(scope)
    seen += events(scope)
    released = f"{scope.key}\nlocation:R\nbooking:b/2027-02-01\nNone\n1"

    start, end = at = ("2027-02-03T11:00", "2027-02-03T12:00")
    if way == "timetabler":
        write(scope, activity("booking:b/2027-02-01", "R", at=at))
    else:
        body = (
            booking("location:R", version=2, at=at)
            if way == "put"
            else {"version": 2, "start": start, "end": end}
        )
        getattr(api, way)("bookings/b", body)
        seen += events(scope)
    pump(scope)
    seen += events(scope)

    assert [event.start.day for event in seen] == [1, 1, 3, 3][: len(seen)]
    assert {event.uid for event in seen} == {str(uuid.uuid5(UID_NAMESPACE, released))}
    for earlier, later in pairwise(seen):
        assert earlier["SEQUENCE"] < later["SEQUENCE"]
        assert earlier["LAST-MODIFIED"].dt <= later["LAST-MODIFIED"].dt


@pytest.mark.parametrize("way", ["put", "patch"])
def test_a_series_keeps_its_uids_on_another_weekday_and_added_dates_get_their_own(scope, api, way):
    def uids():
        return {event.start.day: event.uid for event in events(scope)}

    def change(version, day, rule):
        at = (f"2027-02-{day}T09:00", f"2027-02-{day}T10:00")
        getattr(api, way)("bookings/b", booking("location:R", version=version, at=at, rrule=rule))

    enforce(scope)
    api.put("bookings/b", booking("location:R", rrule="FREQ=WEEKLY;COUNT=2"))
    pump(scope)
    first, second = uids().values()

    change(2, "03", "FREQ=WEEKLY;COUNT=2")
    assert uids() == {3: first, 10: second}
    pump(scope)
    assert uids() == {3: first, 10: second}

    change(3, "01", "FREQ=WEEKLY;BYDAY=MO,WE;COUNT=4")
    pump(scope)
    assert (uids()[3], uids()[10], len(set(uids().values()))) == (first, second, 4)


def test_a_move_that_is_turned_down_goes_back_under_a_higher_sequence(scope, api):
    enforce(scope)
    api.put("bookings/b", booking("location:R"))
    pump(scope)
    api.patch("bookings/b", {"version": 2, "start": "2027-02-03T09:00"})
    [asked] = events(scope)
    sweep(scope, after_seconds=TOO_LONG)
    [back] = events(scope)
    assert (asked.start.day, back.start.day, back.uid) == (3, 1, asked.uid)
    assert back["SEQUENCE"] > asked["SEQUENCE"]


def test_classes_and_closures_say_when_they_last_changed(scope):
    long_ago, shut = datetime(2021, 1, 1, tzinfo=UTC), closure("02-02T00:00", "02-03T00:00", "Painting")
    write(scope, activity("A", "R"), location("R", closures=[shut]))
    deliver(scope)
    for model in (Mirror, Resource):
        model.objects.update(changed_at=long_ago)
    before = events(scope)
    assert [event["LAST-MODIFIED"].dt for event in before] == [long_ago] * 2

    write(scope, activity("A", "R", name="New"), location("R", closures=[shut | {"reason": "Drying"}]))
    deliver(scope)

    for old, new in zip(before, events(scope), strict=True):
        assert (new.uid, new["SEQUENCE"] > old["SEQUENCE"]) == (old.uid, True)
        assert new["LAST-MODIFIED"].dt > long_ago


def test_a_persons_events_say_where_they_are(scope, api):
    write(scope, staff("1"))
    enforce(scope)
    write(scope, activity("A", "R", "S", staff=["1"], at=hour(9)), activity("B", staff=["1"], at=hour(10)))
    api.put("bookings/b", booking("location:R", "staff:1", at=hour(12)))
    pump(scope)
    api.patch("bookings/b", {"version": 2, "resources": ["location:S", "staff:1"]})

    assert [event.get("LOCATION") for event in events(scope, "staff:1")] == ["Room R, Room S", None, "Room S"]
