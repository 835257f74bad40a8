import html
import re
from datetime import UTC, date, datetime
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from apps.booking.admin.pages.day import ROOMS_PER_PAGE
from apps.booking.occupancy import day as day_module
from apps.booking.occupancy.clocks import hours_of
from apps.ledger.reservations import reserve
from tests.admin.people import make_user, signed_in
from tests.enforcing import enforce, pump
from tests.office.campus import closure, hall, on
from tests.support import activity, booking, deliver, location, write
from timetabler_bridge.claims import ClaimRequest
from timetabler_bridge.states import Period


def open_day(client, **query):
    return client.get("/admin/day/", {"day": "2027-02-01"} | query)


def rows(page):
    return {row.room.key.partition(":")[2]: row for row in page.context["grid"].rows}


def busy_hours(row):
    return [cell.hour.start.hour for cell in row.cells if not cell.free]


def drawn(row):
    return [(block.kind, block.entry.elsewhere) for cell in row.cells for block in cell.blocks]


def booking_links(page):
    found = re.findall(r'class="free" href="(.*?)" aria-label="(.*?)"', page.text)
    return {label: dict(parse_qsl(urlsplit(html.unescape(link)).query)) for link, label in found}


def test_a_day_shows_classes_bookings_requests_and_closures_through_parts(clerk, campus, api):
    enforce(campus)
    write(campus, *hall(west={"closures": [closure("02-01T18:00", "02-03T00:00")]}), activity("A", "hall"))
    deliver(campus)
    api.put("bookings/b", booking("location:east", at=on("02-01", "11:30", "12:15")))
    pump(campus)
    api.put("bookings/c", booking("location:west", at=on("02-01", "14:00", "15:00")))

    page = open_day(clerk, building="main")
    found = rows(page)
    assert {id: busy_hours(row) for id, row in found.items()} == {
        "east": [9, 11, 12],
        "hall": [9, 11, 12, 14, 18, 19, 20],
        "west": [9, 14, 18, 19, 20],
    }
    assert drawn(found["west"]) == [("teaching", "Room hall"), ("pending", ""), ("closed", "")]
    assert drawn(found["hall"])[1::2] == [("booking", "Room east"), ("closed", "Room west")]
    assert "Closed: Rewiring" in page.text
    assert "Part of Room hall" in page.text
    links = booking_links(page)
    assert "Book Room hall at 11:00" not in links
    assert links["Book Room west at 11:00"] == {
        "scope": campus.key,
        "resource": "location:west",
        "start": "2027-02-01T11:00",
        "end": "2027-02-01T12:00",
    }


def test_an_hour_is_not_free_for_what_is_held_or_not_drawn(clerk, campus, monkeypatch):
    enforce(campus)
    write(campus, activity("A", "R"), activity("B", "R", at=on("02-01", "15:00", "16:00")))
    deliver(campus)
    noon = Period(*(datetime(2027, 2, 1, hour, tzinfo=UTC) for hour in (12, 13)))
    with transaction.atomic():
        wishes = {"activity:C": ClaimRequest(["location:R"], [noon])}
        reserve(scope=campus, key="r", wishes=wishes, origin="timetabler", lease_seconds=30)
    monkeypatch.setattr(day_module, "MAX_ALLOCATIONS", 1)
    page = open_day(clerk)
    assert (len(drawn(rows(page)["R"])), busy_hours(rows(page)["R"])) == (1, [9, 12, 15])
    assert "Only the first" in page.text


def test_only_those_who_can_book_a_room_get_its_links(clerk, campus):
    assert booking_links(open_day(clerk)) == {}
    assert "Not open to bookings" in open_day(clerk).text
    enforce(campus)
    assert len(booking_links(open_day(clerk, hours="all"))) == 3 * 24
    assert booking_links(open_day(signed_in(make_user("booking.view_resource", scopes=[campus])))) == {}


def test_rooms_are_searched_by_name_seats_and_features_with_unknown_sizes_last(clerk, campus):
    labs = {"10": 30, "2": 30, "1": None, "3": 10}
    write(campus, *(location(id, name=f"Lab {id}", capacity=n, features=["Sink"]) for id, n in labs.items()))
    deliver(campus)
    assert list(rows(open_day(clerk, name="LAB"))) == ["1", "2", "3", "10"]
    assert list(rows(open_day(clerk, feature="sink", capacity=30))) == ["2", "10", "1"]
    assert "No room matches" in open_day(clerk, name="gym").text


@pytest.mark.parametrize(
    ("day", "labels", "columns", "start"),
    [
        ("03-28", ["00:00 GMT", "02:00 BST", "03:00 BST"], 23, "02:00"),
        ("10-31", ["00:00 BST", "01:00 BST", "01:00 GMT"], 25, "01:00+00:00"),
    ],
)
def test_a_day_when_the_clocks_change_has_the_hours_it_really_has(clerk, campus, day, labels, columns, start):
    enforce(campus)
    write(campus, activity("A", "R", at=on(day, "09:30", "10:00")))
    deliver(campus)
    page = open_day(clerk, day=f"2027-{day}")
    shown = [label for label, _ in page.context["hours"]]
    assert (shown[:3], len(shown)) == (labels, columns)
    [block] = page.context["grid"].blocks
    assert (shown[block.top // 60][:5], block.offset, block.bottom - block.top) == ("09:00", 30, 30)
    link = booking_links(page)[f"Book Room R at {labels[1 if columns == 23 else 2]}"]
    assert link["start"] == f"2027-{day}T{start}"


@pytest.mark.parametrize(
    ("zone", "day", "minutes"),
    [
        ("America/Santiago", date(2027, 9, 5), [60] * 23),  # It has no midnight.
        ("America/Santiago", date(2027, 4, 3), [60] * 25),
        ("Australia/Lord_Howe", date(2027, 10, 3), [60, 60, 30, *[60] * 21]),
    ],
)
def test_hours_follow_any_zone(zone, day, minutes):
    assert [(hour.end - hour.start).seconds // 60 for hour in hours_of(day, ZoneInfo(zone))] == minutes


def test_queries_and_weight_do_not_grow_with_the_campus(clerk, campus):
    enforce(campus)

    def cost(numbers):
        write(campus, *(each for n in numbers for each in (location(f"L{n}"), activity(f"A{n}", f"L{n}"))))
        deliver(campus)
        with CaptureQueriesContext(connection) as captured:
            page = open_day(clerk)
        return len(captured), len(page.content), page

    few, some, many = cost(range(2)), cost(range(2, 50)), cost(range(50, 200))
    assert few[0] == some[0] == many[0]
    assert many[1] < some[1] * 1.05
    assert len(rows(many[2])) == ROOMS_PER_PAGE
    assert list(rows(open_day(clerk, page=6))) == ["R", "S", "T"]
