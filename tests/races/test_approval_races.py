"""Deciding, asking and erasing at the same moment."""

from collections import deque
from functools import partial

import pytest

from apps.booking import own_bookings
from apps.booking.approvals import decisions
from apps.booking.erasure import Person as Erasable
from apps.booking.erasure import erase_person
from apps.booking.imports.loader import import_bookings
from apps.booking.imports.models import ImportedBooking
from apps.booking.imports.placing import place_from
from apps.booking.models import ApprovalRequest, Booking, Organiser
from apps.core.imports.drafts import Options
from tests.booking.campus import Campus
from tests.rules.people import Person, group
from tests.support import OPERATOR, deliver, location, write


@pytest.fixture
def people(race, api, scope):
    Campus(api, scope, "local")
    asker, first, second = Person(scope, email="one@example.org"), Person(scope), Person(scope)
    group(scope, "local:A", approvers=[first, second])
    return asker, first, second


@pytest.mark.parametrize(("is_locked", "outcome"), [(True, "approved"), (False, "declined")])
def test_a_request_that_is_being_approved_cannot_also_be_declined(
    race, people, monkeypatch, is_locked, outcome
):
    """Without the lock, a declined request has a booking."""
    asker, first, second = people
    request = asker.book("local:A")
    if not is_locked:
        monkeypatch.setattr(decisions, "lock_awaiting", lambda row: ApprovalRequest.objects.get(pk=row.pk))
    race(partial(first.approve, request), partial(second.decline, request), pause_after='"decided_by_id" = ')
    assert (ApprovalRequest.objects.get().state, Booking.objects.count()) == (outcome, 1)


def test_an_approval_that_has_begun_yields_to_a_decline(race, people):
    asker, first, second = people
    request = asker.book("local:A")
    approval, _ = race(partial(first.approve, request), partial(second.decline, request))
    assert (approval.code, Booking.objects.count()) == ("request_closed", 0)


def test_of_two_requests_for_one_room_one_is_booked_and_the_other_still_waits(race, people):
    asker, first, second = people
    one, other = (asker.book("local:A", key=key) for key in "xy")
    won, lost = race(
        partial(first.approve, one), partial(second.approve, other), pause_after='"decided_by_id" = '
    )
    other.refresh_from_db()
    assert (won.state, lost.code, other.state) == ("approved", "resource_conflict", "awaiting")


def test_requests_sent_together_cannot_pass_the_bound(race, people, monkeypatch):
    monkeypatch.setattr(own_bookings, "MAX_AWAITING", 2)
    ask = partial(people[0].book, "local:A")
    ask(key="x")
    _, refused = race(partial(ask, key="y"), partial(ask, key="z"))
    assert (refused.code, ApprovalRequest.objects.count()) == ("too_many_requests", 2)


@pytest.mark.parametrize("room", ["local:A", "local:B"])
def test_a_request_under_way_does_not_bring_an_erased_person_back(race, people, room):
    asker = people[0]
    asker.book("local:C", key="earlier")
    erase = partial(erase_person, person=Erasable.at(asker.user.email), by=OPERATOR)
    _, refused = race(erase, partial(asker.book, room))
    assert (refused.code, Organiser.objects.count()) == ("not_found", 0)


def test_nobody_is_erased_while_their_imported_booking_is_being_placed(race, scope):
    write(scope, location("R"))
    deliver(scope)
    table = b"Title,Room,Date,Start,End,Email\nChess,R,2027-02-02,09:00,10:00,one@example.org"
    import_bookings(scope=scope, filename="a.csv", content=table, options=Options(), since=None, by=OPERATOR)
    place = partial(place_from, scope, deque([ImportedBooking.objects.get(state="waiting").pk]))
    erase = partial(erase_person, person=Erasable.at("one@example.org"), by=OPERATOR)
    _, refused = race(place, erase, pause_after='"booking_organiser"."email"')
    assert "being placed" in str(refused)
    assert erase()["organisers"] == 1
