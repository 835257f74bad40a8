"""The approvers' queue on the self-service site."""

from datetime import UTC, datetime

import pytest

from apps.booking.catalogue.merges import merge_resources
from apps.booking.models import ApprovalRequest
from tests.admin.people import signed_in
from tests.admin.screens import words_of
from tests.booking.campus import at
from tests.rules.people import WEEKLY, Person, group
from tests.support import OPERATOR, activity, deliver, write

QUEUE = "/book/approvals/"


@pytest.fixture
def site(approver):
    return signed_in(approver.user)


def decide(site, request, **form):
    return words_of(site.post(f"{QUEUE}{request.pk}/", form, follow=True))


def test_an_approver_sees_and_decides_only_their_own_queue(rooms, asker, approver, site):
    group(rooms.scope, rooms.A, approvers=[approver])
    group(rooms.scope, rooms.B, name="Labs", approvers=[Person(rooms.scope)])
    theirs = asker.book(rooms.A, title="<b>Chess</b>")
    anothers = asker.book(rooms.B, key="lab", title="Titration")
    own = approver.book(rooms.A, key="own", title="Own party", **at("02-05"))
    listed = site.get(QUEUE)
    assert "Approvals (1)" in listed.text
    assert "&lt;b&gt;Chess" in listed.text
    assert not any(title in listed.text for title in ("Titration", "Own party", "<b>Chess"))
    assert "Approvals" not in signed_in(asker.user).get("/book/bookings/").text
    for client, request in ((site, anothers), (signed_in(asker.user), theirs)):
        assert client.get(f"{QUEUE}{request.pk}/").status_code == 404
        assert client.post(f"{QUEUE}{request.pk}/", {"decision": "approve"}).status_code == 404
    assert "not in your queue" in decide(site, own, decision="approve")
    site.get(f"{QUEUE}{theirs.pk}/", {"decision": "approve"})
    assert set(ApprovalRequest.objects.values_list("state", flat=True)) == {"awaiting"}

    assert "approved, and the room is booked" in decide(site, theirs, decision="approve")
    assert rooms.held() == ["02-04 09:00 A"]
    assert "not in your queue" in decide(site, theirs, decision="decline", reason="Too late")


def test_an_approver_whose_group_has_approved_is_told_that_it_has_left_the_queue(
    rooms, asker, approver, site
):
    group(rooms.scope, rooms.A, approvers=[approver])
    group(rooms.scope, rooms.A, name="Labs", approvers=[Person(rooms.scope)])
    request = asker.book(rooms.A)
    assert "still awaits approval for Labs" in decide(site, request, decision="approve")
    assert "not in your queue" in words_of(site.get(f"{QUEUE}{request.pk}/", follow=True))


def test_each_date_shows_what_competes_and_no_title_that_is_private(timetabled, asker, approver, site):
    campus, scope = timetabled, timetabled.scope
    campus.set_room("hall", parts=["A", "B"])
    group(scope, "location:hall", approvers=[approver])
    request = asker.book("location:hall", rrule="FREQ=WEEKLY;COUNT=5")
    write(scope, activity("optics", "A", name="Optics", occurrences=[at("02-04")]))
    deliver(scope)
    campus.book(campus.B, key="private", title="Surprise", rrule=None, **at("02-11"))
    campus.set_room("B", closures=[{"start": "2027-02-18T00:00", "end": "2027-02-19T00:00"}])
    Person(scope).book(campus.A, key="rival", title="Go club", **at("02-25"))
    approver.book(campus.B, key="own", title="Own party", **at("02-25"))

    page = site.get(f"{QUEUE}{request.pk}/")
    assert [line.standing for line in page.context["seen"].lines] == [*["blocked"] * 3, "contested", "free"]
    words = words_of(page)
    for said in (
        "Optics has",
        "Another booking has",
        "is closed",
        "“Go club”, made later",
        "Another request",
    ):
        assert said in words
    assert "Surprise" not in words
    assert 'value="approve"' not in page.text
    refused = decide(site, request, decision="approve")
    assert "The request still waits" in refused
    assert "location:" not in refused


def test_declining_needs_a_reason_and_the_page_warns_of_dates_left_out(
    rooms, asker, approver, site, calendar_clock
):
    group(rooms.scope, rooms.A, approvers=[approver])
    request = asker.book(rooms.A, rrule=WEEKLY, on_clash="skip")
    rooms.take(rooms.A, "02-11")
    calendar_clock.time = datetime(2027, 2, 5, tzinfo=UTC)
    words = decide(site, request, decision="decline", reason=" ")
    for said in ("Give a reason", "what has begun: 1 date", "not free, as was asked: 1 date"):
        assert said in words
    assert "No request waits" in decide(site, request, decision="decline", reason="Exams.\r\nSorry")
    assert ApprovalRequest.objects.get(state="declined").reason.split() == ["Exams.", "Sorry"]


def test_a_request_for_a_room_that_is_gone_is_not_shown_as_free(rooms, asker, approver, site):
    group(rooms.scope, rooms.A, approvers=[approver])
    request = asker.book(rooms.A)
    merge_resources(scope=rooms.scope, dropped="A", kept="B", by=OPERATOR)
    assert "Out of date" in site.get(QUEUE).text
    words = decide(site, request, decision="approve")
    assert "archived, merged or deleted" in words
    assert ("Free" in words, rooms.held()) == (False, [])
