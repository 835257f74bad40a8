"""Setting up webhooks, and posting a notice to one as Standard Webhooks lays down."""

import asyncio
import base64
import functools
import secrets
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime

import httpx
import msgspec
import standardwebhooks
from cryptography.fernet import Fernet, InvalidToken
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac
from msgspec import Struct

from apps.booking.notices.destinations import PRIVATE, Guard
from apps.booking.notices.models import DateChange, Message, Notice, Webhook
from apps.booking.notices.results import Result, unreached
from apps.core.alerts import resolve_alert
from apps.core.audit import Operator, audit
from apps.core.errors import Invalid, NotAllowedNow
from apps.core.flags import lock_flags
from apps.core.models import Scope, Side

Kind, State = Notice.Kind, Message.State

ALERT = "webhook_failing"
MAX_WEBHOOKS = 10  # In a scope. Each takes a thread and a connection to PostgreSQL while it has work.
ANSWER_SECONDS = 15.0  # For the whole exchange, so that an answer cannot trickle in for ever.
CONNECT_SECONDS = 5
REVOKED = "The webhook was revoked."
TYPES = {
    Kind.CONFIRMED: "booking.confirmed",
    Kind.DISPLACED: "booking.displaced",
    Kind.REJECTED: "booking.rejected",
    Kind.DECLINED: "booking.rejected",
    Kind.EXPIRED: "booking.rejected",
}


class EventDate(Struct):
    id: date
    holds: bool
    resources: list[str]
    start: datetime
    end: datetime


class EventData(Struct):
    """It has no title and nothing of the organiser's. An API key gives the right to those."""

    id: str
    scope: str
    version: int
    cause: str
    reason: str | None
    occurrences: list[EventDate]


class Event(Struct):
    type: str
    timestamp: datetime
    data: EventData


def create_webhook(*, scope: Scope, url: str, by: Operator) -> str:
    """Send a scope's notices to an address from now on. Return the secret, which is never shown again."""
    Guard.of_site().checked(url)
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    with transaction.atomic():
        lock_flags(scope, Side.BOOKING, exclusive=True)  # No booking that commits after this can miss it.
        live = Webhook.objects.filter(scope=scope, revoked_at=None)
        if live.filter(url=url).exists():
            raise Invalid("url", "A webhook has this address already. To get a new secret, revoke it first")
        if live.count() >= MAX_WEBHOOKS:
            raise NotAllowedNow(f"A scope may have {MAX_WEBHOOKS} webhooks. Revoke one first.")
        webhook = Webhook.objects.create(
            scope=scope, url=url, sealed_secret=_cipher().encrypt(secret.encode())
        )
        audit(scope, Side.BOOKING, "webhook.create", webhook, by=by)
    return secret


def revoke_webhook(*, webhook: Webhook, by: Operator) -> None:
    """Send it nothing more. Its log stays. A repeat changes nothing."""
    with transaction.atomic():
        if Webhook.objects.filter(pk=webhook.pk, revoked_at=None).update(revoked_at=timezone.now()):
            unsent = webhook.messages.filter(state__in=(State.WAITING, State.FAILED))
            unsent.update(state=State.KEPT, result=REVOKED, lease=None)
            resolve_alert(webhook.scope, Side.BOOKING, ALERT, webhook.pk)
            audit(webhook.scope, Side.BOOKING, "webhook.revoke", webhook, by=by)


def event_of(notice: Notice) -> Event:
    def dated(change: DateChange) -> EventDate:
        event = change.event if change.asked else change.new_event or change.event
        return EventDate(
            change.day, bool(change.after and not change.asked), event.resources, event.start, event.end
        )

    is_cancelled = notice.kind == Kind.CANCELLED and notice.leaves_nothing
    type = "booking.cancelled" if is_cancelled else TYPES.get(Kind(notice.kind), "booking.changed")
    cause = "changed" if notice.kind == Kind.MOVED else notice.kind
    dates = list(map(dated, notice.changes))
    data = EventData(
        notice.booking_key, notice.scope.key, notice.version, cause, notice.reason or None, dates
    )
    return Event(type, notice.created_at, data)


def post(message: Message) -> Result:
    webhook, guard = message.webhook, Guard.of_site()
    assert webhook
    if webhook.revoked_at:
        return Result(State.KEPT, REVOKED)
    try:
        url = guard.checked(webhook.url)  # The settings may have changed since it was made.
        secret = _cipher().decrypt(bytes(webhook.sealed_secret)).decode()
    except Invalid as refusal:
        return Result(State.WAITING, f"The webhook is refused. {refusal.message}.")
    except InvalidToken:
        return Result(State.WAITING, "Its secret cannot be read, since BRIDGE_SECRET_KEY has changed.")
    id, now, body = message.key.hex, timezone.now(), msgspec.json.encode(event_of(message.notice))
    headers = {
        "content-type": "application/json",
        "user-agent": "timetabler-bridge",
        "webhook-id": id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(secret).sign(id, now, body.decode()),
    }
    try:
        found = socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
        if not (addresses := [str(at[0]) for *_, at in found if guard.admits(url.host, str(at[0]))]):
            return Result(State.WAITING, f"The webhook is refused. {PRIVATE}.")
        status = asyncio.run(asyncio.wait_for(_exchange(url, addresses, headers, body), ANSWER_SECONDS))
    except (OSError, httpx.HTTPError) as error:
        return unreached("The receiver", error)
    if httpx.codes.is_success(status):
        return Result(State.DELIVERED, f"The receiver answered {status}.")
    redirect = ", a redirect, which is never followed" if httpx.codes.is_redirect(status) else ""
    return Result(State.WAITING, f"The receiver answered {status}{redirect}.")


async def _exchange(url: httpx.URL, addresses: list[str], headers: Mapping[str, str], body: bytes) -> int:
    """Connect to an address that was checked, never to the name, which might resolve to another by now.

    The certificate is still checked against the name. The answer's body is not read.
    """
    named = {**headers, "host": url.netloc.decode()}
    tls, timeout = {"sni_hostname": url.raw_host.decode()}, httpx.Timeout(None, connect=CONNECT_SECONDS)
    async with httpx.AsyncClient(verify=_tls_context(), trust_env=False, timeout=timeout) as client:

        async def ask(address: str) -> int:
            at = url.copy_with(host=address)
            async with client.stream("POST", at, headers=named, content=body, extensions=tls) as answer:
                return answer.status_code

        for address in addresses[:-1]:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await ask(address)
        return await ask(addresses[-1])


@functools.cache
def _tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()


def _cipher() -> Fernet:
    """Signing needs the secret itself, so it is encrypted where an API key would be hashed."""
    return Fernet(base64.urlsafe_b64encode(salted_hmac("webhook secret", "", algorithm="sha256").digest()))
