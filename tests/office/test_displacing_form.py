"""The activity form, when bookings are in the way."""

import html
import re

import pytest

from apps.timetable.models import Activity
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.enforcing import enforce, pump
from tests.office.test_forms import ACTIVITIES, opened
from tests.shared_bookings.tools import FIRST, assert_sound, hour
from tests.support import activity, booking, write

OPTICS = {"id": "A", "name": "Optics", "locations": ["R"], "occurrences": "2027-02-01 09:00 to 11:00"}
PERMISSIONS = ("timetable.view_activity", "timetable.create_activity", "timetable.edit_activity")


@pytest.fixture
def booked(campus, api):
    enforce(campus)
    api.put("bookings/b", booking("location:R", "location:S", title="<b>Chess</b>"))
    pump(campus)
    return campus


def form_of(scope, *more, address="create/"):
    return opened(signed_in(make_user(*PERMISSIONS, *more, scopes=[scope])), f"{ACTIVITIES}/{address}")


def button(reply):
    found = re.search(r'name="displace"\s+value="([^"]*)"', reply.text)
    return found and html.unescape(found[1])


def timetable():
    return sorted(Activity.objects.values_list("key", flat=True))


def test_it_shows_who_would_lose_what_and_displaces_only_those_shown(booked, api):
    send = form_of(booked, "timetable.displace_booking")
    first = send(**OPTICS)
    assert "<b>Chess</b> would lose Room R and Room S on Mon 1 Feb 2027, 09:00 to 10:00." in words_of(first)
    assert timetable() == [FIRST]
    api.put("bookings/c", booking("location:R", at=hour(10), title="Choir"))
    pump(booked)
    second = send(**OPTICS, displace=button(first))
    assert "Choir would lose Room R" in words_of(second)
    assert "Displace 2 booked dates and save" in words_of(second)
    assert len(timetable()) == 2
    saved, again = (send(**OPTICS, displace=button(second)) for _ in range(2))
    assert (saved.status_code, again.status_code) == (302, 302)
    assert "It displaced 2 booked dates." in words_of(saved.client.get(saved.url))
    assert timetable() == ["A"]
    assert_sound(booked)


def test_without_the_permission_it_shows_them_and_no_more(booked):
    send = form_of(booked)
    for reply in (send(**OPTICS), send(**OPTICS, displace=f'["{FIRST}"]')):
        assert "You may not displace a booking" in words_of(reply)
        assert not button(reply)
    assert timetable() == [FIRST]


@pytest.mark.parametrize("garbled", ["[", '["\\u0000"]', "{}", "[]"])
def test_a_garbled_agreement_agrees_to_nothing(booked, garbled):
    assert button(form_of(booked, "timetable.displace_booking")(**OPTICS, displace=garbled))
    assert timetable() == [FIRST]


@pytest.mark.parametrize("obstacle", ["a class", "a pending booking", "a pending move"])
def test_it_is_not_offered_where_it_would_not_be_enough(booked, api, obstacle):
    send = form_of(booked, "timetable.displace_booking")
    shown = button(send(**OPTICS))
    if obstacle == "a class":
        write(booked, activity("B", "R", at=hour(10)))
    elif obstacle == "a pending booking":
        api.put("bookings/c", booking("location:R", at=hour(10)))
    else:
        api.put("bookings/b", booking("location:R", at=hour(15), version=2))
    reply = send(**OPTICS, displace=shown)
    assert reply.context["form"].has_error("__all__", "resource_conflict")
    assert not button(reply)
    assert FIRST in timetable()
