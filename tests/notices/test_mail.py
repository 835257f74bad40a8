"""Mail through a real server: its words, its calendar, and what the console says when it does not go."""

import csv
import io
import re

import pytest
from aiosmtpd.smtp import AuthResult

from apps.booking.models import Booking, Organiser
from apps.booking.notices import sending
from apps.booking.notices.models import Message, Notice
from apps.booking.self_service.links import booking_path, offer_path
from apps.core.admin.display import page_of
from config.connections import mail_server
from tests.admin.screens import words_of
from tests.browser.tools import SITE
from tests.enforcing import pump
from tests.mail import text_of
from tests.notices.tools import alerts, events_in, for_chess, results, time_passes, to_tell
from tests.shared_bookings.tools import WEEKLY, hour
from tests.support import activity, deliver, displace, stored_rows

NINE = "Mon 1 Feb 2027, 09:00 to 10:00"


@pytest.fixture
def displaced(rooms, scope, api):
    """The first date of a series is displaced. Its confirmation is not waiting any more."""
    api.put("bookings/b", for_chess("location:R", rrule=WEEKLY))
    pump(scope)
    Message.objects.all().delete()
    displace(scope, activity("A", "R", name="Optics"))
    deliver(scope)


@pytest.mark.parametrize("room", ["local:den", "location:R"])
def test_one_event_follows_a_booking_from_its_confirmation_to_its_cancellation(
    rooms, scope, api, mailbox, room
):
    api.put("bookings/b", for_chess(room, setup_minutes=30))
    pump(scope)
    api.put("bookings/b", for_chess(room, at=hour(14, day=2), version=2))
    api.delete("bookings/b", version=3)
    pump(scope)

    mails = mailbox.collect()
    assert [(mail.recipients, mail["subject"]) for mail in mails] == [
        (["chess@example.org"], "Confirmed: “Chess night”, Mon 1 Feb 2027"),
        (["chess@example.org"], "Changed: “Chess night”, Mon 1 Feb 2027"),
        (["chess@example.org"], "Cancelled: “Chess night”, Tue 2 Feb 2027"),
    ]
    assert re.search(rf"{NINE}\. Moved to .*, Tue 2 Feb 2027, 14:00 to 15:00", text_of(mails[1]))
    assert f"http://testserver{booking_path(Booking.objects.get())}" in text_of(mails[0])
    methods, events = zip(*((method, event) for method, [event] in map(events_in, mails)), strict=True)
    assert methods == ("REQUEST", "REQUEST", "CANCEL")
    assert [(f"{each.start:%d %H:%M}", each["status"]) for each in events] == [
        ("01 09:00", "CONFIRMED"),
        ("02 14:00", "CONFIRMED"),
        ("02 14:00", "CANCELLED"),
    ]
    assert len({each["uid"] for each in events}) == 1
    assert events[0]["sequence"] < events[1]["sequence"] < events[2]["sequence"]
    assert to_tell() == []


def test_a_series_gets_one_mail_and_a_displaced_date_cancels_only_its_own_event(rooms, scope, api, mailbox):
    api.put("bookings/b", for_chess("location:R", rrule="FREQ=WEEKLY;COUNT=25"))
    api.put("bookings/c", for_chess("location:west", title="Secret society", organiser=None))
    pump(scope)
    displace(scope, activity("A", "R", name="Optics"))
    deliver(scope)

    confirmed, lost = mailbox.collect()
    (method, events), (_, [cancelled]) = events_in(confirmed), events_in(lost)
    assert (method, len({each["uid"] for each in events})) == ("PUBLISH", 25)
    assert "And 5 more." in text_of(confirmed)
    assert (cancelled["uid"], cancelled["status"]) == (events[0]["uid"], "CANCELLED")
    assert cancelled["sequence"] > events[0]["sequence"]
    assert f"{NINE}. Lost Room R to Optics." in text_of(lost)
    assert re.findall(r"^- (Room \w+)", text_of(lost), re.MULTILINE) == ["Room S", "Room east"]
    link = offer_path(Booking.objects.get(key="b"), cancelled.start.date(), "location:S", "location:R")
    assert f"- Room S (30 seats)\n  Take it: http://testserver{link}\n" in text_of(lost)
    assert "Secret" not in text_of(lost)
    assert cancelled["description"] == text_of(lost)
    assert to_tell() == []


@pytest.mark.parametrize(
    ("path", "query", "is_offered"),
    [
        ("bookings/b", {}, False),
        ("bookings/b/occurrences/2027-02-01", {}, False),
        ("bookings/b", {"from": "2027-02-15"}, True),
    ],
)
def test_no_room_is_offered_for_a_date_that_has_been_given_up(
    displaced, api, mailbox, path, query, is_offered
):
    assert api.delete(path, version=3, **query).status_code == 202
    assert ("Take it" in text_of(mailbox.collect()[0])) == is_offered


@pytest.mark.parametrize(
    "title",
    [
        '<b>Chess</b> & "<script>alert(1)</script>"',
        "=SUM(1,2)",
        "Chess\r\nBcc: other@example.org\r\n\r\n.\r\nEND:VEVENT\nBEGIN:VEVENT",
        "=?utf-8?q?Chess=0D=0ABcc:_other@example.org?=",
        "Ché;ss,\\ \u2028" * 40,
    ],
)
def test_a_title_stays_text_in_mail_headers_calendars_and_spreadsheets(scope, api, mailbox, root, title):
    title = title.strip()
    api.put("resources/den", {"name": title, "capacity": 10})
    assert api.put("bookings/b", for_chess("local:den", title=title)).status_code == 200

    [mail], flat = mailbox.collect(), " ".join(title.split())
    assert (mail.recipients, mail["bcc"], mail.defects) == (["chess@example.org"], None, [])
    assert mail["subject"].startswith(f"Confirmed: “{flat[:100]}")
    parts = [part.get_content_subtype() for part in mail.walk()]
    assert parts == ["mixed", "alternative", "plain", "calendar", "ics"]
    assert text_of(mail).startswith(f"Confirmed: “{flat}”\n")
    _, [event] = events_in(mail)
    assert event["summary"] == event["location"] == title.replace("\r\n", "\n")
    assert "<script>alert" not in root.get(page_of(Message.objects.get())).text
    days = {"first_day": "2027-02-01", "last_day": "2027-02-05"}
    sheet = root.get("/admin/utilisation/", {"scope": scope.key, "format": "csv", **days})
    [row] = [row for row in csv.reader(io.StringIO(sheet.text, newline="")) if row[0] == "Room"]
    assert row[2] == (f"'{title}" if title.startswith("=") else title)


def test_with_no_server_a_notice_is_kept_and_a_new_server_sends_no_old_one(displaced, root, request):
    sending.send_due()
    page = page_of(Notice.objects.latest("pk"))
    assert re.search(r"No mail has been sent.*Not sent, .* No mail server was set", words_of(root.get(page)))
    send = page_of(Message.objects.get()).replace("change", "replay")
    assert "No mail server is set" in root.post(send, {"reason": "Hoping"}).text
    assert (to_tell(), alerts()) == (["displaced"], [])

    mailbox = request.getfixturevalue("mailbox")
    root.post("/admin/booking/message/retry/", {"scope": Booking.objects.get().scope.key, "reason": "All"})
    assert mailbox.collect() == []
    root.post(send, {"reason": "This one matters"})
    assert (len(mailbox.collect()), to_tell()) == (1, [])
    assert re.search(r"Delivered, .* The mail server accepted it", words_of(root.get(page)))


def test_mail_outlasts_an_outage_which_raises_an_alert(displaced, mailbox, root):
    mailbox.stop()
    for _ in range(sending.FAILURES_BEFORE_ALERT):
        time_passes()
        assert mailbox.collect() == []
    assert results() == [("waiting", "The mail server refused the connection.")]
    assert (to_tell(), alerts()) == (["displaced"], ["mail_failing"])
    assert "Its mail has not been sent yet" in words_of(root.get(page_of(Notice.objects.latest("pk"))))
    mailbox.start()
    time_passes()
    assert (len(mailbox.collect()), to_tell(), alerts()) == (1, [], [])


def test_a_refused_address_fails_at_once_and_is_kept_nowhere_else(displaced, scope, mailbox, root, capfd):
    mailbox.refusals["chess@example.org"] = "550 <chess@example.org>: no such user"
    assert mailbox.collect() == []
    assert results() == [("failed", "The mail server refused the address, with code 550.")]
    assert (to_tell(), alerts()) == (["displaced"], ["mail_failing"])
    assert {table for table, row in stored_rows() if "chess@" in row} == {"booking_organiser"}
    assert "chess@" not in capfd.readouterr().err

    Organiser.objects.update(email="club@example.org")
    root.post("/admin/booking/message/retry/", {"scope": scope.key, "reason": "Corrected"})
    assert ([mail.recipients for mail in mailbox.collect()], alerts()) == ([["club@example.org"]], [])


def test_mail_that_has_failed_is_given_up_once_the_organiser_is_told(displaced, mailbox, root):
    mailbox.refusals["chess@example.org"] = "550 No such user"
    mailbox.collect()
    root.post(page_of(Notice.objects.latest("pk")).replace("change", "tell"), {"reason": "By phone"})
    assert (results()[0][0], to_tell(), alerts()) == ("kept", [], [])


def test_an_organiser_who_has_been_erased_is_sent_nothing(displaced, mailbox):
    Organiser.objects.all().delete()
    assert (mailbox.collect(), results()) == ([], [("kept", "No e-mail address is recorded for its reader.")])


def test_a_fault_in_writing_one_mail_is_retried_and_stops_no_other(displaced, api, mailbox):
    Notice.objects.update(dates=[{"day": "never"}])
    api.put("bookings/c", for_chess("local:den"))
    assert len(mailbox.collect()) == 1
    assert results()[0] == ("waiting", "A fault in this application stopped it. The log has the details.")


def test_a_login_is_sent_only_to_a_server_that_is_trusted(
    displaced, mailbox, settings, certified, lookups, monkeypatch
):
    def attempt(password):
        settings.BRIDGE_MAIL_SERVER = mail_server(f"smtp+tls://bridge:{password}@{SITE}:{mailbox.port}")
        time_passes()
        mailbox.collect()
        return Message.objects.get().result

    def log_in(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == b"right", handled=False)

    assert "does not offer the encryption" in attempt("right")
    mailbox.stop()
    mailbox.start(tls_context=certified[0], require_starttls=True, auth_required=True, authenticator=log_in)
    assert "certificate that is not trusted" in attempt("right")
    monkeypatch.setenv("SSL_CERT_FILE", certified[1])
    assert "refused the user name or the password" in attempt("wrong")
    assert attempt("right") == "The mail server accepted it."
