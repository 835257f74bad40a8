"""A write's time-out and lease follow its size, and a repeat never leaves an earlier try's hold behind."""

from datetime import timedelta
from unittest import mock

import pytest

from apps.adapter import consumer, tasks
from apps.adapter.port import LocalAuthority
from apps.adapter.queries import applied_sequence
from apps.core import ports
from apps.core.errors import TooLarge, Unavailable
from apps.core.models import Alert
from apps.ledger.models import Claim, Reservation
from apps.timetable.models import ReservationReceipt
from apps.timetable.write import holds
from tests.enforcing import enforce, pump
from tests.shared_bookings.tools import assert_sound, claims, meanwhile, outcomes
from tests.support import activity, booking, change_sets, deleted, location, record, term, write
from timetabler_bridge import claims as claim_rules

pytestmark = pytest.mark.usefixtures("enforcing")
WEEKLY = {"weeks": [1, 2, 3, 4], "days": ["mon"], "start": "09:00", "minutes": 60}


class Killed(BaseException):
    pass


def die_after_reserving(scope, *changes):
    with pytest.raises(Killed), meanwhile(mock.Mock(side_effect=Killed)):
        write(scope, *changes, request_id="again")
    assert outcomes(scope)[-1] == "held"


def weekly_class(id="A", room="R"):
    return activity(id, room, at=None, term="spring", pattern=WEEKLY)


def test_the_time_out_and_the_lease_grow_with_the_claims(scope, settings, monkeypatch):
    monkeypatch.setattr(claim_rules, "CLAIMS_PER_TIMEOUT", 2)
    asked = mock.Mock(wraps=ports.authority)
    monkeypatch.setattr(holds, "authority", asked)

    write(scope, term(), weekly_class())

    hold = Reservation.objects.get()
    assert asked.call_args_list == [mock.call(patience=3)]
    assert hold.lease_expires_at - hold.created_at == timedelta(seconds=3 * settings.BRIDGE_LEASE_SECONDS)


def test_a_repeat_takes_up_the_hold_of_a_try_that_died(scope):
    die_after_reserving(scope, activity("A", "R"))

    write(scope, activity("A", "R"), request_id="again")

    assert outcomes(scope) == ["confirmed"]
    assert_sound(scope)


def test_a_repeat_that_needs_other_claims_releases_the_earlier_hold(scope):
    write(scope, term())
    die_after_reserving(scope, weekly_class())
    write(scope, term(first_day="2027-03-01"))

    write(scope, weekly_class(), request_id="again")

    assert outcomes(scope) == ["overtaken", "confirmed"]
    assert_sound(scope)


@pytest.mark.parametrize("first_day", ["2027-01-11", "2027-03-01"])
def test_a_repeat_whose_receipts_a_restore_lost_neither_reuses_nor_rejects_its_reservation(scope, first_day):
    write(scope, term(first_day="2027-01-11"))
    die_after_reserving(scope, weekly_class())
    Claim.objects.all().delete()
    Reservation.objects.update(state="confirmed")
    write(scope, term(first_day=first_day))

    write(scope, weekly_class(), request_id="again")

    assert outcomes(scope) == ["confirmed", "confirmed"]
    assert (ReservationReceipt.objects.count(), Alert.objects.count()) == (1, 0)


def test_a_hold_whose_answer_was_lost_blocks_nobody_and_its_request_can_be_repeated(api, scope):
    def reserve(*arguments, real=LocalAuthority.reserve, **keywords):
        real(*arguments, **keywords)
        raise Unavailable()

    with mock.patch.object(LocalAuthority, "reserve", reserve):
        for _ in range(holds.OWN_IDS + 1):
            lost = api.change(activity("A", "R"), activity("B", "S"), request_id="again")
    assert "If it held rooms" in lost.json()["detail"]

    assert api.put("bookings/b", booking("location:R")).status_code == 202
    assert [claim[0] for claim in claims(scope)] == ["booking:b/2027-02-01"]
    api.delete("bookings/b", version=2)
    pump(scope)
    assert api.change(activity("A", "R"), activity("B", "S"), request_id="again").status_code == 200
    assert_sound(scope)


def test_a_term_that_moves_keeps_the_claims_that_it_still_needs(scope):
    write(scope, term(first_day="2027-01-11"), weekly_class())
    before = set(Claim.objects.values_list("pk", flat=True))

    write(scope, term(first_day="2027-01-18"))

    assert len(before & set(Claim.objects.values_list("pk", flat=True))) == 3
    assert_sound(scope)


def test_the_way_round_a_size_refusal_is_named_and_works(scope, settings):
    write(scope, term(first_day="2027-01-11"), weekly_class("A", "R"), weekly_class("B", "S"))
    settings.BRIDGE_MAX_MEMBERS = 2

    with pytest.raises(TooLarge, match=r"a part at a time, to a new term.*raise BRIDGE_MAX_MEMBERS"):
        write(scope, term(first_day="2027-01-18"))

    write(scope, term("later", first_day="2027-01-18"))
    for id, room in ("AR", "BS"):
        write(scope, activity(id, room, at=None, term="later", pattern=WEEKLY))
    write(scope, deleted("term", "spring"))
    assert_sound(scope)


@pytest.mark.parametrize(("limit", "value"), [("LARGE_ROWS", 5), ("LARGE_BYTES", 1000)])
@pytest.mark.parametrize("redis_answers", [True, False])
def test_a_large_change_set_holds_up_its_own_scope_alone(
    scope, make_scope, monkeypatch, redis_answers, limit, value
):
    other, runner = make_scope(), consumer.SharedRunner()
    enforce(other)
    monkeypatch.setattr(consumer, limit, value)
    monkeypatch.setattr(consumer, "dispatch", dispatch := mock.Mock(return_value=redis_answers))

    def arrive(to, *changes):
        write(to, *changes)
        runner.receive([record(to.key, change_sets(to).last().payload)])

    arrive(scope, term(), weekly_class())
    arrive(scope, location("T"))
    arrive(other, location("T"))

    assert (applied_sequence(scope), applied_sequence(other)) == (1 if redis_answers else 3, 1)
    dispatch.assert_called_with(tasks.drain_change_sets, scope.pk)
    tasks.drain_change_sets(scope.pk)
    arrive(scope, location("U"))
    assert applied_sequence(scope) == 4


def test_with_no_redis_the_adapter_applies_all_that_follows_a_large_change_set(scope, monkeypatch):
    monkeypatch.setattr(consumer, "LARGE_ROWS", 5)
    monkeypatch.setattr(consumer, "dispatch", lambda *_: False)
    monkeypatch.setattr("apps.core.consumers.runner.TURN_SECONDS", -1)
    monkeypatch.setattr("apps.adapter.inbox.BATCH_RECORDS", 1)
    write(scope, term(), weekly_class())
    write(scope, location("T"))

    consumer.SharedRunner().receive([record(scope.key, each.payload) for each in change_sets(scope)[1:]])

    assert applied_sequence(scope) == 3
