import re

import pytest

from apps.booking.models import Resource
from apps.core.admin.display import page_of
from apps.core.models import AuditEntry
from apps.timetable.models import Location, Staff
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.office.test_catalogue_forms import PEOPLE, RESOURCES, ROOMS, Side
from tests.office.test_forms import ACTIVITIES, errors, opened
from tests.support import deliver, location, write

HOLIDAY = {"building": "Mill", "first_day": "2027-05-03"}


@pytest.fixture
def mill(campus, api):
    write(campus, location("R", building="Mill"), location("S", building="mill"))
    api.put("resources/chapel", {"name": "Chapel", "building": "MILL"})
    deliver(campus)


def closed():
    rows = [*Location.objects.all(), *Resource.objects.filter(key__startswith="local:")]
    return sorted(row.name for row in rows if row.closures)


def the_building(client, address=ROOMS):
    choices = client.get(f"{address}/close_building/").context["form"].fields["building"].choices
    [building] = [value for value, _ in choices if value]
    return opened(client, f"{address}/close_building/")(**HOLIDAY | {"building": building})


@pytest.mark.parametrize(
    ("typed", "start", "end", "shown"),
    [
        ({}, "03-28T00:00", "03-28T23:00", "Sun 28 Mar 2027, all day"),  # The clocks go forward.
        (
            {"last_day": "2027-04-09"},
            "03-28T00:00",
            "04-09T23:00",
            "Sun 28 Mar 2027 to Fri 9 Apr 2027, all day",
        ),
        ({"start": "09:00", "end": "12:30"}, "03-28T08:00", "03-28T11:30", "Sun 28 Mar 2027, 09:00 to 12:30"),
        ({"start": "14:00"}, "03-28T13:00", "03-28T23:00", "Sun 28 Mar 2027, 14:00 to 24:00"),
    ],
)
def test_a_room_is_closed_by_days_or_times_and_opened_again(clerk, campus, typed, start, end, shown):
    rooms = Side(clerk, ROOMS)
    reply = rooms.form("close", "R")(first_day="2027-03-28", reason="Rewiring", **typed)
    assert reply.url == f"/admin/affected/?scope={campus.key}"
    assert f"Room R is closed: {shown}." in words_of(clerk.get(reply.url))
    assert rooms.row("R").closures == [
        {"start": f"2027-{start}:00Z", "end": f"2027-{end}:00Z", "reason": "Rewiring"}
    ]

    page = clerk.get(page_of(rooms.row("R")))
    assert f"{shown} Rewiring Remove" in words_of(page)
    remove = re.search(r'href="([^"]*\?closure=\w+)"', page.text)[1]
    send, late = opened(clerk, remove), opened(clerk, remove)
    send()
    assert closed() == []
    assert errors(late()) == {"closure": "It has been removed already."}


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"last_day": "2027-05-02"}, "last_day"),
        ({"start": "10:00", "end": "09:00"}, "end"),
        ({"last_day": "9999-12-31"}, "last_day"),
    ],
)
def test_a_closure_that_makes_no_sense_is_refused(clerk, typed, field):
    assert list(errors(Side(clerk, ROOMS).form("close", "R")(first_day="2027-05-03", **typed))) == [field]


def test_an_absence_refuses_a_class_and_its_note_is_kept_from_viewers_and_the_audit_log(clerk, campus):
    person = Staff.objects.get()
    opened(clerk, f"{PEOPLE}/{person.pk}/close/")(first_day="2027-02-01", note="Surgery")
    deliver(campus)
    typed = {"id": "A", "name": "Algebra", "staff": ["1"], "occurrences": "2027-02-01 09:00 to 10:00"}
    assert "Tutor 1 is away" in errors(opened(clerk, f"{ACTIVITIES}/create/")(**typed))["__all__"]

    assert "Surgery" in clerk.get(page_of(person)).text
    viewer = signed_in(make_user("timetable.view_staff", "booking.view_resource", scopes=[campus]))
    for row in (person, Resource.objects.get(key="staff:1")):
        assert "Mon 1 Feb 2027, all day Not shown" in words_of(viewer.get(page_of(row)))
    assert "Surgery" not in str(list(AuditEntry.objects.values()))


@pytest.mark.parametrize("address", [ROOMS, RESOURCES])
def test_a_building_is_closed_and_opened_on_both_sides(clerk, mill, address):
    assert "3 rooms in" in words_of(clerk.get(the_building(clerk, address).url))
    assert closed() == ["Chapel", "Room R", "Room S"]

    reopen = f"{ROOMS}/{Location.objects.get(key='R').pk}/reopen/"
    _, (token, _) = clerk.get(reopen).context["form"].fields["closure"].choices
    opened(clerk, reopen)(closure=token, whole_building=True)
    assert closed() == []


def test_rooms_that_the_user_may_not_close_are_named(campus, mill):
    client = signed_in(
        make_user("timetable.view_location", "timetable.close_building_location", scopes=[campus])
    )
    assert "stay open (Chapel)" in words_of(client.get(the_building(client).url))
    assert closed() == ["Room R", "Room S"]


def test_a_site_of_one_side_says_that_the_other_may_have_rooms_there(clerk, mill, settings):
    settings.BRIDGE_SIDES = ("timetabler",)
    reply = the_building(clerk)
    assert reply.url == f"{ROOMS}/"
    assert "If Resource Booking has rooms of its own in" in words_of(clerk.get(reply.url))
    assert closed() == ["Room R", "Room S"]
