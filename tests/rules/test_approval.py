"""Asking for approval, and deciding."""

from datetime import UTC, datetime

import pytest

from apps.booking import own_bookings
from apps.booking.approvals.decisions import RequestOutdated, approve_request, why_outdated
from apps.booking.approvals.queries import approvers_of, awaiting, queue_of, requested_between
from apps.booking.approvals.records import RequestClosed
from apps.booking.models import ApprovalRequest, Booking
from apps.booking.own_bookings import TooManyRequests, withdraw_request
from apps.booking.tasks import sweep_approvals
from apps.core.errors import Invalid, NotAllowedNow, NotFound, ResourceConflict
from apps.core.models import AuditEntry
from apps.ledger.models import Claim
from tests.booking.campus import at
from tests.rules.people import WEEKLY, Person, group
from tests.support import OPERATOR, stored_rows
from timetabler_bridge.closures import ResourceClosed


@pytest.fixture
def halls(rooms, approver):
    """Rooms A and B need approval, and C does not."""
    group(rooms.scope, rooms.A, rooms.B, approvers=[approver])
    return rooms


def state_of(request):
    return ApprovalRequest.objects.get(pk=request.pk).state


def on(day, hour=0):
    return datetime(2027, 2, day, hour, tzinfo=UTC)


def test_a_request_holds_nothing_and_approving_books_it(campus, asker, approver):
    scope = campus.scope
    group(scope, campus.A, approvers=[approver])
    request = asker.book(campus.A, rrule="FREQ=WEEKLY;COUNT=2", setup_minutes=30)
    assert asker.book(campus.A, rrule="FREQ=WEEKLY;COUNT=2", setup_minutes=30) == request
    assert (Booking.objects.count(), Claim.objects.count()) == (0, 0)
    assert requested_between(scope, on(11), on(12), [campus.A]) == [(request, request.slots[1])]
    assert requested_between(scope, on(5), on(6), [campus.A]) == []
    assert approvers_of(request) == [approver.user]

    approved = approver.approve(request)
    assert (approved.state, approved.booking.organiser.account) == ("approved", asker.user)
    assert campus.held() == ["02-04 08:30 A", "02-11 08:30 A"]
    assert not awaiting(scope)
    with pytest.raises(RequestClosed, match="approved"):
        approver.approve(request)


def test_a_change_of_time_or_room_awaits_approval_and_the_booking_stays(campus, asker, approver):
    asker.book(campus.A, rrule="FREQ=WEEKLY;COUNT=2", **at("02-04", 9, 2))
    group(campus.scope, campus.A, campus.B, approvers=[approver])
    assert isinstance(asker.patch(title="Go", **at("02-04")), Booking), "It takes no new time."
    moved = asker.patch(**at("02-05", 14))
    assert campus.held() == ["02-04 09:00 A", "02-11 09:00 A"]
    approver.approve(moved)
    assert campus.held() == ["02-05 14:00 A", "02-12 14:00 A"]
    approver.approve(asker.change("02-12", resources=[campus.B]))
    assert campus.held() == ["02-05 14:00 A", "02-12 14:00 B"]
    asker.cancel("02-05")
    approver.decline(asker.change("02-05"))
    assert campus.held() == ["02-12 14:00 B"]


def test_what_is_taken_or_closed_cannot_be_asked_for_unless_it_is_left_out(halls, asker, approver):
    halls.take(halls.A, "02-11")
    halls.set_room("B", closures=[{"start": "2027-02-01T00:00", "end": "2027-03-01T00:00"}])
    with pytest.raises(ResourceConflict) as conflict:
        asker.book(halls.A, rrule=WEEKLY)
    assert [room.key for room in conflict.value.free_rooms(halls.scope)] == [halls.C]
    with pytest.raises(ResourceClosed):
        asker.book(halls.B, rrule=WEEKLY, on_clash="skip")
    request = asker.book(halls.A, rrule=WEEKLY, on_clash="skip")
    halls.take(halls.A, "02-18")
    approver.approve(request)
    assert halls.held() == ["02-04 09:00 A", "02-25 09:00 A"]


def test_an_approval_that_is_refused_loses_nothing(halls, asker, approver):
    request = asker.book(halls.A)
    rival = halls.take(halls.A, "02-04")
    with pytest.raises(ResourceConflict):
        approver.approve(request)
    assert list(queue_of(approver.user, halls.scope)) == [request]
    halls.api.delete(f"bookings/{rival['id']}", version=2)
    assert approver.approve(request).state == "approved"


def test_declining_needs_a_reason_which_stays_out_of_the_audit_log(halls, approver):
    asker = Person(halls.scope, first_name="Organiser 1", email="one@example.org")
    request = asker.book(halls.A)
    for reason in (" ", "x" * 501, "a\0b"):
        with pytest.raises(Invalid, match="reason"):
            approver.decline(request, reason)
    declined = approver.decline(request, "Organiser 1 owes a key")
    assert (declined.state, declined.reason) == ("declined", "Organiser 1 owes a key")
    entries = AuditEntry.objects.filter(action__startswith="approval.").order_by("pk")
    assert [each.action for each in entries] == ["approval.asked", "approval.declined"]
    assert not any(text in str(list(entries.values())) for text in ("Organiser 1", "one@example.org"))


def test_each_group_must_approve_and_nobody_else_may(halls, asker, approver):
    scope, second, stranger = halls.scope, Person(halls.scope), Person(halls.scope)
    group(scope, halls.A, name="Theatres", approvers=[second])
    group(scope, halls.C, name="Labs", approvers=[stranger])
    request = asker.book(halls.A)
    assert not queue_of(stranger.user, scope)
    for decide in (stranger.approve, stranger.decline):
        with pytest.raises(NotFound):
            decide(request)
    assert approver.approve(request).state == "awaiting"
    with pytest.raises(RequestClosed, match="another group"):
        approver.approve(request)
    assert (list(queue_of(approver.user, scope)), halls.held()) == ([], [])
    assert second.approve(queue_of(second.user, scope).get()).state == "approved"


def test_an_approvers_own_request_is_left_to_others_or_the_office(halls, approver, asker):
    request = approver.book(halls.A)
    assert (list(queue_of(approver.user, halls.scope)), approvers_of(request)) == ([], [])
    with pytest.raises(NotAllowedNow, match="your own"):
        approver.approve(request)
    assert approve_request(request=request, user=asker.user, office=OPERATOR).state == "approved"


def test_a_request_outlives_other_changes_but_not_one_to_its_own_dates(halls, asker, approver):
    asker.book(halls.C, rrule=WEEKLY)
    first, second = (asker.change(day, resources=[halls.A]) for day in ("02-04", "02-11"))
    asker.patch(title="Go")
    halls.change("02-11", **at("02-11", 15))
    assert (why_outdated(first), why_outdated(second)) == ("", RequestOutdated.title())
    approver.approve(first)
    with pytest.raises(RequestOutdated):
        approver.approve(second)
    assert halls.held()[:2] == ["02-04 09:00 A", "02-11 15:00 C"]
    assert Booking.objects.get(key="b").title == "Go"


@pytest.mark.parametrize("office", ["cancels it", "gives it to another"])
def test_approving_never_undoes_what_the_office_did(halls, asker, approver, office):
    asker.book(halls.C)
    request = asker.patch(resources=[halls.A])
    if office == "cancels it":
        halls.api.delete("bookings/b", version=2)
    else:
        halls.patch(organiser={"name": "Chess Society"})
    with pytest.raises(RequestOutdated):
        approver.approve(request)
    assert approver.decline(request).state == "declined"


def test_a_persons_last_word_replaces_their_earlier_requests(halls, asker):
    asker.book(halls.C, rrule=WEEKLY)
    first = asker.change("02-04", resources=[halls.A])
    other_date = asker.change("02-11", resources=[halls.A])
    second = asker.change("02-04", resources=[halls.B])
    assert list(map(state_of, (first, other_date, second))) == ["replaced", "awaiting", "awaiting"]
    asker.cancel("02-04")
    assert list(map(state_of, (other_date, second))) == ["awaiting", "replaced"]
    asker.cancel()
    assert state_of(other_date) == "replaced"


def test_a_series_that_is_approved_late_books_only_what_is_to_come(halls, asker, approver, calendar_clock):
    request = asker.book(halls.A, rrule=WEEKLY)
    calendar_clock.time = on(4, 10)
    approver.approve(request)
    change = asker.patch(resources=[halls.B])
    calendar_clock.time = on(12)
    approver.approve(change)
    assert halls.held() == ["02-11 09:00 A", "02-18 09:00 B", "02-25 09:00 B"]


def test_a_request_whose_time_has_come_expires(halls, asker, approver, calendar_clock):
    late, coming = asker.book(halls.A), asker.book(halls.A, key="later", **at("02-05"))
    calendar_clock.time = on(4, 9).replace(minute=14)
    assert late in awaiting(halls.scope)
    calendar_clock.time = on(4, 9).replace(minute=15)
    with pytest.raises(RequestClosed, match="not decided in time"):
        approver.approve(late)
    sweep_approvals()
    assert (state_of(late), state_of(coming)) == ("expired", "awaiting")


def test_only_its_organiser_withdraws_a_request_and_few_may_wait(halls, asker, approver, monkeypatch):
    monkeypatch.setattr(own_bookings, "MAX_AWAITING", 2)
    first, _ = (asker.book(halls.A, key=key) for key in "xy")
    with pytest.raises(TooManyRequests):
        asker.book(halls.A)
    with pytest.raises(NotFound):
        withdraw_request(scope=halls.scope, user=approver.user, request_id=first.pk)
    for _ in range(2):
        assert withdraw_request(scope=halls.scope, user=asker.user, request_id=first.pk).state == "withdrawn"
    with pytest.raises(RequestClosed, match="withdrawn"):
        approver.approve(first)
    assert asker.book(halls.A).is_awaiting


def test_somebody_who_has_asked_for_too_much_in_a_day_can_only_give_rooms_up(halls, asker, monkeypatch):
    monkeypatch.setattr(own_bookings, "MAX_A_DAY", 2)
    asker.book(halls.A, key="x")
    asker.book(halls.C)
    with pytest.raises(TooManyRequests, match="24 hours"):
        asker.patch(title="Go")
    assert asker.cancel().status == "cancelled"
    with pytest.raises(TooManyRequests):
        asker.cancel()
    ApprovalRequest.objects.update(created_at=datetime(2020, 1, 1, tzinfo=UTC))
    monkeypatch.setattr(own_bookings, "MAX_A_DAY", 3)
    assert asker.book(halls.C).status == "confirmed"


@pytest.mark.parametrize(
    "step", ["apps.booking.bookings.audit", "apps.booking.approvals.records.record_request"]
)
def test_a_crash_leaves_neither_an_approval_nor_its_booking(halls, asker, approver, monkeypatch, step):
    def die(*_, **__):
        raise SystemExit

    request = asker.book(halls.A)
    before = stored_rows()
    with monkeypatch.context() as patched, pytest.raises(SystemExit):  # noqa: PT012
        patched.setattr(step, die)
        approver.approve(request)
    assert stored_rows() == before
    assert approver.approve(request).state == "approved"
