"""Commands are decided in batches, and a backlog that would grow is refused at the door."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest import mock

import pytest

from apps.adapter.port import LocalAuthority
from apps.booking import admission
from apps.booking.models import Booking, BookingRequest
from apps.core.errors import NotFound
from apps.core.ports import authority
from apps.ledger.models import Reservation
from apps.timetable.models import ReservationReceipt
from tests.enforcing import commands, enforce, pump, send
from tests.shared_bookings.tools import assert_sound, claims, hour, outcomes
from tests.support import booking, change_sets, deleted, deliver, location, recorded_sql, refusal, write
from timetabler_bridge.reservations import Conclusion, ReservationOutcome

pytestmark = pytest.mark.usefixtures("enforcing")


def book_hours(api, hours, room="R"):
    for start in hours:
        assert (
            api.put(f"bookings/{room}{start}", booking(f"location:{room}", at=hour(start))).status_code == 202
        )


def spy(operation):
    return mock.patch.object(
        LocalAuthority, operation, autospec=True, side_effect=getattr(LocalAuthority, operation)
    )


def test_a_batch_makes_two_calls_and_each_command_keeps_its_own_echo(api, scope):
    book_hours(api, range(12))

    with spy("reservations") as lookups, spy("conclude") as conclusions:
        send(scope)

    assert (lookups.call_count, conclusions.call_count, outcomes(scope)) == (1, 1, ["confirmed"] * 12)
    sent = list(commands(scope).values_list("request_id", "correlation_id"))
    echoes = change_sets(scope).filter(origin="booking")
    assert list(echoes.values_list("request_id", "correlation_id")) == sent
    receipts = ReservationReceipt.objects.order_by("source_sequence")
    assert list(receipts.values_list("reservation_id", "correlation_id")) == sent
    assert len({correlation_id for _, correlation_id in sent}) == 12
    assert_sound(scope)


def test_more_echoes_take_no_more_statements_to_apply(api, scope):
    counts = []
    for hours in (range(2), range(2, 20)):
        book_hours(api, hours)
        send(scope)
        with recorded_sql() as statements:
            deliver(scope)
        counts.append(len(statements))

    assert counts[0] == counts[1]
    assert set(Booking.objects.values_list("status", flat=True)) == {"confirmed"}


def test_one_refusal_in_a_batch_rejects_no_other_command(api, scope):
    book_hours(api, range(3))
    book_hours(api, [3], room="S")
    book_hours(api, range(4, 7))
    write(scope, deleted("location", "S"))

    pump(scope)

    assert outcomes(scope) == [*["confirmed"] * 3, "invalid", *["confirmed"] * 3]
    assert Booking.objects.get(status="rejected").key == "S3"
    assert_sound(scope)


def test_a_booking_that_changes_within_a_batch_ends_as_its_last_request_says(api, scope):
    for version, room in enumerate("RSR", 1):
        api.put("bookings/b", booking(f"location:{room}", version=version, at=hour(version)))
    first, *later = commands(scope)

    send(scope, first, first, *later)
    deliver(scope)

    assert claims(scope) == [("booking:b/2027-02-01", "R", 3, "confirmed")]
    assert change_sets(scope).filter(origin="booking").count() == 3
    assert_sound(scope)


def test_a_resource_booking_with_no_batch_operations_is_asked_one_at_a_time(api, scope):
    book_hours(api, range(3))
    statuses = {
        each.key: authority().reservation(scope.key, reservation_id=each.key)
        for each in Reservation.objects.all()
    }
    missing = mock.Mock(side_effect=NotFound())

    with mock.patch.multiple(
        LocalAuthority,
        reservations=missing,
        conclude=missing,
        reservation=lambda _, scope_key, reservation_id: statuses[reservation_id],
    ):
        pump(scope)

    assert outcomes(scope) == ["confirmed"] * 3


def test_a_conclusion_with_a_wrong_token_or_id_ends_no_hold(api, scope):
    book_hours(api, range(2))
    first, second = Reservation.objects.order_by("pk")
    told = {first.key: second.fencing_token, second.key: second.fencing_token, "unknown": 1}
    conclusions = [Conclusion(ReservationOutcome(id, "voided", "released", None), told[id]) for id in told]

    assert authority().conclude(scope.key, conclusions=conclusions) == [first.key, "unknown"]
    assert outcomes(scope) == ["held", "released"]


def test_a_full_backlog_refuses_new_requests_and_drops_none(api, api_for, scope, make_scope, settings):
    settings.BRIDGE_MAX_WAITING_BOOKINGS = 2
    other = make_scope()
    write(other, location("R"))
    enforce(other)
    book_hours(api, range(2))

    refused = api.put("bookings/late", booking("location:R"))

    assert (refusal(refused)[:2], refused["Retry-After"]) == ((503, "busy"), "1")
    assert (BookingRequest.objects.count(), api.get("bookings/late").status_code) == (2, 404)
    book_hours(api, [0])  # A repeat.
    book_hours(api_for(other), [0])
    assert api.delete("bookings/R1", version=2).status_code == 202
    pump(scope)
    assert api.put("bookings/late", booking("location:R")).status_code == 202


def test_a_scope_whose_requests_are_stuck_leaves_threads_for_the_others(
    api, api_for, scope, make_scope, monkeypatch
):
    monkeypatch.setattr(admission, "STALL_SECONDS", 0)
    other = make_scope()
    write(other, location("R"))
    enforce(other)

    with ExitStack() as stuck:
        for _ in range(admission.THREADS_FOR_A_SCOPE):
            stuck.enter_context(admission.bulkheads[scope.pk].admitting())
        assert refusal(api.put("bookings/b", booking("location:R")))[:2] == (503, "busy")
        book_hours(api_for(other), [0])
    book_hours(api, [0])


def test_a_request_waits_for_a_thread_while_its_scope_moves(monkeypatch):
    monkeypatch.setattr(admission, "STALL_SECONDS", 3600)
    bulkhead, entered = admission.Bulkhead(), threading.Event()

    def enter():
        with bulkhead.admitting():
            entered.set()

    with ThreadPoolExecutor(1) as pool:
        with ExitStack() as busy:
            for _ in range(admission.THREADS_FOR_A_SCOPE):
                busy.enter_context(bulkhead.admitting())
            waiting = pool.submit(enter)
            assert not entered.wait(0.05)
        waiting.result(timeout=60)
