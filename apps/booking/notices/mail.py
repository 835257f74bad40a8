"""Writing a notice as mail, and handing it to the mail server."""

import smtplib
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parseaddr
from functools import partial

from django.conf import settings
from django.contrib.auth.models import User
from django.core.mail import EmailMultiAlternatives
from django.core.mail.backends.smtp import EmailBackend

from apps.booking.models import ApprovalRequest
from apps.booking.notices.invitations import PUBLISH, invitation_of
from apps.booking.notices.models import Message, Notice
from apps.booking.notices.offers import prospects_of
from apps.booking.notices.results import Result, unreached
from apps.booking.notices.words import DateWords, one_line, words_of
from apps.booking.rooms import FreeRoom
from apps.booking.self_service import links
from apps.booking.self_service.room_offers import offers_for_declined
from timetabler_bridge.dates_in_words import day_in_words

State = Message.State

SMTP_SECONDS = 10  # For each step of the exchange.
MAX_DATES_LISTED = 20
MAX_DATES_OFFERED = 5
MAX_OFFERS_A_DATE = 3
MAX_HEADLINE = 120
CALENDAR_FILE = "booking.ics"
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
    mail = mail_of(message, address)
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


def mail_of(message: Message, address: str) -> EmailMultiAlternatives:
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
    text = "\n\n".join(paragraphs) + "\n"
    mail = EmailMultiAlternatives(subject, text, to=[address], headers=headers)
    if invitation := invitation_of(notice, sender=sender, recipient=address, text=text):
        calendar_type = f"text/calendar; method={invitation.method}"
        if invitation.method == PUBLISH:
            mail.attach(CALENDAR_FILE, invitation.content.decode(), calendar_type)
        else:
            # Outlook acts only on a calendar that is no attachment. Some other programs show only a file.
            mail.attach_alternative(invitation.content.decode(), calendar_type)
            mail.attach(CALENDAR_FILE, invitation.content, "application/ics")
    return mail


def _offers(notice: Notice) -> Iterator[str]:
    if notice.approval:
        yield from _offers_for_request(notice.approval)
    if not (notice.booking and notice.kind in Notice.SETBACKS):
        return
    words = DateWords(notice)
    wanting = [each for each in prospects_of(notice, notice.scope.now()) if each.needs_room]
    for date in wanting[:MAX_DATES_OFFERED]:
        if date.offers:
            heading = f"Rooms that were free for {words.when(date.event)}, when this was sent:"
            path = partial(links.offer_path, notice.booking, date.change.day)
            lost = date.unavailable[0] if date.unavailable else ""
            yield _rooms(heading, [(room, path(room.key, lost)) for room in date.offers])
        elif date.is_one_room_short:
            yield f"No other room that you may book is free for {words.when(date.event)}."
    if more := len(wanting[MAX_DATES_OFFERED:]):
        yield f"More dates that need a room: {more}."


def _offers_for_request(request: ApprovalRequest) -> Iterator[str]:
    if offers := offers_for_declined(request):
        # A room that needs approval is only asked for, so those that can be had at once come first.
        rooms = [(each.room, path) for each, path in sorted(offers, key=lambda pair: pair[0].needs_approval)]
        yield _rooms("Other rooms that were free for what you asked, when this was sent:", rooms)


def _rooms(heading: str, offers: list[tuple[FreeRoom, str]]) -> str:
    """Each room comes with the path of the form that takes it."""
    lines = [heading]
    for room, path in offers[:MAX_OFFERS_A_DATE]:
        lines.append(one_line(f"- {room.name}" + (f" ({room.capacity} seats)" if room.capacity else "")))
        if settings.BRIDGE_PUBLIC_URL:
            lines.append(f"  Take it: {_url(path)}")
    return "\n".join(lines)


def _way_in(notice: Notice) -> Iterator[str]:
    if not settings.BRIDGE_PUBLIC_URL:
        return
    if notice.kind == Notice.Kind.REQUESTED:
        yield f"Approve or decline it: {_url(links.queue_path())}"
    elif notice.approval:
        yield f"Your request: {_url(links.request_path(notice.approval))}"
    elif notice.booking and notice.kind != Notice.Kind.TAKEN_AWAY:
        yield f"Your booking: {_url(links.booking_path(notice.booking))}"


def _url(path: str) -> str:
    return f"{settings.BRIDGE_PUBLIC_URL}{path}"
