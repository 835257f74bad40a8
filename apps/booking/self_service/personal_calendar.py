"""A calendar of one person's own bookings. Its link is the only credential, so only its hash is kept."""

import secrets
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from icalendar import Event

from apps.booking.accounts import acting_for_self, bookings_of
from apps.booking.aggregate import BookingAggregate
from apps.booking.calendars.calendar_events import date_event, new_calendar
from apps.booking.calendars.feeds import DAYS_AHEAD, DAYS_BACK, MAX_EVENTS
from apps.booking.calendars.revisions import revision_number
from apps.booking.models import Occurrence, PersonalCalendar, Status
from apps.booking.names import ResourceNames
from apps.core.access.models import may_book, scopes_for
from apps.core.audit import audit
from apps.core.keys import hash_secret
from apps.core.models import Scope, Side


def create_link(*, user: User) -> str:
    """Make a link in place of any earlier one, and return its secret."""
    secret = secrets.token_urlsafe(32)
    with transaction.atomic():
        fresh = {"secret_hash": hash_secret(secret), "created_at": timezone.now()}
        PersonalCalendar.objects.update_or_create(account=user, defaults=fresh)
        audit(None, Side.BOOKING, "personal_calendar.create", by=acting_for_self(user))
    return secret


def revoke_link(*, user: User) -> None:
    with transaction.atomic():
        if PersonalCalendar.objects.filter(account=user).delete()[0]:
            audit(None, Side.BOOKING, "personal_calendar.revoke", by=acting_for_self(user))


def holder_of(secret: str) -> User | None:
    """A link works only while its holder may use the site."""
    link = PersonalCalendar.objects.select_related("account").filter(secret_hash=hash_secret(secret)).first()
    return link.account if link and may_book(link.account) else None


def personal_calendar(user: User) -> bytes:
    calendar = new_calendar("Personal calendar", "My room bookings")
    for scope in scopes_for(user, on_site=True):
        for event in islice(_events(user, scope), MAX_EVENTS):
            calendar.add_component(event)
    return bytes(calendar.to_ical())


def _events(user: User, scope: Scope) -> Iterator[Event]:
    now = scope.now()
    earliest, latest = now - timedelta(DAYS_BACK), now + timedelta(DAYS_AHEAD)
    dates = Occurrence.objects.filter(status=Status.CONFIRMED, end__gt=earliest, start__lt=latest)
    wanted = Q(status=Status.PENDING) | Exists(dates.filter(booking=OuterRef("pk")))
    bookings = bookings_of(user).filter(wanted, scope=scope).select_related("scope")
    aggregates = BookingAggregate.of_all(bookings.order_by("-pk")[:MAX_EVENTS])
    held = [(aggregate, day, slot) for aggregate in aggregates for day, slot in aggregate.expected().items()]
    names = ResourceNames.of(scope, (key for _, _, slot in held for key in slot.resources))
    pending = {aggregate: aggregate.pending() for aggregate in aggregates}
    for aggregate, day, slot in sorted(held, key=lambda each: each[2].start):
        if slot.end > earliest and slot.start < latest:
            yield date_event(
                aggregate.booking,
                aggregate.series.identity(day),
                aggregate.series.event(day, slot),
                place=names.joined(slot.resources),
                status="TENTATIVE" if day in pending[aggregate] else "CONFIRMED",
                sequence=revision_number(aggregate.booking.version, len(aggregate.open)),
                now=now,
            )
