"""Who hears what of a request for approval."""

import re
from datetime import UTC, datetime

import pytest

from apps.booking.approvals.decisions import expire_requests
from apps.booking.notices.models import Notice
from apps.booking.notices.offers import prospects_of
from apps.booking.self_service.links import booking_path, queue_path, request_path
from apps.core.admin.display import page_of
from tests.admin.people import signed_in
from tests.admin.screens import words_of
from tests.booking.campus import at
from tests.mail import text_of
from tests.notices.tools import events_in, results, to_tell
from tests.rules.people import WEEKLY, Person, group
from tests.support import activity, booking, deliver, displace, stored_rows

pytestmark = pytest.mark.usefixtures("rooms")


@pytest.fixture
def asker(scope):
    return Person(scope, email="chess@example.org")


@pytest.fixture
def approver(scope):
    person = Person(scope, email="halls@example.org")
    group(scope, "location:R", "local:den", approvers=[person])
    return person


@pytest.mark.parametrize("room", ["local:den", "location:R"])
def test_the_approver_is_asked_and_the_organiser_hears_what_was_booked(api, asker, approver, mailbox, room):
    request = asker.book(room, rrule=WEEKLY, on_clash="skip")
    [asking] = mailbox.collect()
    assert (asking.recipients, asking["subject"]) == (["halls@example.org"], "Awaits your approval: “Chess”")
    assert f"http://testserver{queue_path()}" in text_of(asking)

    api.put("bookings/rival", booking(room, **at("02-11")))
    approver.approve(request)
    [answer] = mailbox.collect()
    assert answer.recipients == ["chess@example.org"]
    assert "Your request was approved. Your booking is confirmed. Left out: Thu 11 Feb 2027." in text_of(
        answer
    )
    assert [each.start.day for each in events_in(answer)[1]] == [4, 18, 25]

    approver.approve(asker.change("02-04", **at("02-05")))
    assert "approved. Your booking has been changed" in text_of(mailbox.collect()[-1])
    assert to_tell() == []


def test_a_declined_request_gives_its_reason_which_is_copied_nowhere(
    scope, asker, approver, mailbox, receiver, root
):
    receiver.follow(scope)
    request = approver.decline(asker.book("location:R"), "Kept for exams")
    assert to_tell() == ["declined"]
    assert "Kept for exams" in words_of(root.get(page_of(Notice.objects.latest("pk"))))

    [mail] = mailbox.collect()
    assert results()[0] == ("kept", "The request no longer awaited approval.")
    assert (mail.recipients, list(mail.iter_attachments())) == (["chess@example.org"], [])
    assert "declined, for this reason: “Kept for exams”" in text_of(mail)
    assert f"http://testserver{request_path(request)}" in text_of(mail)
    assert re.search(rf"- Room S \(30 seats\)\n  Take it: \S+/book/\S+like={request.pk}\n", text_of(mail))
    assert receiver.collect() == [("booking.rejected", "declined")]
    assert {table for table, row in stored_rows() if "for exams" in row} == {"booking_approvalrequest"}


def test_a_later_organiser_reads_nothing_that_was_said_to_an_earlier_one(scope, api, asker, approver):
    booked = asker.book("location:S")
    approver.decline(asker.change("02-04", resources=["location:R"]), "Not after last time")
    page, later = booking_path(booked), Person(scope, email="club@example.org")
    assert "Not after last time" in signed_in(asker.user).get(page).text
    api.patch(f"bookings/{booked.key}", {"version": 2, "organiser": {"email": later.user.email}})
    news = words_of(signed_in(later.user).get(page))
    assert [each in news for each in ("now in your name", "no longer", "last time")] == [True, False, False]
    assert sorted(to_tell()) == ["declined", "taken_away"]


def test_a_request_that_nobody_decides_is_reported(scope, asker, approver, mailbox, calendar_clock):
    asker.book("local:den")
    calendar_clock.time = datetime(2027, 3, 1, tzinfo=UTC)
    expire_requests(scope)
    assert [mail["subject"] for mail in mailbox.collect()] == [
        "Not approved in time: “Chess”, Thu 4 Feb 2027"
    ]


def test_mail_offers_only_rooms_that_the_rules_allow_and_the_office_sees_all(scope, asker, mailbox):
    asker.book("location:R")
    group(scope, "location:S", longest_minutes=15)
    times = at("02-04")
    displace(scope, activity("A", "R", at=(times["start"], times["end"])))
    deliver(scope)
    text = text_of(mailbox.collect()[-1])
    assert ("Room east" in text, "Room S" in text) == (True, False)
    [date] = prospects_of(Notice.objects.latest("pk"), scope.now(), for_office=True)
    assert date.offers[0].name == "Room S"
