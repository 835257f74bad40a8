"""Bookings of Timetabler's rooms, from before a cutover to after it."""

from datetime import date

import pytest

from apps.adapter.workflows import open_workflows
from apps.booking.imports import loader, placing
from apps.booking.imports.models import ImportedBooking
from apps.booking.imports.tasks import sweep_waiting_bookings
from apps.booking.models import Booking, Opening
from apps.core.models import Alert
from apps.cutover import steps
from apps.cutover.models import StepRecord
from apps.timetable.catalogue.merges import merge_entities
from tests.booking_imports.support import CHESS, WEEKLY, booked, calendar, causes, counts, warned
from tests.cutover.support import book, perform, refused, run
from tests.enforcing import pump
from tests.protocol.network import Crash
from tests.support import OPERATOR, activity, deleted, deliver, location, write

TALK = "Talk,Hall,2027-02-02,18:00,19:00,Debating Society,debate@example.org"
AT_TALK = ("2027-02-02T18:00", "2027-02-02T19:00")
TO_CANARY = "gates pause drain reconcile verify seed enforce-timetabler enforce-booking ingress-on canary"


def states():
    return sorted(ImportedBooking.objects.values_list("state", flat=True))


def alerts():
    return list(Alert.objects.filter(resolved_at=None).values_list("name", flat=True))


def test_they_wait_and_are_confirmed_before_any_room_is_opened(carried, api, load, monkeypatch):
    report = load(CHESS, TALK)
    assert (counts(report), booked(carried)) == ((2, 1, 0, 0), ["den 02-01 18:00-19:00"])
    assert counts(load(TALK)) == (0, 0, 1, 0)
    assert "the waiting booking “Talk”" in causes(load("Other,Hall,2027-02-02,18:30,20:00"))["row 2"]
    free = api.get("free-rooms", **dict(zip(("from", "to"), AT_TALK, strict=True))).json()["results"]
    assert [room["id"] for room in free] == ["location:lab"]
    real, seen = Opening.objects.bulk_create, []
    monkeypatch.setattr(
        Opening.objects,
        "bulk_create",
        lambda *rows, **how: (seen.append(Booking.objects.get(title="Talk").status), real(*rows, **how)),
    )

    assert run(carried, "cutover run") == {"mode": "enforcing", "conflicts": []}

    assert seen == ["confirmed"]
    assert Booking.objects.get(title="Talk").organiser.email == "debate@example.org"
    assert StepRecord.objects.get(step="open").details == {"patterns": ["*"], "bookings_placed": 1}
    assert (states(), book(api, room="hall", at=AT_TALK)) == (["placed", "placed"], "resource_conflict")
    assert counts(load(CHESS, TALK)) == (0, 0, 2, 0)


def test_a_clash_with_a_class_blocks_cutover_until_that_date_is_withdrawn(carried, api, load):
    row = "Talk,Hall,Mon,2027-02-01,2027-02-15,09:30,10:30"
    report = load(row, headings=WEEKLY)
    assert (counts(report), warned(report, "row 2 with the class “Algebra”")) == ((1, 1, 0, 0), True)
    waiting = ImportedBooking.objects.get()
    [clash] = api.get("clashes").json()["results"]
    assert clash["owners"] == ["activity:A1", f"booking:{waiting.key}/2027-02-01"]
    message, blocked = refused(carried, "cutover run")
    assert (blocked, "withdraw" in message) == ({"mode": "mirror_only", "conflicts": [clash]}, True)

    placing.withdraw(booking=waiting, days=[date(2027, 2, 1)], by=OPERATOR)

    assert counts(load(row, headings=WEEKLY)) == (0, 0, 1, 0)
    assert run(carried, "cutover run")["mode"] == "enforcing"
    assert booked(carried) == ["hall 02-08 09:30-10:30", "hall 02-15 09:30-10:30"]


def test_a_waiting_booking_follows_its_room_into_a_merge(carried, api, load):
    load("Talk,The Lab,2027-02-01,09:00,10:00")
    assert api.get("clashes").json()["results"] == []
    merge_entities(scope=carried, kind="location", dropped="lab", kept="hall", form_id="f", by=OPERATOR)
    deliver(carried)
    assert len(api.get("clashes").json()["results"]) == 1
    assert counts(load("Talk,The Lab,2027-02-01,09:00,10:00")) == (0, 0, 1, 0)
    write(carried, deleted("activity", "A1"))
    run(carried, "cutover run")
    assert booked(carried) == ["hall 02-01 09:00-10:00"]


def test_what_cannot_be_placed_is_reported_kept_and_tried_again(carried, load):
    rows = [
        "Talk,Hall,Tue,2027-02-02,2027-02-09,18:00,19:00",
        "Demo,The Lab,Tue,2027-02-02,2027-02-02,18:00,19:00",
    ]
    load(*rows, headings=WEEKLY)
    perform(carried, "cutover", TO_CANARY)
    write(carried, activity("late", "hall", name="Late class", at=AT_TALK), deleted("location", "lab"))
    deliver(carried)

    report = run(carried, "cutover open *")

    gone, taken = report["bookings_not_placed"]
    assert "Demo (bookings.csv, row 3): A room or person that it names has been deleted" in gone
    assert "Talk (bookings.csv, row 2): It clashes with the class “Late class”" in taken
    assert (booked(carried), alerts()) == (["hall 02-09 18:00-19:00"], ["imported_bookings_not_placed"])
    write(carried, deleted("activity", "late"))
    deliver(carried)
    assert counts(load(*rows, headings=WEEKLY)) == (1, 0, 0, 1)
    placing.withdraw(booking=ImportedBooking.objects.get(state="not_placed"), by=OPERATOR)
    assert (len(booked(carried)), alerts()) == (2, [])


def test_one_that_timetabler_turns_down_is_not_placed_and_can_be_tried_again(live, load):
    closure = {"start": "2027-02-02T00:00", "end": "2027-02-03T00:00"}
    write(live, location("hall", name="Hall", closures=[closure]))  # Resource Booking has yet to hear.
    load(TALK)
    pump(live)
    run(live, "cutover open *")
    assert (states(), "imported_bookings_not_placed" in alerts()) == (["not_placed"], True)
    write(live, location("hall", name="Hall"))
    deliver(live)
    placing.try_again(booking=ImportedBooking.objects.get(), by=OPERATOR)
    pump(live)
    sweep_waiting_bookings()
    assert (states(), booked(live)) == (["placed"], ["hall 02-02 18:00-19:00"])


def test_rooms_opened_in_groups_and_an_import_between_them(carried, load):
    load(TALK)
    perform(carried, "cutover", TO_CANARY)
    run(carried, "cutover open location:lab")
    assert booked(carried) == ["hall 02-02 18:00-19:00"]
    report = load(
        "A,Hall,2027-02-03,9:00,10:00", "B,The Lab,2027-02-03,9:00,10:00", "C,Hall,2027-02-01,9:00,10:00"
    )
    assert (counts(report), "the class “Algebra”" in causes(report)["row 4"]) == ((2, 1, 0, 1), True)
    sweep_waiting_bookings()
    assert "waiting" in states()
    run(carried, "cutover open location:hall")
    assert (states(), len(booked(carried))) == (["placed"] * 3, 3)


def test_an_import_that_comes_just_before_the_rooms_open_is_placed_first(carried, load, monkeypatch):
    real, late = steps.place_waiting_bookings, [TALK]

    def overtaken(scope):
        placed = real(scope)
        if late:
            assert load(late.pop())["waiting"] == 1
        return placed

    monkeypatch.setattr(steps, "place_waiting_bookings", overtaken)
    run(carried, "cutover run")
    assert states() == ["placed"]


def test_a_cutover_that_dies_while_placing_opens_nothing_and_is_repeated(carried, load, monkeypatch):
    event = "UID:u SUMMARY:Talk DURATION:PT1H LOCATION:Hall"
    load(
        calendar(
            f"{event} DTSTART:20270202T180000 RRULE:FREQ=WEEKLY;COUNT=2",
            f"{event} RECURRENCE-ID:20270209T180000 DTSTART:20270210T180000",
        )
    )

    def die(**arguments):
        raise Crash

    with monkeypatch.context() as patch:
        patch.setattr(placing, "place_occurrence", die)
        with pytest.raises(Crash):
            run(carried, "cutover run")
    assert run(carried, "cutover status")["opened"] == []
    assert run(carried, "cutover run") == {"mode": "enforcing", "conflicts": []}
    assert booked(carried) == ["hall 02-02 18:00-19:00", "hall 02-10 18:00-19:00"]
    assert (states(), Booking.objects.get(title="Talk").status) == (["placed"], "confirmed")


def test_what_a_rollback_voids_or_finds_waiting_is_placed_by_the_second_cutover(live, load, settings):
    load(TALK)
    usual, settings.BRIDGE_CUTOVER_WAIT_SECONDS = settings.BRIDGE_CUTOVER_WAIT_SECONDS, 0
    run(live, "rollback run --to mirror-only")
    settings.BRIDGE_CUTOVER_WAIT_SECONDS = usual
    assert (booked(live), counts(load("Later,Hall,2027-02-03,18:00,19:00"))) == ([], (1, 1, 0, 0))
    assert states() == ["waiting", "waiting"]
    run(live, "cutover run")
    assert booked(live) == ["hall 02-02 18:00-19:00", "hall 02-03 18:00-19:00"]


def test_an_import_during_a_pause_is_placed_when_it_ends(live, load):
    run(live, "rollback run")
    assert counts(load(TALK)) == (1, 1, 0, 0)
    run(live, "rollback run --to resume")
    sweep_waiting_bookings()
    assert booked(live) == ["hall 02-02 18:00-19:00"]


def test_an_import_leaves_half_of_the_backlog_to_people(live, api, load, settings, monkeypatch):
    settings.BRIDGE_MAX_WAITING_BOOKINGS = 4
    rows = [f"Talk {day},Hall,2027-03-{day:02},18:00,19:00" for day in range(1, 10)]
    with monkeypatch.context() as patch:
        patch.setattr(loader, "STALL_SECONDS", 0)
        stalled = load(*rows[:3])
    assert (counts(stalled), warned(stalled, "not taking them now: 1")) == ((3, 1, 0, 0), True)
    assert (open_workflows(live).count(), book(api, room="lab")) == (2, "pending")
    assert counts(load(*rows)) == (6, 0, 3, 0)
    assert len(booked(live)) == 10
