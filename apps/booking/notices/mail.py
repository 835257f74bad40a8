"""Writing a notice as mail, and handing it to the mail server."""

import smtplib
from collections.abc import Iterator
from contextlib import suppress
from email.mime.text import MIMEText
from email.utils import parseaddr

from django.conf import settings
from django.contrib.auth.models import User
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend

from apps.booking.models import Booking
from apps.booking.notices.invitations import invitation_of
from apps.booking.notices.models import Message, Notice
from apps.booking.notices.offers import Prospect, prospects_of
from apps.booking.notices.results import Result, unreached
from apps.booking.notices.words import DateWords, one_line, words_of
from apps.booking.self_service import links
from apps.core.dates_in_words import day_in_words

State = Message.State

SMTP_SECONDS = 10  # For each step of the exchange.
MAX_DATES_LISTED = 20
MAX_DATES_OFFERED = 5
MAX_OFFERS_A_DATE = 3
MAX_HEADLINE = 120
NO_SERVER = "No mail server was set."
FOR_GOOD = 500  # An SMTP code from here on means that asking again is no use.


def send_mail(message: Message) -> Result:
    """The server's own words are not kept, since they may quote the address."""
    if not settings.BRIDGE_MAIL_SERVER:
        return Result(State.KEPT, NO_SERVER)
    if not (address := _address_of(message)):
        return Result(State.KEPT, "No e-mail address is recorded for its reader.")
    if message.approver_id and not (message.notice.approval and message.notice.approval.is_awaiting):
        return Result(State.KEPT, "The request no longer awaited approval.")
    mail = _mail(message, address)
    server = EmailBackend(**settings.BRIDGE_MAIL_SERVER, timeout=SMTP_SECONDS)
    try:
        server.open()
        server.send_messages([mail])
    except smtplib.SMTPRecipientsRefused as refusal:
        [(code, _)] = refusal.recipients.values()
        state = State.FAILED if code >= FOR_GOOD else State.WAITING
        return Result(state, f"The mail server refused the address, with code {code}.")
    except smtplib.SMTPAuthenticationError:
        return Result(State.WAITING, "The mail server refused the user name or the password.")
    except smtplib.SMTPSenderRefused as refusal:
        return Result(State.WAITING, f"The mail server refused the sender, with code {refusal.smtp_code}.")
    except smtplib.SMTPResponseException as refusal:
        return Result(State.WAITING, f"The mail server refused it, with code {refusal.smtp_code}.")
    except smtplib.SMTPNotSupportedError:
        return Result(State.WAITING, "The mail server does not offer the encryption or login that is set.")
    except OSError as error:
        return unreached("The mail server", error)
    finally:
        with suppress(OSError):  # A mail that the server has accepted is sent, however the parting goes.
            server.close()
    return Result(State.DELIVERED, "The mail server accepted it.")


def _address_of(message: Message) -> str:
    if message.approver_id:
        person = User.objects.filter(pk=message.approver_id, is_active=True).first()
        return person.email if person else ""
    return organiser.email if (organiser := message.notice.organiser) else ""


def _mail(message: Message, address: str) -> EmailMessage:
    notice, sender = message.notice, parseaddr(settings.DEFAULT_FROM_EMAIL)[1]
    words = words_of(notice)
    # The headline's quotation marks are not ASCII, so the subject is always encoded whole. A title that
    # looks like an encoded word is therefore never decoded as one.
    subject = words.headline if len(words.headline) <= MAX_HEADLINE else f"{words.headline[:MAX_HEADLINE]}…”"
    if len(words.lines) == 1:
        subject += f", {day_in_words(notice.scope.day_of(DateWords(notice).changes[0].event.start))}"
    lines = [f"- {line}" for line in words.lines[:MAX_DATES_LISTED]]
    if more := len(words.lines[MAX_DATES_LISTED:]):
        lines.append(f"- And {more} more.")
    lines.append(f"Times are those of {notice.scope.timezone}.")
    paragraphs = [f"{words.headline}\n{words.summary}", "\n".join(lines), *_offers(notice), *_way_in(notice)]
    headers = {
        "Message-ID": f"<{message.key.hex}@{sender.rpartition('@')[2]}>",
        "Auto-Submitted": "auto-generated",
    }
    mail = EmailMessage(subject, "\n\n".join(paragraphs) + "\n", to=[address], headers=headers)
    if invitation := invitation_of(notice, sender=sender, recipient=address):
        part = MIMEText(invitation.content.decode(), "calendar", "utf-8")
        part.set_param("method", invitation.method)
        part.add_header("Content-Disposition", "attachment", filename="booking.ics")
        mail.attach(part)
    return mail


def _offers(notice: Notice) -> Iterator[str]:
    if not (notice.booking and notice.kind in Notice.SETBACKS):
        return
    words = DateWords(notice)
    wanting = [each for each in prospects_of(notice, notice.scope.now()) if each.needs_room]
    for date in wanting[:MAX_DATES_OFFERED]:
        if date.offers:
            heading = f"Rooms that were free for {words.when(date.event)}, when this was sent:"
            yield "\n".join([heading, *_rooms(notice.booking, date)])
        elif date.is_one_room_short:
            yield f"No other room that you may book is free for {words.when(date.event)}."
    if more := len(wanting[MAX_DATES_OFFERED:]):
        yield f"More dates that need a room: {more}."


def _rooms(booking: Booking, date: Prospect) -> Iterator[str]:
    for room in date.offers[:MAX_OFFERS_A_DATE]:
        yield one_line(f"- {room.name}" + (f" ({room.capacity} seats)" if room.capacity else ""))
        if settings.BRIDGE_PUBLIC_URL and date.unavailable:
            path = links.offer_path(booking, date.change.day, room.key, date.unavailable[0])
            yield f"  Take it: {_url(path)}"


def _way_in(notice: Notice) -> Iterator[str]:
    if not settings.BRIDGE_PUBLIC_URL:
        return
    if notice.kind == Notice.Kind.REQUESTED:
        yield f"Approve or decline it: {_url(links.queue_path())}"
    elif notice.approval:
        rooms = ", and other rooms to take" if notice.kind == Notice.Kind.DECLINED else ""
        yield f"Your request{rooms}: {_url(links.request_path(notice.approval))}"
    elif notice.booking:
        yield f"Your booking: {_url(links.booking_path(notice.booking))}"


def _url(path: str) -> str:
    return f"{settings.BRIDGE_PUBLIC_URL}{path}"
