"""An approver's queue, and the page on which one request is decided."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse

from apps.booking.approvals import words
from apps.booking.approvals.competition import Competition
from apps.booking.approvals.decisions import approve_request, decline_request
from apps.booking.approvals.models import ApprovalRequest
from apps.booking.approvals.queries import groups_approved_by
from apps.booking.names import ResourceNames
from apps.booking.rules.rulebook import Rulebook
from apps.booking.self_service.access import SiteRequest, site_page
from apps.booking.self_service.titles import visible_titles
from apps.core.admin.display import moment_in_words
from apps.core.admin.names import names_in, with_names
from apps.core.errors import BridgeError, Invalid

REQUESTS_A_PAGE = 20
TONES = {
    "free": "free",
    "contested": "requested",
    "blocked": "blocked",
    "begun": "cancelled",
    "dropped": "dropped",
}
GONE = "That request is not in your queue. It may have been decided or withdrawn."


class DeclineForm(forms.Form):
    reason = forms.CharField(
        label="Why are you declining it?",
        max_length=500,
        widget=forms.Textarea({"rows": 3}),
        help_text="The person who asked is shown this.",
        error_messages={"required": "Give a reason, for the person who asked."},
    )


@site_page
def queue(request: SiteRequest) -> HttpResponse:
    page = Paginator(request.queue.select_related("scope", "organiser", "booking"), REQUESTS_A_PAGE).get_page(
        request.GET.get("page")
    )
    context = {"page": page, "rows": [_described(request, each) for each in page]}
    return TemplateResponse(request, "book/approvals.html", context)


@site_page
def decide(request: SiteRequest, pk: int) -> HttpResponse:
    if not (row := request.queue.filter(pk=pk).first()):
        return _gone(request, pk)
    request.scope, decision = row.scope, request.POST.get("decision")
    form, refusal = DeclineForm(request.POST if decision == "decline" else None), ""
    try:
        if decision == "approve":
            return _done(request, words.approval_in_words(approve_request(request=row, user=request.user)))
        if form.is_valid():
            decline_request(request=row, user=request.user, reason=form.cleaned_data["reason"])
            return _done(request, "The request is declined.")
    except BridgeError as error:
        if not request.queue.filter(pk=pk).exists():
            return _gone(request, pk)
        refusal = with_names(error.message if isinstance(error, Invalid) else str(error), names_in(row.scope))
    context = _described(request, row)
    lines = [(each, words.STANDINGS[each.standing], TONES[each.standing]) for each in context["seen"].lines]
    context.update(form=form, refusal=refusal, lines=lines, groups=words.groups_awaited(row))
    context["asked"] = moment_in_words(row.created_at, row.scope)
    return TemplateResponse(request, "book/decide.html", context)


def _described(request: SiteRequest, row: ApprovalRequest) -> dict[str, Any]:
    seen = Competition(row, partial(visible_titles, request.user, row.scope), request.queue)
    worst = next((each for each in ("blocked", "contested") if seen.counts[each]), "free")
    return {
        "row": row,
        "seen": seen,
        "when": words.dates_in_words(row),
        "rooms": ResourceNames.of(row.scope, row.rooms).joined(row.rooms),
        "asker": words.asker_in_words(row),
        "state": ("Out of date", "blocked") if seen.outdated else (words.STANDINGS[worst], TONES[worst]),
    }


def _gone(request: SiteRequest, pk: int) -> HttpResponse:
    """Only somebody whose rooms it asked for learns that it was there."""
    row = get_object_or_404(ApprovalRequest, pk=pk, scope__in=request.scopes)
    approving = {group.pk for group in Rulebook(row.scope).approving(row.rooms)}
    if approving.union(row.awaits).isdisjoint(groups_approved_by(request.user, row.scope)):
        raise Http404
    messages.warning(request, GONE)
    return redirect("book:approvals")


def _done(request: SiteRequest, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect("book:approvals")
