"""The search by any id, the timeline that it opens, and settling a hold by hand."""

import pytest

from apps.adapter.models import InboxEntry
from apps.booking.models import Booking
from apps.core.admin.display import page_of
from apps.ledger.models import Reservation
from apps.timetable.port import LocalTimetabler
from tests.admin.people import make_user, signed_in
from tests.enforcing import commands, enforce, pump
from tests.support import activity, booking, deliver, location, write
from timetabler_bridge.ports import NoAnswer

SEARCH = "/admin/adapter/journey/"
FIRST = "booking:b/2027-02-01"


@pytest.fixture
def hold(scope, api):
    write(scope, location("R"), location("S"))
    enforce(scope)
    api.put("bookings/b", booking("location:R"))
    return Reservation.objects.get()


def told(client, id="b"):
    chapters = client.get(SEARCH, {"q": id}, follow=True).context["chapters"]
    return [[event.title for event, _ in events] for _, _, events in chapters]


def test_every_id_opens_the_same_journey_but_only_in_a_granted_scope(root, scope, hold, make_scope):
    pump(scope)
    echo = InboxEntry.objects.latest("sequence")
    journey = f"{SEARCH}{Booking.objects.get().pk}/change/"
    outsider = signed_in(make_user("adapter.view_journey", "ledger.view_reservation", scopes=[make_scope()]))
    command = commands(scope).get().transaction_id
    for id in (" b ", FIRST, hold.key, command, echo.event_id, hold.correlation_id):
        assert root.get(SEARCH, {"q": id}).url == journey
        assert outsider.get(SEARCH, {"q": id}).context["cl"].result_count == 0


def test_the_timeline_follows_a_booking_and_an_edit_in_timetabler(root, scope, api, hold):
    start = ["Requested", "Reserved", "Command not yet published"]
    assert told(root) == [[*start, "No receipt yet", "Still held", "Workflow open"]]
    pump(scope)
    api.change(activity(FIRST, "S"))
    deliver(scope)
    committed = ["Timetabler committed it", "Confirmed in the ledger", "Echo applied"]
    assert told(root, InboxEntry.objects.latest("sequence").event_id) == [
        ["Reserved", *committed, "Edited in Timetabler"],
        [*start, *committed, "Workflow closed"],
    ]


def test_an_activitys_reservation_is_found_with_its_claims(root, api, hold):
    api.change(activity("A", "S"))
    page = root.get(SEARCH, {"q": Reservation.objects.latest("pk").key}, follow=True)
    [claims] = page.context["tables"]
    assert [(row["cols"][0], row["cols"][3]) for row in claims.rows] == [("location:S", "activity:A")]


def test_a_silent_timetabler_is_said_to_be_so_and_is_asked_once(root, api, hold, monkeypatch):
    api.delete("bookings/b", version=2)
    asked = []

    def silent(*args, **keywords):
        asked.append(args)
        raise NoAnswer("it timed out")

    monkeypatch.setattr(LocalTimetabler, "verdict", silent)
    assert [events[3] for events in told(root)] == ["Timetabler's receipt is unknown"] * 2
    assert len(asked) == 1


def test_a_lookup_frees_nothing_and_a_void_does(root, api, hold):
    def settle(how):
        return root.post(page_of(hold).replace("change", how), {"reason": "Stuck"}, follow=True).text

    assert "the hold stays" in settle("look_up")
    assert api.get("bookings/b").json()["status"] == "pending"
    assert "the reservation is released" in settle("void")
    assert api.get("bookings/b").json()["last_request"]["reason"] == "voided_by_operator"
    assert {"Timetabler voided it", "Audit: reservation.void"} <= set(told(root)[0])


def test_a_cancellation_cannot_be_voided(root, api, hold):
    api.delete("bookings/b", version=2)
    page = page_of(Reservation.objects.latest("pk"))
    assert list(dict(root.get(page).context["buttons"])) == ["Ask Timetabler"]
    assert "never voided" in root.post(page.replace("change", "void"), {"reason": "Stuck"}).text
