"""A process dies before and after every commit, send, port call and offset commit of a workflow.

Recovery is only what always runs: the publishers, the consumers from their offsets, and the sweeps.
"""

import itertools
import math
import uuid
from contextlib import closing
from datetime import date, timedelta
from functools import partial

import msgspec
import pytest

from apps.adapter.hold_recovery import holds, recover_overdue_holds
from apps.booking.bookings import BookingBody, cancel_booking, place_booking
from apps.booking.models import Booking, BookingRequest, Notice
from apps.booking.notices.sending import send_due
from apps.core.errors import ResourceConflict
from apps.core.models import Side
from apps.outbox.publisher import publish_pending
from tests.browser.proxy import running
from tests.crashes.dying import Kafka, Process, killed, raised
from tests.enforcing import commands, enforce, send
from tests.notices.tools import Receiver, for_chess, time_passes
from tests.protocol.oracle import Oracle
from tests.protocol.time_passes import leases_run_out, lookups_fall_due, publishers_time_out
from tests.support import OPERATOR, activity, booking, change_sets, deleted, displace, location, write

DAY = date(2027, 2, 1)
HOUR = (f"{DAY}T09:00", f"{DAY}T10:00")
CARRIAGE = {"commit", "send", "offset commit"}


class Site:
    """An enforcing scope with two rooms, and the processes that serve it."""

    def __init__(self, scope, kafka):
        self.scope, self.kafka, self.oracle = scope, kafka, Oracle(scope.pk)
        self.survivor = Process(kafka.call)

    def carry(self, process):
        for side, consumer in ((Side.BOOKING, "commands"), (Side.TIMETABLER, "adapter")):
            while change_sets(self.scope, side).exclude(status="published").exists():
                publish_pending(scope=self.scope, side=side, broker=process)
            process.consume(consumer)

    def journey(self, request):
        def work(process):
            request()
            self.carry(process)

        return work

    def sweep(self, *, expired):
        if expired:
            leases_run_out(holds(self.scope))
        recover_overdue_holds(self.scope)

    def recover(self, *, late):
        """Check what a death left, and recover. If that comes late, every lease has run out by then."""
        self.oracle.check_safe()
        if holds(self.scope).exists():
            for room in self.rooms():
                with pytest.raises(ResourceConflict):
                    write(self.scope, activity("rival", room, at=HOUR))
        publishers_time_out(self.scope)
        if late:
            self.sweep(expired=True)
        self.carry(self.survivor)
        self.sweep(expired=True)
        self.oracle.check_at_rest()

    def rooms(self):
        return [row.resource.removeprefix("location:") for row in self.oracle.timetable()]

    def book(self, id, version, room):
        if room is None:
            return cancel_booking(scope=self.scope, key=id, version=version, by=OPERATOR)
        body = msgspec.convert(booking(f"location:{room}", at=HOUR, version=version), BookingBody)
        return place_booking(scope=self.scope, key=id, body=body, by=OPERATOR)


@pytest.fixture
def site(transactional_db, scope, broker, settings, monkeypatch):
    monkeypatch.setattr(
        "apps.core.task_dispatch._quiet_until", math.inf
    )  # No worker is woken: only sweeps recover.
    suffix = uuid.uuid4().hex[:8]
    topics = {
        name: f"{settings.BRIDGE_TOPICS[name]}.{suffix}" for name in ("change-sets", "booking-commands")
    }
    settings.BRIDGE_TOPICS = settings.BRIDGE_TOPICS | topics
    settings.BRIDGE_KAFKA.create_topics(list(topics.values()), partitions=1)
    write(scope, location("R"), location("S"))
    enforce(scope)
    with closing(Kafka(broker, topics.values())) as kafka:
        site = Site(scope, kafka)
        site.carry(site.survivor)
        yield site
    with closing(settings.BRIDGE_KAFKA.admin()) as admin:
        admin.delete_topics(list(topics.values()))


def on_both_sides_of(kinds):
    return {f"{when} {kind}" for when in ("before", "after") for kind in kinds}


def test_a_timetabler_write_survives_a_death_at_every_boundary(site):
    scope, died_at = site.scope, set()
    for boundary, room in enumerate(itertools.cycle("RS"), 1):
        before, sequence = site.rooms(), change_sets(scope).count()
        move = partial(write, scope, activity("A", room, at=HOUR), request_id=f"move-{boundary}")
        if not (name := raised(site.kafka, boundary, site.journey(move))):
            break
        died_at.add(name)
        committed = change_sets(scope).count() > sequence

        site.recover(late=False)

        assert site.rooms() == ([room] if committed else before), (boundary, name)
        assert move().source_sequence == sequence + 1, (boundary, name)
        if not committed:
            site.carry(site.survivor)
        assert (site.rooms(), change_sets(scope).count()) == ([room], sequence + 1), (boundary, name)
    site.oracle.check_at_rest()
    assert died_at >= on_both_sides_of({*CARRIAGE, "port call reserve", "port call confirm"})


def test_a_displacement_is_whole_or_undone_after_a_death_at_every_boundary(site):
    scope, died_at = site.scope, set()
    for boundary in itertools.count(1):
        write(scope, deleted("activity", "A"))
        site.book(f"b{boundary}", 1, "R")
        site.carry(site.survivor)
        booked, notices = f"booking:b{boundary}/{DAY}", Notice.objects.filter(booking__key=f"b{boundary}")
        take = partial(displace, scope, activity("A", "R", at=HOUR), request_id=f"take-{boundary}")
        site.oracle.displacements.asked_for.add(f"take-{boundary}")
        if not (name := raised(site.kafka, boundary, site.journey(take))):
            break
        died_at.add(name)

        site.recover(late=False)

        owners = [row.owner for row in site.oracle.timetable()]
        assert (owners, notices.count()) in (([booked], 0), (["activity:A"], 1)), (boundary, name)
        assert take().displaced == [booked], (boundary, name)
        site.carry(site.survivor)
        assert notices.count() == 1, (boundary, name)
    site.recover(late=False)
    assert died_at >= on_both_sides_of({*CARRIAGE, "port call reserve", "port call confirm"})


def survive_as_a_booking(site, death, boundary, id, room, *, late):
    """Die during a booking's next request, recover, and repeat the request as its user would."""
    requests = BookingRequest.objects.filter(booking__scope=site.scope, booking__key=id).order_by("version")
    version, before, sequence = requests.count() + 1, site.rooms(), change_sets(site.scope).count()
    request = partial(site.book, id, version, room)
    name = death(site.kafka, boundary, site.journey(request))
    accepted, committed = requests.count() == version, change_sets(site.scope).count() > sequence

    site.recover(late=late)

    # Only a lease that ran out before Timetabler's commit loses a request, and a cancellation has none.
    voided = bool(late and room and accepted and not committed)
    wanted = [room] if room else []
    assert site.rooms() == (wanted if accepted and not voided else before), (boundary, name)
    request()
    if voided:
        assert (requests.last().outcome, requests.last().reason) == ("voided", "lease_expired")
        site.book(id, version + 1, room)
    if voided or not accepted:
        site.carry(site.survivor)
    assert (requests.count(), requests.last().outcome) == (version + voided, "applied"), (boundary, name)
    assert (site.rooms(), change_sets(site.scope).count()) == (wanted, sequence + 1), (boundary, name)
    return name


def test_a_booking_is_created_changed_and_cancelled_through_a_death_at_every_boundary(site):
    life = [("create", "R", raised, False), ("change", "S", killed, True), ("cancel", None, raised, True)]
    died_at = {action: set() for action, *_ in life}
    for boundary in itertools.count(1):
        names = {
            action: survive_as_a_booking(site, death, boundary, f"b{boundary}", room, late=late)
            for action, room, death, late in life
        }
        if not any(names.values()):
            break
        for action, name in names.items():
            died_at[action].add(name)
    for names in died_at.values():
        assert names >= on_both_sides_of({*CARRIAGE, "port call reservations", "port call conclude"})


@pytest.mark.parametrize("committed", [False, True], ids=["void and release", "look up and confirm"])
def test_the_sweep_itself_survives_a_crash_at_every_boundary(site, committed, monkeypatch):
    monkeypatch.setattr("apps.timetable.booking_commands.handler.tell_authority_of_all", lambda *_: None)
    died_at = set()
    for boundary, room in enumerate(itertools.cycle("RS"), 1):
        site.book("b", boundary, room)
        if committed:
            send(site.scope, commands(site.scope).last())
        lookups_fall_due(site.scope)
        if not committed:
            leases_run_out(holds(site.scope))
        name = raised(site.kafka, boundary, lambda _: recover_overdue_holds(site.scope))
        site.recover(late=True)
        assert site.rooms() == ([room] if committed else []), (boundary, name)
        if not name:
            break
        died_at.add(name)
    assert died_at >= on_both_sides_of({"commit", "port call verdict" if committed else "port call void"})


@pytest.mark.parametrize(("room", "death"), [("local:den", killed), ("location:R", raised)])
def test_no_death_between_a_booking_and_its_messages_loses_one(site, api, mailbox, room, death):
    scope, copies = site.scope, set()
    api.put("resources/den", {"name": "Den"})

    def send_all():
        send_due()
        send_due(receiver.webhook.pk)

    with running(Receiver()) as receiver:
        receiver.follow(scope)
        for boundary in itertools.count(1):
            day = DAY + timedelta(boundary)
            body = msgspec.convert(for_chess(room, at=(f"{day}T09:00", f"{day}T10:00")), BookingBody)
            request = partial(place_booking, scope=scope, key=f"b{boundary}", body=body, by=OPERATOR)
            mailbox.received.clear()
            receiver.posts.clear()
            journey = site.journey(request)
            if not (name := death(site.kafka, boundary, lambda it, go=journey: (go(it), send_all()))):
                break

            publishers_time_out(scope)
            site.carry(site.survivor)
            time_passes()
            send_all()

            booked = Booking.objects.filter(key=f"b{boundary}", status="confirmed").count()
            mails = [mail["message-id"] for mail in mailbox.received]
            posts = [headers["webhook-id"] for headers, _ in receiver.posts]
            assert len(set(mails)) == len(set(posts)) == booked, (boundary, name)
            copies.add((len(mails), len(posts)))
    # It died before the booking's commit, after it, and between each send and the record of it.
    assert copies == {(0, 0), (1, 1), (2, 1), (1, 2)}
