"""The first page: is all well, and if not, what do I do?"""

from typing import Any, NamedTuple

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode
from django.utils.safestring import SafeString

from apps.console.go_live import page as go_live
from apps.console.health import probes
from apps.console.health.evidence import UNAVAILABLE
from apps.console.health.faults import ATTENTION, BLOCKED, LEVELS, WELL, Fault
from apps.console.health.site_faults import postgres_fault, site_faults
from apps.console.health.survey import take_survey
from apps.console.health.verdicts import NEW_SCOPE, Verdict, judge
from apps.console.navigation import only_books, waiting_work
from apps.console.overview.bookers import bookers_page
from apps.console.overview.charts import CHANGE_SETS_DRAWN, charts
from apps.console.overview.checks import checks
from apps.console.overview.imports import skipped_rows
from apps.core.access.scope_choice import keep_scope
from apps.core.access.sign_in import lead_home
from apps.core.admin.display import badge, page_of, runbook_of
from apps.core.models import Alert, Scope, Side

MAX_FAULTS_SHOWN = 12
MAX_ALERTS_SHOWN = 20
HEADLINES = {WELL: "All is well", ATTENTION: "Something needs attention", BLOCKED: "Work is blocked"}


class Advice(NamedTuple):
    """A fault of a scope or of the site. It links to its remedy or else says, in `label`, why it cannot."""

    scope: Scope | None
    fault: Fault
    label: str
    address: str = ""

    @property
    def text(self) -> SafeString:
        return self.fault.html


def home(request: HttpRequest) -> HttpResponse:
    """Signing in takes the database, so its absence is looked for first, and told to anyone."""
    if probes.postgres.start()() == UNAVAILABLE:
        context = {"headline": HEADLINES[BLOCKED], "advice": Advice(None, postgres_fault(UNAVAILABLE), "")}
        return HttpResponse(render_to_string("admin/no_database.html", context), status=503)
    if request.user.is_authenticated and not request.user.is_staff:
        return lead_home(request)
    return admin.site.admin_view(bookers_page if only_books(request) else admin.site.index)(request)


def first_page(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    """Judge every scope that the user may see, and show one in full: the chosen one, or the worst."""
    scopes = {scope.key: scope for scope in keep_scope(request)}
    alerts = _open_alerts(request)
    context |= {"title": "Home", "waiting": waiting_work(request), "alerts": alerts}
    if not scopes:
        return context
    survey = take_survey()
    verdicts = [judge(survey, key) for key in scopes]
    worst_first = sorted(verdicts, key=_gravity, reverse=True)
    shown = next((each for each in verdicts if each.scope_key == request.GET.get("scope")), worst_first[0])
    of_site = site_faults(survey)
    faults: list[tuple[Scope | None, Fault]] = [
        *((None, fault) for fault in of_site if any(fault in each.faults for each in verdicts)),
        *((scopes[each.scope_key], f) for each in worst_first for f in each.faults if f not in of_site),
    ]
    level = worst_first[0].level
    if level == WELL and alerts:  # Those that belong to no scope.
        level = ATTENTION
    modes = {side: facts.mode for side, facts in shown.sides.items()}
    return context | {
        "level": level,
        "headline": HEADLINES[level],
        "advice": [_advise(request, scope, fault) for scope, fault in faults[:MAX_FAULTS_SHOWN]],
        "skipped_rows": skipped_rows(request),
        "more_faults": len(faults[MAX_FAULTS_SHOWN:]),
        "verdicts": verdicts,
        "shown": shown,
        "checks": checks(survey),
        "checked_at": timezone.now(),
        "modes": [(side.label, badge(modes.get(side, "unknown"))) for side in Side],
        "charts": charts(scopes[shown.scope_key], timezone.now()),
        "drawn": CHANGE_SETS_DRAWN,
    }


def _gravity(verdict: Verdict) -> int:
    return LEVELS.index(verdict.level)


def _advise(request: HttpRequest, scope: Scope | None, fault: Fault) -> Advice:
    remedy = fault.remedy
    if scope is None or remedy is None:
        return Advice(
            scope, fault, "What to do", reverse("manual", args=["reference/health.md"], fragment="faults")
        )
    if remedy == NEW_SCOPE and go_live.may_open(request):
        return Advice(scope, fault, go_live.TITLE, reverse("go-live", query={"scope": scope.key}))
    if fault.side not in settings.BRIDGE_SIDES:
        return Advice(scope, fault, f"Use {Side(fault.side).label}'s console.")
    screen: Any = admin.site.get_model_admin(remedy.model)
    if not screen.has_view_permission(request):
        return Advice(scope, fault, "Tell an operator.")
    if not screen.scope_path:
        return Advice(scope, fault, remedy.label, screen.url("change", scope.pk))
    query = urlencode({"scope": scope.key, **{name: str(value) for name, value in remedy.lookups.items()}})
    return Advice(scope, fault, remedy.label, f"{screen.url('changelist')}?{query}")


def _open_alerts(request: HttpRequest) -> list[tuple[Alert, str, str, str]]:
    screen = admin.site.get_model_admin(Alert)
    if not screen.has_view_permission(request):
        return []
    alerts = screen.get_queryset(request).filter(resolved_at=None).select_related("scope")
    return [
        (alert, badge(alert.severity), page_of(alert), runbook_of(alert.name))
        for alert in alerts.order_by("severity", "-opened_at")[:MAX_ALERTS_SHOWN]
    ]
