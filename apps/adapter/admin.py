"""Screens for the inbox, journeys, workflows and reservations. Only the adapter can end a hold."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import reverse

from apps.adapter.hold_recovery import settle_hold_manually
from apps.adapter.journeys import MAX_REQUESTS, Chapter, Narrator, bookings_named, reservations_named
from apps.adapter.models import InboxEntry, Journey
from apps.adapter.workflows import stage_of
from apps.booking.models import Workflow
from apps.core.access.models import scopes_for
from apps.core.admin.actions import Call, action
from apps.core.admin.display import Queue, Table, badge, badge_column, link, page_of
from apps.core.admin.screens import Screen
from apps.core.models import Side
from apps.ledger.models import Claim, Ownership, Reservation
from apps.ledger.queries import LEASE_MARGIN

MAX_CLAIMS_SHOWN = 200
ANY_ID = "Booking, occurrence, workflow, reservation, command, event or correlation id"


@admin.register(InboxEntry)
class InboxScreen(Screen):
    section, icon, side = "Delivery", "inbox", Side.BOOKING
    list_display = ("__str__", "scope", "member_count", "captured_at", "applied_at", "apply_ms", "repeats")
    search_fields = ("=sequence", "=event_id", "=correlation_id")


class TimelineScreen(Screen):
    """Its search takes one whole id, and a row's page ends with a timeline."""

    section, side = "Reservations", Side.BOOKING
    search_fields = ("pk",)  # Shows the box. `named` does the searching.
    change_form_outer_after_template = "console/timeline.html"

    def named(self, rows: QuerySet[Any], scopes: Any, id: str) -> QuerySet[Any]:
        raise NotImplementedError

    def chapters(self, row: Any) -> list[Chapter]:
        raise NotImplementedError

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        id = search_term.strip()
        return (self.named(queryset, list(scopes_for(request.user)), id) if id else queryset), False

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        def address(row: Any) -> str | None:
            may_open = row and self.admin_site.get_model_admin(type(row)).has_view_permission(request)
            return page_of(row) if may_open else None

        context["chapters"] = [
            (chapter.title, badge(chapter.outcome), [(event, address(event.row)) for event in chapter.events])
            for chapter in self.chapters(options["obj"])
        ]
        return super().render_change_form(request, context, **options)


@admin.register(Journey)
class JourneyScreen(TimelineScreen):
    icon = "route"
    named_by = {"booking_id": "key"}
    search_help_text = ANY_ID
    list_display = ("key", "title", badge_column("status"), "scope", "version", "start")
    fields = (("key", "scope"), ("state", "shown"))

    def state(self, booking: Journey) -> str:
        return badge(booking.status)

    @admin.display(description="Requests shown")
    def shown(self, booking: Journey) -> str:
        return f"{min(booking.version, MAX_REQUESTS)} of {booking.version}, the newest first"

    def named(self, rows: QuerySet[Any], scopes: Any, id: str) -> QuerySet[Any]:
        return rows.filter(pk__in=bookings_named(scopes, id))

    def chapters(self, row: Journey) -> list[Chapter]:
        return Narrator(row.scope).of_booking(row)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        """A search with one answer opens it. That is a reservation, if the id belongs to no booking."""
        response = super().changelist_view(request, extra_context)
        listed = getattr(response, "context_data", {}).get("cl")
        if not (listed and listed.query):
            return response
        found = list(listed.result_list)
        if not found and self.admin_site.get_model_admin(Reservation).has_view_permission(request):
            found = list(reservations_named(list(scopes_for(request.user)), listed.query.strip())[:2])
            if len(found) > 1:
                return redirect(reverse("admin:ledger_reservation_changelist", query={"q": listed.query}))
        return redirect(page_of(found[0])) if len(found) == 1 else response


@admin.register(Workflow)
class WorkflowScreen(TimelineScreen):
    icon = "conversion_path"
    search_help_text = ANY_ID
    bulky = ("command__payload", "request__series", "request__wanted")
    list_display = ("__str__", "stage", "outcome", "scope", "booking", "request__action", "closed_at")
    list_filter = (("closed_at", admin.EmptyFieldListFilter),)
    fields = (("booking", "scope"), ("stage", "outcome"))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows = super().get_queryset(request)
        return rows.select_related("scope", "request__booking", "reservation", "command")

    def stage(self, workflow: Workflow) -> str:
        return badge(stage_of(workflow).replace("closed", "finished"))

    def outcome(self, workflow: Workflow) -> str:
        return badge(workflow.request.outcome)

    def booking(self, workflow: Workflow) -> str:
        request = workflow.request
        journey = reverse("admin:adapter_journey_change", args=[request.booking_id])
        return link(journey, f"{request.booking.key}, version {request.version}")

    def named(self, rows: QuerySet[Any], scopes: Any, id: str) -> QuerySet[Any]:
        return rows.filter(request__booking__in=bookings_named(scopes, id))

    def chapters(self, row: Workflow) -> list[Chapter]:
        return [Narrator(row.scope).of_request(row.request)]


def _is_held(reservation: Reservation) -> bool:
    return reservation.state == Reservation.State.HELD


@admin.register(Reservation)
class ReservationScreen(TimelineScreen):
    icon = "lock_clock"
    named_by = {"reservation_id": "key"}
    search_help_text = "Reservation, command, event or correlation id"
    queues = [Queue("Holds", "lock_clock", {"state__exact": Reservation.State.HELD}, urgent=False)]
    bulky = ("owners",)
    list_display = (
        "key",
        badge_column("state"),
        "scope",
        "origin",
        "fencing_token",
        "lease_margin",
        "reason",
        "created_at",
    )
    list_filter = ("state", "origin")
    fields = (
        ("key", "scope"),
        ("origin", "fencing_token"),
        ("lease_expires_at", "lease_margin"),
        ("lookups", "last_error"),
        "owners",
    )

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).annotate(margin=LEASE_MARGIN)

    def lease_margin(self, reservation: Any) -> str:
        if reservation.margin is None:
            return "No lease"
        seconds = reservation.margin.total_seconds()
        return f"{abs(seconds):,.1f} s {'left' if seconds >= 0 else 'overdue'}"

    def named(self, rows: QuerySet[Any], scopes: Any, id: str) -> QuerySet[Any]:
        return rows.filter(pk__in=reservations_named(scopes, id))

    def chapters(self, row: Reservation) -> list[Chapter]:
        return [Narrator(row.scope).of_reservation(row)]

    def tables(self, row: Reservation) -> list[Table]:
        """A hold's own claims or, once it is confirmed, those that no later reservation has replaced."""
        current = Ownership.objects.filter(
            scope=row.scope, owner__in=row.owners, fencing_token=row.fencing_token
        ).values("owner")
        confirmed = Claim.objects.filter(scope=row.scope, owner__in=current, hold=None)
        claims = row.claims.all() if _is_held(row) else confirmed
        shown = claims.order_by("owner", "during").values_list("resource__key", "during", "owner")
        rows = [(key, during.lower, during.upper, owner) for key, during, owner in shown[:MAX_CLAIMS_SHOWN]]
        title = f"Claims in force ({len(rows)} of {claims.count()})"
        return [Table(title, ["Resource", "Start", "End", "Owner"], rows)]

    @action("Ask Timetabler", offered=_is_held)
    def look_up(self, call: Call) -> str:
        """Fetches the receipt, and confirms or releases as it says. If there is none, the hold stays."""
        return _settle(call, void=False)

    @action("Void", offered=lambda reservation: _is_held(reservation) and reservation.lease_expires_at)
    def void(self, call: Call) -> str:
        """Has Timetabler refuse the commit, then frees the claims. One that it has committed is confirmed."""
        return _settle(call, void=True)


def _settle(call: Call, *, void: bool) -> str:
    receipt = settle_hold_manually(reservation=call.row, void=void, by=call.by)
    if receipt is None:
        return "Timetabler has no receipt yet, so the hold stays."
    state = "confirmed" if receipt.outcome == "applied" else "released"
    return f"Timetabler's receipt says {receipt.outcome}, so the reservation is {state}."
