from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.booking.models import Booking
from apps.timetable.models import Activity
from tests.admin.people import make_user, signed_in
from tests.enforcing import enforce, pump
from tests.office.campus import closure, hall, on
from tests.support import activity, booking, deliver, location, refusal, staff, write

pytestmark = pytest.mark.usefixtures("campus")

FEBRUARY = [closure("02-01T00:00", "02-09T00:00")]
MONDAYS = {
    "term": "spring",
    "pattern": {"weeks": [3, 4, 5, 6], "days": ["mon"], "start": "09:00", "minutes": 60},
}


def listed(api, **query):
    return [(row["owner"], row["resource"]) for row in api.get("affected", **query).json()["results"]]


def open_page(client, **query):
    return client.get("/admin/affected/", {"first_day": "2027-01-01"} | query)


def query_of(link):
    return {name: value for name, value in parse_qsl(urlsplit(link).query) if name != "next"}


def test_the_api_lists_what_lies_in_a_closure_through_parts_until_it_moves(api, api_for, scope):
    assert listed(api) == []
    write(
        scope,
        *hall(),
        activity("whole", "hall"),
        activity("own", "east", at=on("02-02", "09:00", "10:00")),
        activity("other", "west", at=on("02-02", "09:00", "10:00")),
        activity("touching", "east", at=on("02-09", "00:00", "01:00")),
        activity("tutor", "R", staff=["1"], at=("2027-01-31T23:00", "2027-02-01T00:01")),
    )
    write(scope, *hall(east={"closures": FEBRUARY}), staff("1", closures=FEBRUARY))
    deliver(scope)

    every = [
        ("activity:tutor", "staff:1"),
        ("activity:whole", "location:hall"),
        ("activity:own", "location:east"),
    ]
    assert listed(api) == every
    assert listed(api, resource="location:hall") == every[1:2]
    assert listed(api, **{"from": "2027-02-02"}) == every[2:]
    assert listed(api, to="2027-02-01") == every[:1]
    first = api.get("affected", limit=2).json()
    assert [row["owner"] for row in api.client.get(first["next"]).json()["results"]] == ["activity:own"]
    assert refusal(api.get("affected", resource="hall")) == (400, "invalid", "resource")
    assert api_for(scope, ["bookings.write"]).get("affected").status_code == 403

    write(scope, activity("own", "S", at=on("02-02", "09:00", "10:00")))
    deliver(scope)
    assert listed(api) == every[:2]


def test_a_class_is_offered_rooms_free_on_all_its_dates_and_its_own_other_half(clerk, scope):
    write(
        scope, *hall(), activity("A", "hall", **MONDAYS), activity("B", "S", at=on("02-15", "09:00", "10:00"))
    )
    write(scope, *hall(east={"closures": FEBRUARY}))
    deliver(scope)

    page = open_page(clerk)
    [shown] = page.context["uses"]
    assert [each["times"] for each in shown["dates"]] == [f"Mon {n} Feb 2027, 09:00 to 10:00" for n in (1, 8)]
    assert shown["closures"] == [("Room east is closed, Mon 1 Feb 2027 to Mon 8 Feb 2027", "Rewiring")]
    assert "on all 4 dates of the class, 25 January 2027 to 15 February 2027" in page.text
    assert [room.name for room, _ in shown["offers"]] == ["Room west", "Room R", "Room T"]
    link = shown["offers"][0][1]
    assert urlsplit(link).path == f"/admin/timetable/activity/{Activity.objects.get(key='A').pk}/edit/"
    assert query_of(link) == {"room": "west", "taken": "hall"}
    assert clerk.get(link).context["form"]["locations"].value() == ["west"]


def test_each_date_of_a_class_is_offered_the_rooms_that_are_free_for_all_its_meetings_that_day(clerk, scope):
    meetings = [("02-01", "09:00", "10:00"), ("02-08", "09:00", "10:00"), ("02-08", "14:00", "15:00")]
    times = [dict(zip(("start", "end"), on(*each), strict=True)) for each in meetings]
    write(scope, activity("A", "R", occurrences=times), activity("B", "S", at=on(*meetings[2])))
    write(scope, location("R", capacity=30, closures=FEBRUARY))
    deliver(scope)

    dates = open_page(clerk).context["uses"][0]["dates"]

    offered = [[room.name for room, _ in each["offers"]] for each in dates]
    assert offered == [["Room S", "Room T"], ["Room T"], ["Room T"]]
    form = clerk.get(dates[1]["offers"][0][1]).context["form"]
    assert (str(form["day"].value()), form["locations"].value()) == ("2027-02-08", ["T"])


def test_a_booking_is_offered_rooms_for_each_date_and_leaves_the_list_when_moved(clerk, scope, api):
    enforce(scope)
    api.put("bookings/b", booking("location:R", rrule="FREQ=WEEKLY;COUNT=3"))
    pump(scope)
    write(scope, location("R", capacity=30, closures=FEBRUARY), activity("A", "S"))
    deliver(scope)

    first, second = open_page(clerk).context["uses"]
    assert [[room.name for room, _ in use["offers"]] for use in (first, second)] == [
        ["Room T"],
        ["Room S", "Room T"],
    ]
    link = second["offers"][0][1]
    assert urlsplit(link).path == f"/admin/booking/booking/{Booking.objects.get().pk}/edit_date/"
    assert query_of(link) == {"day": "2027-02-08", "resource": "location:S", "taken": "location:R"}
    form = clerk.get(link).context["form"]
    sent = {name: form[name].value() for name in ("day", "version", "resources")}
    assert clerk.post(link, sent | {"reason": "Closed"}).status_code == 302
    assert [use["dates"] for use in open_page(clerk).context["uses"]] == [first["dates"]]


def test_an_absence_is_offered_no_room_and_the_past_is_shown_only_if_asked_for(clerk, scope, calendar_clock):
    write(scope, activity("A", "R", staff=["1"], **MONDAYS))
    write(scope, staff("1", closures=[closure("02-01T00:00", "02-09T00:00", "Conference")]))
    deliver(scope)
    page = open_page(clerk, resource="Tutor 1")
    assert (len(page.context["uses"][0]["dates"]), page.context["uses"][0]["offers"]) == (2, [])
    assert "is away" in page.text
    assert "Conference" not in page.text
    assert open_page(clerk, resource="location:S").context["uses"] == []
    calendar_clock.time = datetime(2027, 2, 2, tzinfo=UTC)
    [date] = open_page(clerk, first_day="").context["uses"][0]["dates"]
    assert date["times"] == "Mon 8 Feb 2027, 09:00 to 10:00"


def test_a_link_to_move_needs_the_right_and_timetablers_side(clerk, scope, settings):
    write(scope, activity("A", "R"))
    write(scope, location("R", closures=FEBRUARY))
    deliver(scope)

    def links(client):
        return [bool(link) for _, link in open_page(client).context["uses"][0]["offers"]]

    assert links(clerk) == [True, True]
    assert links(signed_in(make_user("booking.view_resource", scopes=[scope]))) == [False, False]
    settings.BRIDGE_SIDES = ("booking",)
    assert links(clerk) == [False, False]


def test_a_page_takes_a_fixed_number_of_queries(clerk, scope):
    def count(numbers):
        write(
            scope,
            *(each for n in numbers for each in (location(f"L{n}"), activity(f"A{n}", f"L{n}", **MONDAYS))),
        )
        write(scope, *(location(f"L{n}", closures=FEBRUARY) for n in numbers))
        deliver(scope)
        with CaptureQueriesContext(connection) as captured:
            assert open_page(clerk).context["page"].paginator.count == numbers.stop
        return len(captured)

    assert count(range(1)) == count(range(1, 30))


def test_a_booking_of_one_date_is_moved_by_the_same_link_and_warned_of_a_smaller_room(clerk, scope, api):
    enforce(scope)
    api.put("bookings/b", booking("location:R", "staff:1"))
    pump(scope)
    write(scope, location("R", capacity=30, closures=FEBRUARY))
    deliver(scope)
    page = open_page(clerk)
    assert page.text.count("Smaller than its room now") == 1
    link = page.context["uses"][0]["offers"][0][1]
    form = clerk.get(link).context["form"]
    sent = {name: form[name].value() for name in ("day", "version", "resources")}
    assert clerk.post(link, sent | {"reason": "Closed"}).url.startswith("/admin/affected/")
    pump(scope)
    assert Booking.objects.get().occurrences.get().resources == ["location:S", "staff:1"]
    assert "Nothing is affected" in open_page(clerk).text
