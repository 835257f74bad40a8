"""The Go live page. It stores nothing: each step's state is checked whenever the page is opened."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.views.decorators.http import require_safe

from apps.booking.imports.notes import waiting_notes
from apps.booking.imports.waiting import waiting_bookings
from apps.console.go_live.gate_steps import gate_steps
from apps.console.go_live.steps import BLOCKED, DONE, RUNNING, TO_DO, WAITING, Step, Visit
from apps.console.go_live.timetable_steps import timetable_steps
from apps.core.access.scope_choice import scope_choice
from apps.core.admin.display import REFRESH_SECONDS, badge
from apps.core.models import Mode, Side
from apps.cutover.admin.progress import latest_step, situation_shown
from apps.cutover.gates import GateStatus, gate_status
from apps.cutover.models import CUTOVER, Cutover, StepRecord
from apps.cutover.models import Step as CutoverStep
from apps.cutover.modes import PHASES
from apps.cutover.procedures import Situation

TITLE = "Go live"
PERMISSION = "cutover.view_cutover"


def may_open(request: HttpRequest) -> bool:
    return Side.BOOKING in settings.BRIDGE_SIDES and request.user.has_perm(PERMISSION)


@require_safe
def go_live(request: HttpRequest) -> HttpResponse:
    if Side.BOOKING not in settings.BRIDGE_SIDES:
        raise PermissionDenied("This page is in Resource Booking's console, which is another site.")
    if not may_open(request):
        raise PermissionDenied(f"To see this page, ask a superuser for the permission {PERMISSION}.")
    context: dict[str, Any] = {"title": TITLE, "content_title": TITLE, **scope_choice(request)}
    steps = _steps(Visit(request, context["scope"])) if context["scope"] else []
    context |= {
        "steps": [(step, badge(step.state)) for step in steps],
        "over": sum(step.is_over for step in steps),
        "is_live": steps and steps[-1].is_over,
        "next": next((step for step in steps if not step.is_over), None),
    }
    if context["scope"]:
        context["waiting_notes"] = waiting_notes(request.user, context["scope"])
    response = TemplateResponse(request, "console/go_live.html", admin.site.each_context(request) | context)
    if any(step.state == RUNNING for step in steps):
        response["Refresh"] = REFRESH_SECONDS
    return response


def _steps(visit: Visit) -> list[Step]:
    now = situation_shown(visit.scope)
    gates = {phase: gate_status(visit.scope, phase) for phase in PHASES}
    earlier = [*timetable_steps(visit, now.status), *gate_steps(visit, gates)]
    return [*earlier, _cutover(visit, now, gates, is_ready=all(step.is_over for step in earlier))]


def _cutover(visit: Visit, now: Situation, gates: dict[int, GateStatus], *, is_ready: bool) -> Step:
    title, scope, seen = "Cut over", visit.scope, now.status
    details = visit.screen("Open the cutover screen", Cutover)
    panel = latest_step(now, gates, None)
    latest = [f"{panel.title}.", *panel.lines] if panel else []
    if now.is_busy:
        return Step(title, RUNNING, latest or ["A step is under way."], [details])
    if seen.mode == Mode.ENFORCING and seen.opened:
        if seen.booking.ingress and seen.timetabler.ingress:
            opened = "everything" if "*" in seen.opened else ", ".join(seen.opened)
            return Step(title, DONE, [f"Both sides enforce. Open to bookings: {opened}."], [details])
        return Step(title, BLOCKED, ["Reverse delivery is off, so no room can be booked."], [details])
    start = visit.action(Cutover, "run", scope.pk)
    if seen.silence:
        return Step(title, WAITING, ["Timetabler's mode is unknown."], [details])
    if seen.mode != Mode.MIRROR_ONLY:
        can_go_on = now.record and now.record[0].step in CUTOVER and set(now.allowed) & set(CUTOVER)
        stopped = f"A cutover or rollback is unfinished, and the scope is {seen.mode}."
        buttons = [start._replace(label="Finish the cutover"), details] if can_go_on else [details]
        return Step(title, BLOCKED, [stopped, *latest], buttons)
    if now.record and now.record[0].outcome == StepRecord.Outcome.BLOCKED:
        latest = []  # The step about clashes says how they stand now.
    if not (is_ready and CutoverStep.GATES in now.allowed):
        return Step(title, WAITING, ["It can start when every step above is done.", *latest], [details])
    effect = "Timetable edits pause while it runs. Then all of Timetabler's rooms and staff can be booked."
    if waiting := waiting_bookings(scope).count():
        effect += f" Before that, it places the imported bookings that wait: {waiting:,}."
    return Step(title, TO_DO, [effect, *latest], [start, details])
