"""The first write after a restore finds it, and nothing else is mistaken for one."""

import dataclasses
import socket
import uuid

import msgspec
import pytest
from django.conf import settings
from django.db.models.functions import Now

from apps.adapter.hold_recovery import settle_hold
from apps.adapter.inbox import receive_records
from apps.adapter.port import LocalAuthority
from apps.core.continuity import CHECK_INTERVAL, database_identity
from apps.core.errors import NotFound
from apps.core.models import AuditEntry, Continuity, HeldRecord
from apps.core.restore_check import check_for_restore
from apps.cutover.tasks import sweep_restores
from apps.outbox.models import Delivery
from apps.outbox.publisher import publish_pending
from apps.timetable.models import Activity
from apps.timetable.port import LocalTimetabler
from tests.cutover.support import LATER, book, both, perform, refused, run
from tests.enforcing import commands, pump, send
from tests.restores.support import BOOKING, BOTH, TIMETABLER, behind, dump, flow, restart, restore
from tests.shared_bookings.tools import assert_sound, silent
from tests.support import activity, change_sets, deliver, location, record, write
from timetabler_bridge import wire

PAUSED, ENFORCING = ("paused", "paused"), ("enforcing", "enforcing")


def change(api, *changes):
    reply = api.change(*changes).json()
    return reply.get("code") or reply["outcome"]


FIRST = {
    "booking": lambda api: book(api, "late"),
    "class": lambda api: change(api, activity("Late", "R2")),
}


@pytest.mark.parametrize(
    ("sides", "first", "expected"),
    [
        (BOOKING, "booking", "Resource Booking is behind Timetabler"),
        (BOOKING, "class", "Resource Booking is behind Timetabler"),
        (TIMETABLER, "class", "Timetabler is behind Resource Booking"),
        (BOTH, "booking", "Timetabler is behind Kafka"),
    ],
)
def test_the_first_write_after_a_restore_pauses_the_scope(enforcing, api, broker, sides, first, expected):
    backup = dump()
    write(enforcing, activity("Forgotten", "R2"))
    flow(enforcing, broker)
    restore(backup, sides)

    assert FIRST[first](api) == "paused"

    assert (both(enforcing), behind(enforcing)) == (PAUSED, {expected})
    assert AuditEntry.objects.filter(scope=enforcing, action="restore.detect").count() == 2
    for ending in ("resume", "mirror-only"):
        assert "`recover`" in refused(enforcing, f"rollback run --to {ending}")[0]


def test_the_adapter_catching_up_does_not_hide_what_the_ledger_has_forgotten(enforcing, api):
    backup = dump()
    write(enforcing, activity("Forgotten", "R2"))
    restore(backup, BOOKING)
    deliver(enforcing)

    assert (book(api), behind(enforcing)) == ("paused", {"Resource Booking is behind Timetabler"})


def test_a_command_from_before_the_restore_is_not_committed_on_top_of_a_forgotten_class(enforcing, api):
    book(api)
    backup, command = dump(), commands(enforcing).last()
    api.delete("bookings/b", version=2)
    pump(enforcing)
    write(enforcing, activity("Forgotten", "R2"))
    restore(backup, TIMETABLER)

    send(enforcing, command)

    assert list(Activity.objects.values_list("key", flat=True)) == ["A1"]
    assert (HeldRecord.objects.get().state, both(enforcing)) == ("parked", PAUSED)


def test_an_accepted_booking_that_only_kafka_remembers_is_noticed_by_the_sweep(enforcing, api, broker):
    backup = dump()
    book(api)
    publish_pending(scope=enforcing, side="booking", broker=broker)
    restore(backup, BOTH)

    sweep_restores()

    assert (both(enforcing), behind(enforcing)) == (PAUSED, {"Resource Booking is behind Kafka"})


def test_a_timetabler_from_before_the_cutover_does_not_write_unreserved(term, api):
    backup = dump()
    run(term, "cutover run")
    restore(backup, TIMETABLER)

    with silent(LocalAuthority, "memory"):
        assert change(api, activity("A2", "R2")) == "paused"
    assert change(api, activity("A2", "R2")) == "paused"
    assert behind(term) == {"Timetabler is behind Resource Booking"}


def test_a_loaded_dump_waits_for_kafka_and_goes_on_if_nothing_was_lost(enforcing, api, kafka_down):
    restore(dump(), BOTH)
    outage = kafka_down()
    assert (book(api), both(enforcing)) == ("paused", ENFORCING)

    outage.undo()

    assert (book(api), behind(enforcing)) == ("pending", set())


def test_a_restart_does_not_wait_for_kafka_which_is_asked_later(enforcing, api, broker, kafka_down):
    backup = dump()
    write(enforcing, activity("Forgotten", "R3"))
    flow(enforcing, broker)
    restore(backup, BOTH)
    Continuity.objects.update(copy=database_identity(enforcing).copy)  # As when its files are put back.
    restart()
    outage = kafka_down()
    assert (book(api), change(api, activity("Reusing", "R1", at=LATER))) == ("pending", "applied")

    outage.undo()
    flow(enforcing, broker)
    Continuity.objects.update(checked_at=Now() - CHECK_INTERVAL)
    sweep_restores()

    assert behind(enforcing) == {"Timetabler is behind Kafka"}


def test_lag_repeats_lost_acknowledgements_and_strange_records_pause_nothing(enforcing, api, broker):
    last = change_sets(enforcing).last().envelope()
    id = str(uuid.uuid4())
    strange = {"event_id": id, "source_transaction_id": id, "source_sequence": last.source_sequence + 1}
    forged = wire.canonical_json(wire.seal(msgspec.structs.replace(last, **strange)))
    moved = wire.canonical_json(msgspec.structs.replace(last, source_sequence=999))
    for topic in ("change-sets", "booking-commands"):
        for value in (forged, moved, wire.canonical_json(last), b"\xff", b'{"event_id": 1}'):
            broker.send(topic=settings.BRIDGE_TOPICS[topic], key=enforcing.key, value=value, headers={})
    receive_records([record(enforcing.key, forged)])
    with silent(LocalAuthority, "confirm"):
        write(enforcing, activity("Unconfirmed", "R3"))
    book(api)
    Delivery.objects.update(published_sequence=0)

    for upset in (restart, lambda: restore(dump(), BOTH)):
        upset()
        check_for_restore(enforcing)
        assert (both(enforcing), behind(enforcing)) == (ENFORCING, set())
    assert book(api, "c", at=LATER) == "pending"


def test_no_stage_of_a_cutover_or_a_rollback_looks_like_a_restore(term, monkeypatch):
    def check():
        restart()
        check_for_restore(term)
        assert behind(term) == set()

    perform(term, "cutover", "gates pause drain reconcile verify")
    with silent(LocalTimetabler, "set_token_floor"):
        refused(term, "cutover seed")
    check()
    for line in (
        "cutover seed",
        "cutover enforce-timetabler",
        "cutover run",
        "rollback run --to mirror-only",
    ):
        run(term, line)
        check()
    write(term, activity("Unreserved", "R2"))
    check()


def test_a_mirror_only_timetabler_needs_nobody_after_a_restart(term, api, settings):
    restart()
    with socket.socket() as closed, silent(LocalAuthority, "memory"):
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        settings.BRIDGE_KAFKA = dataclasses.replace(settings.BRIDGE_KAFKA, bootstrap_servers=address)
        assert change(api, location("R4")) == "applied"
    assert Continuity.objects.get(side="timetabler").owes_kafka


def test_a_timetabler_of_the_earlier_release_is_still_a_witness(enforcing, api, monkeypatch):
    def no_such_route(*_, **__):
        raise NotFound()

    backup = dump()
    write(enforcing, activity("Forgotten", "R2"))
    monkeypatch.setattr(LocalTimetabler, "compare", no_such_route)
    restart()
    assert book(api, at=LATER) == "pending"

    restore(backup, BOOKING)

    assert book(api) == "paused"


def test_a_dump_that_is_loaded_under_another_secret_key_is_still_compared(enforcing, api, broker, settings):
    backup = dump()
    write(enforcing, activity("Forgotten", "R2"))
    flow(enforcing, broker)
    restore(backup, BOTH)
    settings.SECRET_KEY = "another installation's"

    assert (book(api), behind(enforcing)) == ("paused", {"Timetabler is behind Kafka"})


def test_a_command_stays_void_though_timetabler_has_forgotten_voiding_it(enforcing, api):
    book(api, "voided")
    backup = dump()
    settle_hold(enforcing, api.get("workflows/voided").json()["id"], void_reason="voided_by_operator")
    assert book(api, "next") == "pending"
    restore(backup, TIMETABLER)

    pump(enforcing)

    assert sorted(Activity.objects.values_list("key", flat=True)) == ["A1", "booking:next/2027-02-01"]
    assert_sound(enforcing)
