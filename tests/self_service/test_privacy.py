"""A second person can neither see nor change the first one's booking, by any page or address."""

import re
from types import SimpleNamespace

import pytest
from django.contrib import admin
from django.test import Client
from django.urls import reverse

from apps.booking.models import ApprovalRequest
from apps.booking.self_service.urls import urlpatterns
from apps.core.access.models import ScopeGrant
from tests.enforcing import pump
from tests.rules.people import group
from tests.self_service.people import MONDAY, Person
from tests.support import stored_rows

R, S, T = "location:R", "location:S", "location:T"
SECRETS = re.compile("Grievance|Hearing|Chess Society|chess@example.org", re.I)
ROUTES = {route.name: route for route in urlpatterns}
BY_ID = {name for name, route in ROUTES.items() if "pk" in route.pattern.converters}


@pytest.fixture
def first(campus, chess):
    """A series in R, and a request for S that awaits approval."""
    approver = Person(campus, "Porters")
    group(campus, S, approvers=[approver])
    chess.book_weekly(R, title="Grievance")
    chess.book(S, title="Hearing")
    pump(campus)
    return SimpleNamespace(
        booking=chess.bookings.get(), request=ApprovalRequest.objects.get(), approver=approver
    )


def address_of(name, first, *, shift=0):
    """A route with an argument that is not known here fails the test, until it is added."""
    route = ROUTES[name]
    row = first.booking if str(route.pattern).startswith("bookings/") else first.request
    known = {"pk": row.pk + shift, "day": MONDAY, "secret": first.booking.key}
    return reverse(f"book:{name}", kwargs={each: known[each] for each in route.pattern.converters})


def everything_sent(first):
    """What any of the site's forms and links take, all aimed at the first person's booking."""
    return {
        **{"key": first.booking.key, "version": first.booking.version + 1, "like": first.request.pk},
        **{"title": "Mine", "room": T, "on": MONDAY, "day": MONDAY, "start": "18:00", "end": "20:00"},
        **{"repeat": "once", "withdraw": "", "decision": "approve", "reason": "No", "show": "past"},
    }


def bookings_and_requests():
    return [row for row in stored_rows() if row[0].startswith(("booking_", "ledger_", "outbox_"))]


def without_tokens(response):
    return re.sub(r'value="\w{64}"|Reference [\w-]+', "", response.content.decode())


@pytest.mark.parametrize("who", ["a stranger", "a namesake", "nobody"])
def test_every_route_hides_anothers_booking_and_leaves_it_alone(campus, first, who):
    details = {"a stranger": {"name": "Choir"}, "a namesake": {"name": "Choir", "email": "chess@example.org"}}
    person = Person(campus, **details[who]) if who in details else None
    before, sent = bookings_and_requests(), everything_sent(first)

    for name in ROUTES:
        client = person.client if person else Client()
        if person:
            client.force_login(person.user)  # One of the routes signs out.
        address = address_of(name, first)
        for response in (client.get(address), client.get(address, sent), client.post(address, sent)):
            assert not SECRETS.search(response.content.decode()), name
            if name in BY_ID:
                assert response.status_code == (404 if person else 302), name
        if name in BY_ID and person:
            unknown = client.get(address_of(name, first, shift=10**6))
            assert without_tokens(client.get(address)) == without_tokens(unknown), name

    assert bookings_and_requests() == before


def test_the_same_addresses_do_show_the_booking_to_its_organiser_and_the_request_to_its_approver(
    chess, first
):
    for name in BY_ID - {"progress"}:
        viewer = first.approver if name == "decide" else chess
        assert SECRETS.search(viewer.open(address_of(name, first)).words), name
    assert chess.client.get(address_of("progress", first)).status_code == 200
    assert first.approver.open(address_of("booking", first)).status == 404
    assert first.approver.open(address_of("request", first)).status == 404


def test_a_clash_with_anothers_booking_tells_only_that_it_is_booked(campus, choir, first):
    once = choir.book(R)
    series = choir.book(R, on="2027-01-25", repeat="weekly", ends="count", count=2)
    booked = series.press("Book the other one")
    mine = choir.book(T, "10:00", "11:00")
    moved = choir.open(f"{mine.address}change/").press("Save the change", room=R, start="18:00", end="19:00")

    for page in (once, series, booked, moved):
        assert "Another booking has Room R" in page.words
        assert not SECRETS.search(page.html)
        assert first.booking.key not in page.html


def test_a_booking_that_is_handed_over_brings_nothing_of_its_earlier_organiser(campus, chess, choir, api):
    group(campus, S, approvers=[Person(campus, "Porters")])
    page = chess.book(R, title="Grievance").address
    chess.open(f"{page}change/").press("Save the change", title="Chess night")
    asked = chess.open(f"{page}change/").press("Save the change", room=S, title="Hearing").address
    pump(campus)
    assert "awaits approval" in chess.open(f"{page}cancel/").words
    assert "Grievance" in chess.open(page).words

    api.patch(
        f"bookings/{chess.bookings.get().key}", {"version": 3, "organiser": {"email": choir.user.email}}
    )
    pump(campus)

    words = choir.open(page).words
    assert "now in your name" in words
    assert not SECRETS.search(words)
    assert "awaits approval" not in words
    assert chess.open(page).status == 404
    assert "no longer in your name, so this change cannot be approved" in chess.open(asked).words


def test_a_new_booking_cannot_take_anothers_id(chess, choir, first):
    choir.book(T, key=first.booking.key)

    assert choir.bookings.get().key != first.booking.key
    assert chess.bookings.get().version == first.booking.version


def test_the_console_and_the_api_are_shut_to_a_user_of_the_site(choir, first):
    screens = [
        reverse(f"admin:{m._meta.app_label}_{m._meta.model_name}_changelist") for m in admin.site._registry
    ]
    page = reverse("admin:booking_booking_change", args=[first.booking.pk])

    for address in ("/admin/", page, *screens):
        assert choir.client.get(address).status_code == 302, address
    for address in ("bookings", f"bookings/{first.booking.key}", "occupancy"):
        assert choir.client.get(f"/api/v1/{address}").status_code == 401


def test_somebody_who_loses_the_scope_loses_its_pages(chess, first, make_scope):
    ScopeGrant.objects.filter(user=chess.user).update(scope=make_scope())
    assert {chess.open(address_of(name, first)).status for name in BY_ID} == {404}

    chess.user.groups.clear()
    assert "You cannot book rooms yet" in chess.open("/book/").words
