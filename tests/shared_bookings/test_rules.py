"""The protocol's rules, one test each. Every test fails if its rule is taken out."""

import json

import msgspec
import pytest

from apps.adapter.hold_recovery import settle_hold
from apps.adapter.port import LocalAuthority
from apps.booking.models import Opening
from apps.core.models import Alert
from apps.core.ports import timetabler
from apps.ledger.models import Reservation
from apps.timetable.booking_commands import handler
from apps.timetable.models import Activity
from apps.timetable.port import LocalTimetabler
from tests.enforcing import commands, enforce, pump, send
from tests.shared_bookings.tools import (
    FIRST,
    TOO_LONG,
    assert_sound,
    claims,
    go_mirror_only,
    hour,
    meanwhile,
    outcomes,
    pause,
    shown,
    silent,
    sweep,
)
from tests.support import activity, booking, change_sets, deleted, deliver, location, manage, refusal, write
from timetabler_bridge.reservations import BookingCommand


def members(scope):
    return json.loads(bytes(change_sets(scope).last().payload))["members"]


def command_in(change_set):
    return msgspec.convert(json.loads(bytes(change_set.payload))["members"][0]["state"], BookingCommand)


def test_a_token_below_the_owners_last_is_rejected(booked, api, scope):
    api.put("bookings/b", booking("location:R", at=hour(10), version=2))
    api.put("bookings/b", booking("location:R", at=hour(11), version=3))
    _, older, newer = commands(scope)
    send(scope, newer, older)

    assert outcomes(scope) == ["confirmed", "superseded", "confirmed"]
    assert claims(scope) == [(FIRST, "R", 11, "confirmed")]
    assert_sound(scope)


def test_an_unchanged_owner_takes_the_token_and_is_emitted_with_it(booked, api, scope):
    api.put("bookings/b", booking("location:R", at=hour(10), version=2))
    api.put("bookings/b", booking("location:R", version=3))
    _, move, stay = commands(scope)
    send(scope, stay, move)

    [member] = members(scope)
    assert (member["event_version"], member["fencing_token"]) == (2, command_in(stay).fencing_token)
    assert outcomes(scope) == ["confirmed", "superseded", "confirmed"]
    assert_sound(scope)


def test_a_cancellation_that_overtakes_its_create_leaves_a_tombstone_with_its_token(enforcing, api, scope):
    api.put("bookings/b", booking("location:R"))
    api.delete("bookings/b", version=2)
    create, cancel = commands(scope)
    send(scope, cancel, create)

    [member] = members(scope)
    assert (member["state"], member["fencing_token"]) == (None, command_in(cancel).fencing_token)
    assert outcomes(scope) == ["superseded", "confirmed"]
    assert not Activity.objects.exists()


def test_a_deleted_owner_keeps_its_token_and_version(booked, api, scope):
    api.put("bookings/b", booking("location:R", at=hour(10), version=2))
    api.delete("bookings/b", version=3)
    _, change, cancel = commands(scope)
    send(scope, cancel, change)
    deliver(scope)

    assert outcomes(scope) == ["confirmed", "superseded", "confirmed"]
    assert (api.get("bookings/b").json()["status"], claims(scope)) == ("cancelled", [])
    api.put("bookings/b", booking("location:R", version=4))
    send(scope)
    assert members(scope)[0]["event_version"] == 3


def test_a_repeated_command_gets_the_receipt_that_stands(booked, scope, monkeypatch):
    command = command_in(commands(scope).get())
    first = handler.apply_command(scope=scope, command=command, event_id="again")
    # A twin in flight finds no receipt at first, and meets it only when it comes to commit.
    monkeypatch.setattr(handler, "find_outcomes", lambda *_: {})
    twin = handler.apply_command(scope=scope, command=command, event_id="again")

    assert first == twin
    assert (twin.outcome, twin.source_sequence, change_sets(scope).count()) == ("applied", 2, 2)


def test_a_write_whose_owner_changed_since_its_read_starts_again(enforcing, scope):
    write(scope, activity("A", "R"))
    with meanwhile(lambda: write(scope, activity("A", "S")), before=True):
        write(scope, activity("A", "R", at=hour(10)))

    assert outcomes(scope) == ["confirmed", "confirmed", "overtaken", "confirmed"]
    assert claims(scope) == [("activity:A", "R", 10, "confirmed")]


def test_a_command_that_has_not_seen_a_timetabler_edit_is_rejected(booked, api, scope):
    write(scope, activity(FIRST, "S", at=hour(10)))
    api.put("bookings/b", booking("location:R", at=hour(11), version=2))
    pump(scope)

    assert outcomes(scope)[-1] == "edited_in_timetabler"
    assert shown(api) == [(FIRST, 10, "confirmed")]
    assert_sound(scope)


def test_a_cancellation_need_not_have_seen_an_edit_but_loses_to_a_later_one(booked, api, scope):
    api.delete("bookings/b", version=2)
    write(scope, activity(FIRST, "S"))
    send(scope)
    assert (outcomes(scope)[1], Activity.objects.count()) == ("superseded", 1)

    api.delete("bookings/b", version=3)
    pump(scope)
    assert (api.get("bookings/b").json()["status"], claims(scope)) == ("cancelled", [])


def test_changing_only_the_share_key_reserves(enforcing, api, scope):
    write(scope, activity("A", "R", share_key="exam"), activity("B", "R", share_key="exam"))

    assert refusal(api.change(activity("B", "R", share_key="other")))[:2] == (409, "resource_conflict")
    assert refusal(api.change(activity("B", "R")))[:2] == (409, "resource_conflict")
    assert_sound(scope)


def test_a_booking_keeps_the_acknowledged_share_key_and_no_other(booked, api, scope):
    write(scope, activity(FIRST, "R", share_key="exam"), activity("A", "R", share_key="exam"))
    deliver(scope)
    assert api.put("bookings/b", booking("location:R", title="Renamed", version=3)).status_code == 202
    pump(scope)
    assert Activity.objects.get(key=FIRST).share_key == "exam"

    api.delete("bookings/b", version=4)
    api.put("bookings/b", booking("location:S", version=5))
    send(scope, commands(scope).last())
    assert outcomes(scope)[-1] == "share_key_differs"


def test_a_late_confirmation_does_not_replace_newer_claims(enforcing, scope):
    with silent(LocalAuthority, "confirm"):
        write(scope, activity("A", "R"))
    write(scope, activity("A", "S"))
    assert claims(scope) == [("activity:A", "R", 9, "held"), ("activity:A", "S", 9, "confirmed")]

    sweep(scope, after_seconds=TOO_LONG)

    assert outcomes(scope) == ["confirmed", "confirmed"]
    assert claims(scope) == [("activity:A", "S", 9, "confirmed")]


def test_time_alone_never_frees_a_hold(enforcing, api, scope):
    with silent(LocalAuthority, "confirm"):
        write(scope, activity("A", "R"))
    with silent(LocalTimetabler, "void"):
        sweep(scope, after_seconds=TOO_LONG)

    assert refusal(api.put("bookings/b", booking("location:R")))[:2] == (409, "resource_conflict")
    assert Alert.objects.get(name="hold_unsettled", resolved_at=None).details["owners"] == ["activity:A"]
    sweep(scope, after_seconds=0)
    assert claims(scope) == [("activity:A", "R", 9, "confirmed")]
    assert not Alert.objects.filter(name="hold_unsettled", resolved_at=None).exists()


def test_a_lookup_that_finds_no_receipt_frees_nothing(enforcing, api, scope):
    api.put("bookings/b", booking("location:R"))
    assert settle_hold(scope, Reservation.objects.get().key) is None
    sweep(scope, after_seconds=10)

    assert refusal(api.change(activity("A", "R")))[:2] == (409, "resource_conflict")
    pump(scope)
    assert api.get("bookings/b").json()["status"] == "confirmed"


def test_a_hold_is_freed_by_a_void_which_its_late_command_cannot_pass(enforcing, api, scope):
    api.put("bookings/b", booking("location:R"))
    sweep(scope, after_seconds=TOO_LONG)
    write(scope, activity("A", "R"))
    send(scope, commands(scope).get())

    after = api.get("bookings/b").json()
    assert (after["status"], after["last_request"]["reason"]) == ("rejected", "lease_expired")
    assert (
        timetabler().verdict(scope.key, reservation_id=after["last_request"]["workflow_id"]).outcome
        == "voided"
    )
    assert_sound(scope)


def test_a_cancellation_never_expires(booked, api, scope):
    api.delete("bookings/b", version=2)
    sweep(scope, after_seconds=10**7)
    pump(scope)

    assert (api.get("bookings/b").json()["status"], claims(scope)) == ("cancelled", [])


def test_only_the_stream_moves_what_is_acknowledged(booked, api, scope):
    api.put("bookings/b", booking("location:R", at=hour(10), version=2))
    send(scope)
    sweep(scope, after_seconds=TOO_LONG)

    assert api.get("workflows/b").json()["stage"] == "awaiting_echo"
    assert (api.get("bookings/b").json()["status"], shown(api)) == ("pending", [(FIRST, 10, "pending")])
    write(scope, activity(FIRST, "R", at=hour(11)))
    deliver(scope)
    assert api.get("bookings/b").json()["start"] == "2027-02-01T11:00:00Z"
    assert shown(api) == [(FIRST, 11, "confirmed")]


@pytest.mark.parametrize("ending", ["confirmed", "cancelled"])
def test_a_workflow_closes_when_a_snapshot_passes_its_echo(enforcing, api, scope, ending):
    api.put("bookings/b", booking("location:R"))
    if ending == "cancelled":
        api.delete("bookings/b", version=2)
    with silent(LocalAuthority, "confirm"):
        send(scope)
    manage("seed_mirror", "--scope", scope.key, "--operator", "operator", "--reason", "A gap")
    sweep(scope, after_seconds=10)

    assert api.get("workflows/b").json()["stage"] == "closed"
    assert api.get("bookings/b").json()["status"] == ending
    assert_sound(scope)


def test_a_write_reads_the_mode_in_the_transaction_that_commits_it(enforcing, api, scope):
    with meanwhile(lambda: pause(scope)):
        assert refusal(api.change(activity("A", "R")))[:2] == (503, "paused")

    assert (outcomes(scope), claims(scope), Activity.objects.count()) == (["paused"], [], 0)


def test_a_reservation_is_rejected_once_timetabler_is_mirror_only(enforcing, api, scope):
    api.put("bookings/b", booking("location:S"))
    with meanwhile(lambda: go_mirror_only(scope)):
        write(scope, activity("A", "R"))
    send(scope)

    assert (outcomes(scope), claims(scope)) == (["mirror_only", "overtaken"], [])
    assert members(scope)[0].get("fencing_token") is None


def test_a_reservation_from_before_a_new_seed_is_rejected(enforcing, api, scope):
    api.put("bookings/b", booking("location:R"))
    go_mirror_only(scope)
    Opening.objects.all().delete()
    enforce(scope)
    send(scope)

    assert outcomes(scope) == ["superseded"]


def test_a_paused_timetabler_still_applies_commands(enforcing, api, scope):
    api.put("bookings/b", booking("location:R"))
    pause(scope)
    pump(scope)

    assert api.get("bookings/b").json()["status"] == "confirmed"


def test_a_mirror_only_timetabler_refuses_a_clash_with_a_booking_and_no_other(booked, api, scope):
    go_mirror_only(scope)

    refused = api.change(activity("A", "R"))
    assert refusal(refused)[:2] == (409, "resource_conflict")
    assert [row["owner"] for row in refused.json()["conflicts"]] == [FIRST]
    assert api.change(activity("A", "S"), activity("B", "S")).status_code == 200
    assert refusal(api.change(activity(FIRST, "S")))[:2] == (409, "resource_conflict")


def test_an_indirect_change_starts_again_if_it_would_now_touch_other_activities(enforcing, scope):
    write(scope, activity("A", "R", "S"))
    with meanwhile(lambda: write(scope, activity("B", "R", at=hour(12)))):
        write(scope, deleted("location", "R"))

    assert outcomes(scope) == ["confirmed", "overtaken", "confirmed", "confirmed"]
    assert claims(scope) == [("activity:A", "S", 9, "confirmed")]


def test_exclusive_cannot_change_on_a_place_with_allocations(booked, api):
    assert refusal(api.change(location("R", exclusive=False)))[:2] == (409, "not_allowed_now")
    assert api.change(location("S", exclusive=False)).status_code == 200


def test_a_command_reserved_while_its_place_was_shared_is_rejected_once_it_is_not(enforcing, api, scope):
    for id in "ab":
        assert api.put(f"bookings/{id}", booking("location:Online")).status_code == 202
    write(scope, location("Online"))
    pump(scope)

    assert outcomes(scope) == ["claims_differ"] * 2


def test_a_place_made_shared_waits_for_its_last_exclusive_claim_to_go(enforcing, api, scope):
    write(scope, activity("A", "R"))
    with silent(LocalAuthority, "confirm"):
        write(scope, deleted("activity", "A"))
    write(scope, location("R", exclusive=False))

    with silent(LocalAuthority, "confirm"):
        assert refusal(api.change(activity("B", "R")))[:2] == (503, "authority_unavailable")
    write(scope, activity("B", "R"), activity("C", "R"))
    assert_sound(scope)
