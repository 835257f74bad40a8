"""A booking's whole journey, found by any id that it has left behind.

Events are in the order of cause and effect. Their times come from several clocks, and never sort them.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from django.db.models import Model, Q, QuerySet

from apps.adapter.models import InboxEntry
from apps.adapter.queries import applied_sequence
from apps.booking.models import Booking, BookingRequest, Workflow
from apps.core.models import BOOKING_ACTIONS, AuditEntry, Scope, Side
from apps.core.ports import PortRefused, PortUnavailable, timetabler
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet
from timetabler_bridge.references import ActivityRef, occurrence_of

MAX_MATCHES = 50
MAX_REQUESTS = 20  # Each costs one call to Timetabler.
MAX_AUDIT_ENTRIES = 20


class Event(NamedTuple):
    """`level` is `done`, `pending`, `failed` or `unknown`."""

    title: str
    level: str
    detail: str
    at: datetime | None = None
    row: Model | None = None


class Chapter(NamedTuple):
    title: str
    outcome: str
    events: list[Event]


def reservations_named(scopes: Sequence[Scope], id: str) -> QuerySet[Reservation]:
    """Find reservations by their own id, their correlation id, or the event id of their command or echo."""
    named = Q(key=id) | Q(correlation_id=id)
    with suppress(ValueError):
        event_id = uuid.UUID(id)
        commands = Workflow.objects.filter(command__transaction_id=event_id)
        named |= Q(pk__in=list(commands.values_list("reservation", flat=True)))
        for echo in InboxEntry.objects.filter(event_id=str(event_id)):
            named |= Q(scope=echo.scope_id, correlation_id=echo.correlation_id, source_sequence=echo.sequence)
    return Reservation.objects.filter(named, scope__in=scopes)


def bookings_named(scopes: Sequence[Scope], id: str) -> QuerySet[Booking]:
    """Find bookings by their own id, an occurrence's, or any id of a reservation that touched them."""
    occurrence = occurrence_of(id.removeprefix(ActivityRef.prefix))
    named = Q(scope__in=scopes, key__in=[id, *(occurrence[:1] if occurrence else ())])
    for scope, owners in reservations_named(scopes, id).values_list("scope", "owners")[:MAX_MATCHES]:
        named |= Q(scope=scope, key__in={found[0] for found in map(occurrence_of, owners) if found})
    audited = _audit_entries().filter(scope__in=scopes, correlation_id=id, action__startswith="booking.")
    for scope, key in audited.values_list("scope", "subject")[:MAX_MATCHES]:
        named |= Q(scope=scope, key=key)
    return Booking.objects.filter(named)


class Narrator:
    """Tells one page's journeys. Once Timetabler has failed to answer, it is not waited for again."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.silence = ""

    def of_booking(self, booking: Booking) -> list[Chapter]:
        """One chapter for each of the newest requests, the newest first."""
        requests = booking.requests.select_related("workflow__reservation", "workflow__command")
        newest = requests.defer("workflow__command__payload").order_by("-version")[:MAX_REQUESTS]
        return [self.of_request(request) for request in newest]

    def of_request(self, request: BookingRequest) -> Chapter:
        entries = self._audited(request.booking.key, "booking.").filter(details__version=request.version)
        title = f"Version {request.version}: {request.action.replace('_', ' ')}"
        return Chapter(title, request.outcome, list(self._request_events(request, entries.first())))

    def of_reservation(self, reservation: Reservation) -> Chapter:
        return Chapter("Journey", reservation.state, list(self._reservation_events(reservation)))

    def _request_events(self, request: BookingRequest, entry: AuditEntry | None) -> Iterator[Event]:
        who = _who_and_why(entry) if entry else ""
        if request.action == BookingRequest.TIMETABLER_EDIT:
            if entry:
                yield from self._edit_events(entry.details["sequence"])
            yield Event("Edited in Timetabler", "done", "The booking follows it.", request.created_at, entry)
            return
        yield Event("Requested", "done", who, request.created_at, entry)
        workflow = getattr(request, "workflow", None)
        if workflow is None:
            yield Event("Applied at once", "done", "Timetabler had nothing to commit.")
            return
        yield from self._reservation_events(workflow.reservation, workflow.command)
        if workflow.closed_at:
            level = "done" if request.outcome == BookingRequest.Outcome.APPLIED else "failed"
            outcome = _with_reason(f"The request is {request.outcome}", request.reason)
            yield Event("Workflow closed", level, outcome, workflow.closed_at, workflow)
        else:
            yield Event("Workflow open", "pending", "Its occurrences show as pending.", row=workflow)

    def _edit_events(self, sequence: int) -> Iterator[Event]:
        echo = InboxEntry.objects.filter(scope=self.scope, sequence=sequence).first()
        held = reservations_named([self.scope], echo.event_id).first() if echo else None
        yield from self._reservation_events(held) if held else [self._echo(sequence)]

    def _reservation_events(self, held: Reservation, command: ChangeSet | None = None) -> Iterator[Event]:
        ids = f"Reservation {held.key}, token {held.fencing_token}, correlation id {held.correlation_id}."
        yield Event("Reserved", "done", ids, held.created_at, held)
        if command:
            yield _command_event(command)
        yield self._receipt(held)
        if held.state == Reservation.State.HELD:
            yield Event("Still held", "pending", "Nobody else can take its claims.")
        elif held.state == Reservation.State.RELEASED:
            yield Event("Hold released", "failed", "Its claims are free again.", held.closed_at)
        else:
            yield Event("Confirmed in the ledger", "done", "Its claims are permanent.", held.closed_at)
        for entry in self._audited(held.key, "reservation.")[:MAX_AUDIT_ENTRIES]:
            yield Event(f"Audit: {entry.action}", "done", _who_and_why(entry), entry.at, entry)
        if held.source_sequence:
            yield self._echo(held.source_sequence)

    def _receipt(self, held: Reservation) -> Event:
        if not self.silence:
            try:
                receipt = timetabler().verdict(self.scope.key, reservation_id=held.key)
            except (PortUnavailable, PortRefused) as error:
                self.silence = f"{error} [{error.code}]"
        if self.silence:
            return Event("Timetabler's receipt is unknown", "unknown", self.silence)
        if receipt is None:
            return Event("No receipt yet", "pending", "Timetabler may still commit it.")
        if receipt.outcome == "applied":
            return Event("Timetabler committed it", "done", f"In change set {receipt.source_sequence}.")
        detail = _with_reason("It can never be committed", receipt.reason)
        return Event(f"Timetabler {receipt.outcome} it", "failed", detail)

    def _echo(self, sequence: int) -> Event:
        if echo := InboxEntry.objects.filter(scope=self.scope, sequence=sequence).first():
            return Event("Echo applied", "done", f"{echo}, event {echo.event_id}.", echo.applied_at, echo)
        if applied_sequence(self.scope) >= sequence:
            return Event("Echo applied", "done", f"A snapshot took the mirror past change set {sequence}.")
        return Event("Echo awaited", "pending", f"The mirror has not reached change set {sequence}.")

    def _audited(self, subject: str, prefix: str) -> QuerySet[AuditEntry]:
        entries = _audit_entries().filter(scope=self.scope, subject=subject, action__startswith=prefix)
        return entries.order_by("pk")


def _audit_entries() -> QuerySet[AuditEntry]:
    return AuditEntry.objects.filter(BOOKING_ACTIONS, side=Side.BOOKING)


def _command_event(command: ChangeSet) -> Event:
    ids = f"Command {command.transaction_id}, number {command.sequence}"
    if command.status == ChangeSet.Status.PUBLISHED:
        return Event("Command published", "done", f"{ids}.", command.published_at, command)
    level = "failed" if command.status == ChangeSet.Status.DEAD_LETTER else "pending"
    detail = _with_reason(f"{ids}: {command.get_status_display().lower()}", command.last_error)
    return Event("Command not yet published", level, detail, row=command)


def _who_and_why(entry: AuditEntry) -> str:
    return f"By {entry.actor}. {entry.reason}".strip()


def _with_reason(text: str, reason: str) -> str:
    return f"{text} [{reason}]." if reason else f"{text}."
