"""The first page: is all well, and if not, what do I do?"""

from typing import Any, NamedTuple

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone
from django.utils.http import urlencode

from apps.console.navigation import waiting_work
from apps.console.overview.charts import CHANGE_SETS_DRAWN, charts
from apps.console.overview.facts import ask_the_other_side, local_facts
from apps.console.overview.verdicts import ATTENTION, BLOCKED, LEVELS, WELL, Fault, Verdict, judge
from apps.core.access.models import scopes_for
from apps.core.admin.display import badge, page_of, runbook_of
from apps.core.models import Alert, Scope, Side

MAX_FAULTS_SHOWN = 12
MAX_ALERTS_SHOWN = 20
HEADLINES = {WELL: "All is well", ATTENTION: "Something needs attention", BLOCKED: "Work is blocked"}


class Advice(NamedTuple):
    """A fault, with a link to its remedy or else, in `label`, why this user has none."""

    scope: Scope
    fault: Fault
    label: str = ""
    address: str = ""


def first_page(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    """Judge every scope that the user may see, and show one in full: the chosen one, or the worst."""
    now = timezone.now()
    alerts = _open_alerts(request)
    context |= {"title": "Home", "waiting": waiting_work(request), "alerts": alerts}
    verdicts = [judge(facts, now) for facts in local_facts(list(scopes_for(request.user)))]
    if not verdicts:
        return context
    chosen = [verdict for verdict in verdicts if verdict.facts.scope.key == request.GET.get("scope")]
    facts = max(chosen or verdicts, key=_gravity).facts
    ask_the_other_side(facts)
    shown = judge(facts, now)
    verdicts = [shown if verdict.facts is facts else verdict for verdict in verdicts]
    worst_first = sorted(verdicts, key=_gravity, reverse=True)
    faults = [(verdict.facts.scope, fault) for verdict in worst_first for fault in verdict.faults]
    level = worst_first[0].level
    if level == WELL and alerts:  # Those that belong to no scope.
        level = ATTENTION
    return context | {
        "level": level,
        "headline": HEADLINES[level],
        "advice": [_advise(request, scope, fault) for scope, fault in faults[:MAX_FAULTS_SHOWN]],
        "more_faults": len(faults[MAX_FAULTS_SHOWN:]),
        "verdicts": verdicts,
        "shown": shown,
        "split": len(settings.BRIDGE_SIDES) == 1,
        "modes": [(side.label, badge(facts.modes.get(side, "unknown"))) for side in Side],
        "charts": charts(facts.scope, now),
        "drawn": CHANGE_SETS_DRAWN,
    }


def _gravity(verdict: Verdict) -> int:
    return LEVELS.index(verdict.level)


def _advise(request: HttpRequest, scope: Scope, fault: Fault) -> Advice:
    remedy = fault.remedy
    if remedy is None:
        return Advice(scope, fault)
    if remedy.side and remedy.side not in settings.BRIDGE_SIDES:
        return Advice(scope, fault, f"Use {Side(remedy.side).label}'s console.")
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
