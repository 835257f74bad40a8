"""Every way of settling a booking writes its notice once, and only for somebody who would read it."""

from datetime import UTC, date, datetime
from functools import partial

import pytest

from apps.adapter.hold_recovery import recover_overdue_holds
from apps.adapter.inbox import receive_records
from apps.booking.accounts import acting_for_self, organiser_of
from apps.booking.bookings import cancel_occurrence
from apps.booking.catalogue.merges import merge_resources
from apps.booking.catalogue.own_resources import add_closure, remove_closure
from apps.booking.imports.loader import import_bookings
from apps.booking.models import Allocation, Booking, Mirror
from apps.booking.notices.models import Notice
from apps.booking.notices.offers import prospects_of
from apps.core.imports.drafts import Options
from apps.cutover.reinstatement import end_open_work
from apps.reconciliation.reconciler import reconcile, seed_mirror
from apps.timetable.catalogue.merges import merge_entities
from apps.timetable.write.reemission import reemit_activities
from tests.admin.people import make_user
from tests.booking_imports.support import CHESS, as_file
from tests.enforcing import pump, send
from tests.mail import text_of
from tests.notices.tools import events_in, for_chess, to_tell
from tests.shared_bookings.tools import FIRST, TOO_LONG, WEEKLY, hour, sweep
from tests.support import (
    OPERATOR,
    activity,
    booking,
    change_sets,
    deliver,
    location,
    record,
    recorded_sql,
    write,
)
from timetabler_bridge.states import Closure, as_json

pytestmark = pytest.mark.usefixtures("rooms")
SHUT = Closure("2027-02-08T00:00:00Z", "2027-02-09T00:00:00Z", "Repainting")


def kinds():
    return list(Notice.objects.order_by("pk").values_list("kind", flat=True))


def offered(scope):
    prospects = prospects_of(Notice.objects.latest("pk"), scope.now())
    return [room.key.partition(":")[2] for each in prospects for room in each.offers]


def test_a_booking_that_nobody_follows_costs_one_query_and_no_row(scope, api):
    def about_notices(work):
        with recorded_sql() as statements:
            work()
        return sum(
            any(f"booking_{x}" in each for x in ("webhook", "notice", "message")) for each in statements
        )

    assert about_notices(lambda: api.put("bookings/a", booking("local:den"))) == 1
    assert about_notices(lambda: api.put("bookings/b", booking("location:R"))) == 0
    assert about_notices(lambda: pump(scope)) == 1
    assert kinds() == []


def test_a_refused_or_repeated_request_writes_no_notice(api):
    for key in ("b", "b", "rival"):
        api.put(f"bookings/{key}", for_chess("local:den"))
    assert kinds() == ["confirmed"]


@pytest.mark.parametrize("by_snapshot", [False, True])
def test_a_confirmation_is_written_once_through_repeats_snapshots_and_repairs(scope, api, by_snapshot):
    api.put("bookings/b", for_chess("location:R"))
    send(scope)
    if by_snapshot:
        seed_mirror(scope=scope, by=OPERATOR)
        recover_overdue_holds(scope)
    deliver(scope)
    receive_records([record(scope.key, change_sets(scope).last().payload)])
    Mirror.objects.filter(aggregate_id=FIRST).delete()
    Allocation.objects.all().delete()
    reconcile(scope=scope, repair=True, by=OPERATOR)
    reemit_activities(scope=scope, versions={FIRST: 1}, restore=False, by=OPERATOR)
    deliver(scope)
    assert kinds() == ["confirmed"]


def test_a_request_that_a_recovery_grants_is_confirmed(scope, api):
    api.put("bookings/b", for_chess("location:R"))
    end_open_work(scope, OPERATOR)
    assert kinds() == ["confirmed"]


def test_a_rejection_gives_its_reason_and_other_rooms(scope, api, mailbox, receiver):
    receiver.follow(scope)
    write(scope, location("R", closures=as_json([SHUT])))
    api.put("bookings/b", for_chess("location:R", at=hour(9, day=8)))
    pump(scope)
    recover_overdue_holds(scope)

    assert (kinds(), to_tell()) == (["rejected"], ["rejected"])
    [mail] = mailbox.collect()
    assert "A room had just been closed" in text_of(mail)
    assert "- Room S (30 seats)\n  Take it" in text_of(mail)
    assert list(mail.iter_attachments()) == []
    assert receiver.collect() == [("booking.rejected", "rejected")]
    assert receiver.verified()[0]["data"]["reason"] == "resource_closed"


@pytest.mark.parametrize("day", [1, 2])
def test_a_change_that_expires_says_what_is_still_booked(scope, api, mailbox, day):
    api.put("bookings/b", for_chess("location:R"))
    pump(scope)
    api.put("bookings/b", for_chess("location:S", at=hour(14, day), version=2))
    sweep(scope, after_seconds=TOO_LONG)
    _, expired = mailbox.collect()
    assert "It did not reach the timetable in time" in text_of(expired)
    assert "Asked for Room S. Still booked: Room R, Mon 1 Feb 2027, 09:00 to 10:00." in text_of(expired)


@pytest.mark.parametrize("room", ["local:den", "location:R"])
def test_ones_own_change_updates_the_calendar_but_only_the_offices_is_bad_news(scope, api, mailbox, room):
    person = make_user(email="chess@example.org")
    api.put("bookings/b", booking(room, rrule=WEEKLY))
    pump(scope)
    Booking.objects.update(organiser=organiser_of(scope, person))
    cancel = partial(cancel_occurrence, scope=scope, key="b")
    cancel(day=date(2027, 2, 1), version=2, by=acting_for_self(person))
    cancel(day=date(2027, 2, 8), version=3, by=OPERATOR)
    pump(scope)

    assert to_tell() == ["cancelled"]
    own, offices = mailbox.collect()
    assert "You cancelled one date of your booking." in text_of(own)
    assert "The booking office cancelled one date of your booking." in text_of(offices)
    assert events_in(own)[0] == events_in(offices)[0] == "CANCEL"


def calendar_news(mails):
    return [
        (*mail.recipients, mail["subject"].partition(":")[0], event.start.day, event["status"])
        for mail in mails
        for event in (events_in(mail)[1] if mail.is_multipart() else ())
    ]


def test_a_handover_moves_the_dates_to_come_between_two_calendars(api, mailbox, calendar_clock):
    api.put("bookings/b", for_chess("local:den", rrule=WEEKLY))
    api.patch("bookings/b", {"version": 2, "organiser": {"name": "Chess", "email": "Chess@example.org"}})
    assert len(mailbox.collect()) == 1  # A new name at the same address is no handover.
    calendar_clock.time = datetime(2027, 2, 2, tzinfo=UTC)
    shorter = {"rrule": "FREQ=WEEKLY;COUNT=2", "organiser": {"email": "club@example.org"}}
    api.put("bookings/b", for_chess("local:den", version=3, **shorter))
    mails = mailbox.collect()
    assert calendar_news(mails) == [
        ("club@example.org", "Booked for you", 8, "CONFIRMED"),
        ("Chess@example.org", "No longer yours", 8, "CANCELLED"),
        ("Chess@example.org", "No longer yours", 15, "CANCELLED"),
    ]
    assert "/book/" not in text_of(mails[1])


def test_a_handover_that_is_turned_down_is_undone_in_both_calendars(scope, api, mailbox):
    api.put("bookings/b", for_chess("location:R"))
    pump(scope)
    mails = mailbox.collect()
    api.put("bookings/b", for_chess("location:S", version=2, organiser={"email": "club@example.org"}))
    mails += mailbox.collect()
    sweep(scope, after_seconds=TOO_LONG)
    mails += mailbox.collect()
    assert [(to[:5], status) for to, *_, status in calendar_news(mails)] == [
        ("chess", "CONFIRMED"),
        *[("club@", "CONFIRMED"), ("chess", "CANCELLED")],
        *[("chess", "CONFIRMED"), ("club@", "CANCELLED")],
    ]
    assert [events_in(each)[1][0]["sequence"] for each in mails[:5]] == [2, 3, 3, 4, 4]


def test_correcting_a_refused_address_sends_it_nothing_more(api, mailbox):
    mailbox.refusals["chess@example.org"] = "550 No such user"
    api.put("bookings/b", for_chess("local:den"))
    mailbox.collect()
    api.patch("bookings/b", {"version": 2, "organiser": {"email": "club@example.org"}})
    assert kinds() == ["confirmed", "handed_over"]


def test_what_is_no_news_to_an_organiser_still_reaches_a_webhook(scope, api, mailbox, receiver):
    api.put("bookings/a", for_chess("local:nook"))
    api.put("bookings/b", for_chess("location:R"))
    pump(scope)
    mailbox.collect()
    receiver.follow(scope)
    merge_resources(scope=scope, dropped="nook", kept="den", by=OPERATOR)
    merge_entities(scope=scope, kind="location", dropped="R", kept="S", form_id="form", by=OPERATOR)
    write(scope, activity(FIRST, "S", name="Renamed"))
    deliver(scope)
    api.put("bookings/past", for_chess("local:den", at=("2019-02-01T09:00", "2019-02-01T10:00")))
    assert [type for type, _ in receiver.collect()] == [*["booking.changed"] * 3, "booking.confirmed"]
    assert (mailbox.collect(), to_tell()) == ([], [])


def test_an_import_sends_no_mail_and_says_so(scope, api, mailbox, receiver):
    receiver.follow(scope)
    content = as_file(CHESS, CHESS.replace("Den", "Room R"))
    report = import_bookings(
        scope=scope, by=OPERATOR, filename="old.csv", content=content, options=Options(), since=None
    )
    pump(scope)
    assert any("No mail is sent for imported bookings" in each for each in report.warnings)
    assert (mailbox.collect(), receiver.collect()) == ([], [("booking.confirmed", "confirmed")] * 2)
    api.delete(f"bookings/{Booking.objects.get(shared=False).key}", version=2)
    assert len(mailbox.collect()) == 1


def test_a_closure_of_timetablers_reaches_through_parts_once(scope, api, mailbox, receiver):
    api.put("bookings/b", for_chess("location:hall", rrule=WEEKLY))
    api.put("bookings/c", for_chess("location:R", rrule=WEEKLY))
    pump(scope)
    mailbox.collect()
    receiver.follow(scope)
    for name in ("Room east", "East half"):
        write(scope, location("east", name=name, closures=as_json([SHUT])))
        deliver(scope)

    assert (to_tell(), sorted(offered(scope))) == (["closed"], ["S", "west"])
    [mail] = mailbox.collect()
    assert "- Mon 8 Feb 2027, 09:00 to 10:00. Room east is closed, Mon 8 Feb 2027 (Repainting)." in text_of(
        mail
    )
    assert "Take it" in text_of(mail)
    assert receiver.collect() == [("booking.changed", "closed")]
    write(scope, location("east"))
    deliver(scope)
    assert offered(scope) == []


@pytest.mark.parametrize("how", ["closure", "state", "parts", "merge"])
def test_any_change_to_our_own_rooms_that_catches_a_date_is_noticed(scope, api, how):
    api.put("resources/shed", {"name": "Shed", "closures": as_json([SHUT])})
    api.put("bookings/b", for_chess("local:den", rrule=WEEKLY))
    {
        "closure": lambda: add_closure(scope=scope, ids=["barn", "den"], closure=SHUT, by=OPERATOR),
        "state": lambda: api.put(
            "resources/den", {"name": "Den", "capacity": 9, "closures": as_json([SHUT])}
        ),
        "parts": lambda: api.put(
            "resources/shed", {"name": "Shed", "parts": ["den"], "closures": as_json([SHUT])}
        ),
        "merge": lambda: merge_resources(scope=scope, dropped="den", kept="shed", by=OPERATOR),
    }[how]()
    assert kinds() == ["confirmed", "closed"]
    assert [each.day.day for each in Notice.objects.latest("pk").changes] == [8]
    assert offered(scope)[0] == "nook"


def test_a_room_that_is_closed_again_is_noticed_again(scope, api):
    api.put("bookings/b", for_chess("local:den", rrule=WEEKLY))
    for step in (add_closure, add_closure, remove_closure, add_closure):
        step(scope=scope, ids=["den"], closure=SHUT, by=OPERATOR)
    assert kinds() == ["confirmed", "closed", "closed"]
