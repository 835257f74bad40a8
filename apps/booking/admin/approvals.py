"""Requests for approval. The office sees all of them, and can decide any in its approvers' place."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html_join

from apps.booking.accounts import name_of
from apps.booking.admin.links import booking_button, seen_titles
from apps.booking.admin.resources import BookingSideScreen
from apps.booking.approvals import words
from apps.booking.approvals.competition import Competition
from apps.booking.approvals.decisions import approve_request, decline_request
from apps.booking.approvals.models import ApprovalRequest
from apps.booking.approvals.queries import approvers_of, awaiting
from apps.booking.names import ResourceNames
from apps.core.admin.actions import Call, action, typed
from apps.core.admin.display import Queue, Table, moment_column, moment_in_words
from apps.core.admin.forms import EditingForm

LEFT_TO_THE_OFFICE = "No approver can decide this on the self-service site, so it waits for the office."


class DeclineForm(EditingForm):
    message = forms.CharField(
        label="What the organiser is told",
        max_length=500,
        widget=typed("text"),
        help_text="Say why it is declined. This is not kept in the audit log.",
    )


@admin.register(ApprovalRequest)
class ApprovalRequestScreen(BookingSideScreen):
    icon = "approval"
    queues = [Queue("Awaiting approval", "approval", {"state__exact": ApprovalRequest.State.AWAITING})]
    list_display = ("title", "state", "when", "asked_by", "asked", "scope")
    fields = ("title", "standing", "asks_for", "when", "asked_by", "asked", "scope")
    list_filter = ("state",)
    search_fields = ("title", "organiser__name", "organiser__email")
    asked = moment_column("created_at", "Asked")

    def get_list_select_related(self, request: HttpRequest) -> list[str]:
        return ["scope", "organiser"]

    @admin.display(ordering="start")
    def when(self, row: ApprovalRequest) -> str:
        return words.dates_in_words(row)

    def asked_by(self, row: ApprovalRequest) -> str:
        return words.asker_in_words(row)

    def asks_for(self, row: ApprovalRequest) -> str:
        rooms = ResourceNames.of(row.scope, row.rooms).joined(row.rooms)
        return f"{'A change to a booking' if row.is_change else 'A new booking'}, in {rooms}"

    @admin.display(description="How it stands")
    def standing(self, row: ApprovalRequest) -> str:
        if not row.decided_at:
            people = ", ".join(map(name_of, approvers_of(row))) or "the office"
            return f"Awaits approval for {words.groups_awaited(row)}, by {people}"
        said = f"{row.get_state_display()}, {moment_in_words(row.decided_at, row.scope)}"
        decider = row.decider
        return (
            said + (f", by {name_of(decider)}" if decider else "") + (f": {row.reason}" if row.reason else "")
        )

    def notices(self, row: ApprovalRequest) -> list[str]:
        return [LEFT_TO_THE_OFFICE] if row.is_awaiting and not approvers_of(row) else []

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        return super().buttons(request, row) + booking_button(request.user, row and row.booking)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        response, row = super().render_change_form(request, context, **options), options["obj"]
        if row.is_awaiting:
            seen = Competition(row, partial(seen_titles, request.user, row.scope), awaiting(row.scope))
            lines = (
                (
                    each.when,
                    each.rooms,
                    "Out of date" if seen.outdated else words.STANDINGS[each.standing],
                    format_html_join("", "<p>{}</p>", zip(each.notes)),
                )
                for each in seen.lines
            )
            table = Table(f"Dates, in {row.scope.timezone}", ["When", "Where", "Now", "Notes"], lines)
            response.context_data["tables"] = [table]
            response.context_data["notices"] += [seen.obstacle] if seen.obstacle else seen.cautions
        return response

    @action("Approve", form=EditingForm, offered=lambda request: request.is_awaiting)
    def approve(self, call: Call) -> str:
        """Books it for its organiser, in place of every group that has yet to approve."""
        return words.approval_in_words(approve_request(request=call.row, user=call.user, office=call.by))

    @action("Decline", form=DeclineForm, offered=lambda request: request.is_awaiting)
    def decline(self, call: Call) -> str:
        """Nothing is booked. If it asks for a change, the booking stays as it is."""
        decline_request(request=call.row, user=call.user, reason=call.values["message"], office=call.by)
        return "The request is declined."
