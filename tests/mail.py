"""A real mail server on loopback, which keeps what it is sent."""

import email
import email.policy
import socket

import pytest
from aiosmtpd.controller import Controller

from apps.booking.notices.sending import send_due
from config.connections import mail_server


class Mailbox:
    """`url` is for a stack's `BRIDGE_EMAIL_URL`. `refusals` has the reply that an address is to get."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.received, self.refusals, self._collected, self._server = [], {}, 0, None

    def start(self, **options):
        self._server = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", **options)
        self._server.start()

    def stop(self):
        if self._server:
            self._server.stop()
            self._server = None

    def collect(self):
        """Send what is due in this process, and give the mail that has come since the last call."""
        send_due()
        new, self._collected = self.received[self._collected :], len(self.received)
        return new

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        # A long subject starts on its own line. Older Pythons read that fold as a leading space.
        content = envelope.content.replace(b"\r\nSubject: \r\n ", b"\r\nSubject: ", 1)
        mail = email.message_from_bytes(content, policy=email.policy.default)
        mail.recipients = envelope.rcpt_tos
        self.received.append(mail)
        return "250 OK"


def text_of(mail):
    return mail.get_body(["plain"]).get_content().replace("\r\n", "\n")


@pytest.fixture
def mailbox(settings, monkeypatch):
    """This process sends its mail here."""
    box = Mailbox()
    settings.BRIDGE_MAIL_SERVER, settings.BRIDGE_PUBLIC_URL = mail_server(box.url), "http://testserver"
    monkeypatch.setattr("django.core.mail.utils.DNS_NAME._fqdn", "localhost", raising=False)
    box.start()
    yield box
    box.stop()
