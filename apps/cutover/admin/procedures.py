"""The cutover screen: a scope's status, and a button for each step of cutover and rollback."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from django import forms
from django.contrib import admin
from django.db.models import OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget, UnfoldAdminTextareaWidget

from apps.booking.admin.links import describe_owners
from apps.booking.imports.notes import waiting_notes
from apps.booking.names import ResourceNames
from apps.booking.occupancy.clashes import find_clashes
from apps.booking.occupancy.mirror_gaps import mirror_gap
from apps.core.admin.actions import Action, Call, ReasonForm, action
from apps.core.admin.display import REFRESH_SECONDS, Table, badge, link, page_of
from apps.core.admin.screens import Screen
from apps.core.errors import BridgeError
from apps.core.models import Flags, Mode, Side
from apps.cutover.admin.gate_words import release_of, summary_of
from apps.cutover.admin.progress import bring_up_to_date, is_overdue, latest_step, situation_shown
from apps.cutover.gates import GateStatus, gate_status
from apps.cutover.models import CUTOVER, ROLLBACK, Cutover, Step, StepRecord
from apps.cutover.modes import PHASES
from apps.cutover.procedures import Situation, perform_step, queue_cutover, queue_step
from apps.cutover.status import UNKNOWN, CutoverStatus
from apps.cutover.steps import EVERYTHING
from apps.cutover.waiting_bookings import has_bookings_to_place
from timetabler_bridge.claims import Clash
from timetabler_bridge.references import LocationRef, StaffRef

Outcome = StepRecord.Outcome

MAX_CLASHES_SHOWN = 25
# These wait for other processes or read the whole timetable. The rest, the way out included, need no worker.
SLOW = (Step.PAUSE, Step.DRAIN, Step.RECONCILE, Step.VERIFY, Step.SEED, Step.CANARY, Step.SETTLE)
ENDINGS = (Step.RESUME, Step.MIRROR_ONLY)
EFFECTS = {
    Step.GATES: "Checks that both phases are proved and approved. It changes nothing.",
    Step.PAUSE: "Stops timetable edits and bookings of Timetabler's resources until you finish or roll back.",
    Step.DRAIN: "Waits until the mirror has every change, and nothing is in flight.",
    Step.RECONCILE: "Compares the mirror with Timetabler, and repairs what differs.",
    Step.VERIFY: "Looks for clashes. If it finds any, the scope returns to mirror-only to have them fixed.",
    Step.SEED: "Gives every activity its claims in the ledger.",
    Step.ENFORCE_TIMETABLER: "Makes Timetabler reserve before it writes.",
    Step.ENFORCE_BOOKING: "Starts granting reservations, so timetable edits work again.",
    Step.INGRESS_ON: "Lets booking commands reach Timetabler.",
    Step.CANARY: "Creates, changes and cancels a booking in a room that nobody else uses.",
    Step.OPEN: "Places any waiting bookings, then opens a group of resources. Repeat it to open more.",
    Step.ROLLBACK_PAUSE: "Stops timetable edits and bookings of its resources. Every claim stays protected.",
    Step.SETTLE: "Waits for every hold and workflow to end, and voids those that are stuck.",
    Step.INGRESS_OFF: "Stops booking commands from reaching Timetabler.",
    Step.RESUME: "Enforces again, with the claims that the ledger has now.",
    Step.MIRROR_ONLY: "Closes Timetabler's resources to bookings. Going back takes a new cutover.",
}
LEVEL_OF = {Outcome.DONE: "done", Outcome.QUEUED: "pending", Outcome.RUNNING: "pending"}


class Line(NamedTuple):
    """A step in its procedure's list. It has an address only if this user may take it now."""

    step: Step
    effect: str
    outcome: str
    level: str
    address: str
    is_next: bool


class OpenForm(ReasonForm):
    groups = forms.MultipleChoiceField(
        choices=[
            (str(LocationRef("*")), "Every room"),
            (str(StaffRef("*")), "Every staff member"),
            (EVERYTHING, "Everything"),
        ],
        required=False,
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
    )
    patterns = forms.CharField(
        label="Single resources",
        required=False,
        max_length=100_000,
        widget=UnfoldAdminTextareaWidget(attrs={"rows": 4}),
        help_text="One on each line, such as location:B1.",
    )


def _action_for(step: Step) -> Action:
    def run(screen: Screen, call: Call) -> str | HttpResponse:
        typed = filter(None, map(str.strip, call.values.get("patterns", "").splitlines()))
        patterns = [*call.values.get("groups", ()), *typed]
        if step in SLOW or (step == Step.OPEN and has_bookings_to_place(call.row)):
            queue_step(scope=call.row, step=step, by=call.by, patterns=patterns)
            return f"{step.label}: queued for a worker."
        tries = StepRecord.objects.filter(scope=call.row, step=step, operator=call.by.name)
        earlier = tries.count()
        try:
            perform_step(scope=call.row, step=step, by=call.by, patterns=patterns)
        except BridgeError:
            if tries.count() > earlier:  # It was admitted and failed, which the scope's page explains.
                return redirect(page_of(call.row))
            raise
        return f"{step.label}: done."

    run.__name__, run.__doc__ = step.value, EFFECTS[step]
    form = OpenForm if step == Step.OPEN else ReasonForm
    return Action(run, step.label, form, on_list=False, offered=lambda scope: False)


@admin.register(Cutover)
class CutoverScreen(Screen):
    section, icon, side = "Reservations", "swap_horiz", Side.BOOKING
    scope_path = ""
    ordering = search_fields = fields = ("key",)
    list_display = ("key", "mode", "last_step")
    change_form_template = "console/cutover.html"

    @action("Cut over", offered=lambda scope: False)
    def run(self, call: Call) -> str:
        """Takes every step of cutover that is left, and opens all of Timetabler's rooms and staff to
        bookings. Timetable edits are refused while it runs. If a step fails, repeat this or roll back.
        """
        queue_cutover(scope=call.row, by=call.by)
        return "The cutover is queued for a worker."

    operations = [run, *map(_action_for, Step)]

    def get_queryset(self, request: HttpRequest) -> Any:
        flags = Flags.objects.filter(scope=OuterRef("pk"), side=Side.BOOKING)
        last = StepRecord.objects.filter(scope=OuterRef("pk")).order_by("-pk")[:1]
        rows = super().get_queryset(request)
        return rows.annotate(ours=flags.values("mode"), last=last.values("pk"))

    @admin.display(description="Resource Booking's mode")
    def mode(self, scope: Any) -> str:
        return badge(scope.ours)

    def last_step(self, scope: Any) -> str | None:
        if scope.last is None:
            return None
        record = StepRecord.objects.get(pk=scope.last)
        bring_up_to_date(record)
        outcome = "no worker has taken it" if is_overdue(record) else record.outcome
        return f"{record}: {outcome} ({record.started_at:%d %b, %H:%M %Z})"

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        scope = options["obj"]
        now = situation_shown(scope)
        run, gates = _current_run(now.record), {phase: gate_status(scope, phase) for phase in PHASES}
        is_editable = now.status.booking.mode == Mode.MIRROR_ONLY and not now.under_way
        gap = mirror_gap(scope) if is_editable else ""
        clashes = find_clashes(scope) if is_editable else []
        context |= {
            "now": now,
            "summary": _summary(now.status, gap),
            "latest": latest_step(now, gates, len(clashes) if is_editable else None),
            "procedures": [
                (title, list(self._lines(request, scope, now, steps, run)))
                for title, steps in (("Cutover", CUTOVER), ("Rollback", ROLLBACK))
            ],
            "facts": [_sides_table(now.status), _gates_table(scope, gates)],
            "behind": max(now.status.timetabler.sequence - now.status.booking.sequence, 0),
            "waiting_notes": waiting_notes(request.user, scope),
            "clash_count": len(clashes),
            "clashes": _clashes_table(request.user, scope, clashes[:MAX_CLASHES_SHOWN]),
            "record": _record_table(now.record),
        }
        response = super().render_change_form(request, context, **options)
        if now.is_busy:
            response["Refresh"] = REFRESH_SECONDS
        return response

    def _lines(
        self, request: HttpRequest, scope: Cutover, now: Situation, steps: list[Step], run: dict[str, str]
    ) -> Iterator[Line]:
        allowed = set(now.allowed)
        if now.under_way and now.under_way.outcome == Outcome.QUEUED:
            allowed = {Step.ROLLBACK_PAUSE} - now.obstacles.keys()  # A dead worker must not bar the way out.
        left = [step for step in steps if step in allowed and run.get(step) != Outcome.DONE]
        leads = steps[0] in run if run else steps is CUTOVER
        for step in steps:
            action = next(each for each in self.operations if each.name == step)
            outcome = run.get(step, "")
            yield Line(
                step,
                EFFECTS[step],
                outcome and badge(outcome),
                outcome and LEVEL_OF.get(Outcome(outcome), "failed"),
                self.url(step.value, scope.pk) if step in allowed and self.may(request, action) else "",
                leads and step in left and (step == left[0] or step in ENDINGS),
            )


def _current_run(record: Sequence[StepRecord]) -> dict[str, str]:
    """Each step's latest outcome in the procedure that is under way. One that is over has none."""
    run: dict[str, str] = {}
    for each in record:
        is_over = each.outcome == Outcome.BLOCKED or (each.step in ENDINGS and each.outcome == Outcome.DONE)
        if is_over or (each.step in CUTOVER) != (record[0].step in CUTOVER):
            break
        run.setdefault(each.step, each.outcome)
        if each.step in (CUTOVER[0], ROLLBACK[0]):
            break
    return run


def _summary(seen: CutoverStatus, gap: str) -> tuple[str, str, str]:
    """A level, a headline, and what it means for people."""
    if seen.silence:
        return "blocked", "Timetabler's mode is unknown", seen.silence
    if seen.mode == Mode.MIRROR_ONLY and gap:
        return "attention", "Mirror-only", f"{gap} So clashes cannot be ruled out."
    if seen.mode == Mode.MIRROR_ONLY:
        return "well", "Mirror-only", "Timetabler's rooms and staff are shown, and cannot be booked."
    if seen.mode == Mode.PAUSED:
        return "attention", "Paused", "Timetable edits and bookings of its resources are refused for now."
    if not (seen.opened and seen.booking.ingress):
        return "attention", "Enforcing", "The timetable can be edited. Its resources cannot be booked yet."
    return "well", "Enforcing", f"Open to bookings: {', '.join(seen.opened)}"


def _sides_table(seen: CutoverStatus) -> Table:
    def row(side: Side) -> Sequence[object]:
        state = getattr(seen, side)
        seed = state.token_floor if state.seeded else "None"
        facts = ("On" if state.ingress else "Off", seed, state.sequence)
        return side.label, badge(state.mode), *([None] * len(facts) if state.mode == UNKNOWN else facts)

    headings = ["Side", "Mode", "Reverse delivery", "Seed", "Sequence"]
    return Table("What each side reports", headings, map(row, Side))


def _gates_table(scope: Cutover, gates: dict[int, GateStatus]) -> Table:
    def row(phase: int, gate: GateStatus) -> Sequence[object]:
        page = link(reverse("admin:cutover_gate_change", args=[scope.pk]), f"Phase\N{NO-BREAK SPACE}{phase}")
        report = gate.evidence and link(page_of(gate.evidence), gate.evidence.run_id)
        release = release_of(tested) if (tested := gate.report) else ""
        return page, badge(gate.state), report, f"{summary_of(phase, gate)} {release}".strip()

    return Table("Gates", ["Gate", "State", "Report", "Evidence"], starmap(row, gates.items()))


def _clashes_table(user: Any, scope: Cutover, clashes: Sequence[Clash]) -> Table:
    owners = describe_owners(user, scope, (owner for clash in clashes for owner in clash.owners))
    names = ResourceNames.of(scope, (clash.resource for clash in clashes))
    rows = (
        (
            names.get(clash.resource, clash.resource),
            f"{clash.start.astimezone(scope.zone):%a %d %b %Y, %H:%M %Z}",
            *(owners[owner].link for owner in clash.owners),
            clash.count,
        )
        for clash in clashes
    )
    return Table("", ["Resource", "First overlap", "One owner", "The other", "Overlaps"], rows)


def _record_table(record: Sequence[StepRecord]) -> Table:
    def found(each: StepRecord) -> str:
        lists = {name: ", ".join(each.details.get(name, ())) for name in ("patterns", "rooms_listed_twice")}
        details = {**each.details, **lists}
        shown = (f"{name.replace('_', ' ')} {value}" for name, value in details.items() if value != "")
        return ", ".join(shown)

    rows = (
        (each.started_at, each, badge(each.outcome), each.operator, each.reason, each.message or found(each))
        for each in record
    )
    return Table("Recorded steps", ["Started", "Step", "Outcome", "Operator", "Reason", "Found"], rows)
