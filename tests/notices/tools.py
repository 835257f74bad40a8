"""A webhook's receiver on loopback, and ways to read what was sent."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import standardwebhooks
from django.utils import timezone
from icalendar import Calendar

from apps.booking.notices.models import Message, Notice, Webhook
from apps.booking.notices.sending import send_due
from apps.booking.notices.webhooks import create_webhook
from apps.core.models import Alert
from tests.support import OPERATOR, booking

CHESS = {"name": "Chess Society", "email": "chess@example.org"}


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((self.headers, body))
        with suppress(OSError):
            self.server.answer(self)

    def reply(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        """Keep the test's output clean."""


class Receiver(ThreadingHTTPServer):
    """It answers with each of `statuses` in turn, and then with 204."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Hook)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks"
        self.posts, self.statuses, self.released = [], [], threading.Event()

    def answer(self, hook):
        hook.reply(self.statuses.pop(0) if self.statuses else 204)

    def follow(self, scope, url=None):
        self.secret = create_webhook(scope=scope, url=url or self.url, by=OPERATOR)
        self.webhook = Webhook.objects.latest("pk")
        return self

    def verified(self):
        """Give every event that was posted. The library that receivers use checks its signature."""
        judge = standardwebhooks.Webhook(self.secret)
        return [judge.verify(body, dict(headers)) for headers, body in self.posts]

    def collect(self):
        """Send what is due, and give the type and the cause of each event that is new."""
        seen = len(self.posts)
        send_due(self.webhook.pk)
        return [(event["type"], event["data"]["cause"]) for event in self.verified()[seen:]]


def for_chess(*resources, **fields):
    return booking(*resources, **{"title": "Chess night", "organiser": CHESS} | fields)


def events_in(mail):
    """Give the method of a mail's calendar, and its events."""
    [part] = (each for each in mail.walk() if each.get_content_type() == "text/calendar")
    [file] = mail.iter_attachments()
    calendar = Calendar.from_ical(part.get_content())
    assert Calendar.from_ical(file.get_content()) == calendar
    assert part.get_param("method") == calendar["method"]
    assert part.is_attachment() == (calendar["method"] == "PUBLISH")  # Outlook acts on no attachment.
    return str(calendar["method"]), calendar.events


def time_passes():
    Message.objects.update(due_at=timezone.now())


def results():
    return list(Message.objects.order_by("pk").values_list("state", "result"))


def to_tell():
    return list(Notice.objects.filter(is_bad_news=True, told_at=None).values_list("kind", flat=True))


def alerts():
    return list(Alert.objects.filter(resolved_at=None).values_list("name", flat=True))
