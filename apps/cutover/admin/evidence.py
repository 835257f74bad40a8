from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from unfold.widgets import UnfoldAdminFileFieldWidget

from apps.core.admin.actions import Action, Call, ScopeForm, action, attachment
from apps.core.admin.display import Table, badge, link, page_of
from apps.core.admin.screens import Screen
from apps.core.models import Scope, Side
from apps.cutover.admin.gate_words import agreed_limits_of, release_of, summary_of, title_of
from apps.cutover.evidence import approve_evidence, export_evidence, import_evidence
from apps.cutover.gates import GateStatus, checks_of, deciding_evidence, gate_status, report_of
from apps.cutover.models import Evidence, Gate
from apps.cutover.releases import is_deployed
from timetabler_bridge.evidence import InvalidEvidence
from timetabler_bridge.evidence.checks import Check
from timetabler_bridge.evidence.page import render_report
from timetabler_bridge.evidence.requirements import REQUIREMENTS
from timetabler_bridge.evidence.seal import MAX_REPORT_BYTES


def _checks_table(title: str, checks: list[Check]) -> Table:
    worst_first = sorted(checks, key=lambda check: check.standing)
    rows = ((check.group, title_of(check), badge(check.standing), check.detail) for check in worst_first)
    return Table(title, ["Kind", "Evidence", "Status", "Detail"], rows)


def _page_link(evidence: Evidence) -> str:
    return link(reverse("admin:cutover_evidence_page", args=[evidence.pk]), "Read it, with its plots")


def _release(evidence: Evidence) -> str | None:
    report = report_of(evidence)
    return release_of(report) if report else None


def _cautions(evidence: Evidence) -> list[str]:
    """What leaves a gate open, and is for its approvers to weigh."""
    if not (report := report_of(evidence)):
        return []
    other_release = [] if is_deployed(report.commit) else [release_of(report)]
    return [f"Phase {evidence.phase} report: {each}" for each in (*other_release, *agreed_limits_of(report))]


def _awaits(evidence: Evidence, side: str) -> bool:
    gate = gate_status(evidence.scope, evidence.phase)
    return gate.evidence == evidence and not gate.faults and not evidence.approvals.filter(side=side).exists()


def _gate_column(phase: int) -> Callable[[Gate], str]:
    def column(scope: Gate) -> str:
        gate = GateStatus(None, [], sandbox=True) if scope.sandbox else gate_status(scope, phase)
        return format_html('<div class="explained">{} {}</div>', badge(gate.state), summary_of(phase, gate))

    column.__name__ = f"phase_{phase}"
    return column


def _both_gates(scope: Scope) -> str:
    return " ".join(summary_of(phase, gate_status(scope, phase)) for phase in REQUIREMENTS)


@admin.register(Gate)
class GateScreen(Screen):
    section, icon, side = "Assurance", "verified", Side.BOOKING
    scope_path = ""
    ordering = search_fields = ("key",)
    list_display = ("key", *map(_gate_column, REQUIREMENTS))
    list_per_page = 20  # Each gate's report is read and judged, since no stored column can be trusted.
    fields = ("key",)

    def notices(self, row: Gate) -> list[str]:
        deciding = filter(None, (deciding_evidence(row, phase) for phase in REQUIREMENTS))
        return [caution for evidence in deciding for caution in _cautions(evidence)]

    def tables(self, row: Gate) -> list[Table]:
        gates = {phase: gate_status(row, phase) for phase in REQUIREMENTS}
        summary = (
            (
                f"Phase {phase}",
                badge(status.state),
                summary_of(phase, status),
                status.evidence and link(page_of(status.evidence), status.evidence.run_id),
                status.evidence and _release(status.evidence),
                status.evidence and _page_link(status.evidence),
            )
            for phase, status in gates.items()
        )
        return [
            Table("Gates", ["Evidence of", "Gate", "Why", "Deciding run", "Release", "Report"], summary),
            *(_checks_table(f"Phase {phase} evidence", status.checks) for phase, status in gates.items()),
        ]

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        """Approval belongs to a report, so that nobody approves one that came after the page was read."""
        reports: Any = self.admin_site.get_model_admin(Evidence)
        buttons: list[tuple[str, str]] = reports.buttons(request)
        for phase in REQUIREMENTS:
            if row and (evidence := deciding_evidence(row, phase)):
                buttons += reports.buttons(request, evidence)
        return buttons


class UploadForm(ScopeForm):
    file = forms.FileField(
        widget=UnfoldAdminFileFieldWidget, help_text="The JSON report of an acceptance run."
    )


@admin.register(Evidence)
class EvidenceScreen(Screen):
    section, icon, side = "Assurance", "description", Side.BOOKING
    list_display = ("run_id", "scope", "phase", "profile", "finished_at", "imported_by", "imported_at")
    fields = (*list_display, "digest", "release", "report")
    list_filter = ("phase", "profile")
    search_fields = ("run_id", "=digest", "imported_by")

    def release(self, evidence: Evidence) -> str:
        return _release(evidence) or "Unknown"

    def report(self, evidence: Evidence) -> str:
        return _page_link(evidence)

    def tables(self, row: Evidence) -> list[Table]:
        return [_checks_table(f"Phase {row.phase} evidence", checks_of(row))]

    def notices(self, row: Evidence) -> list[str]:
        gate = gate_status(row.scope, row.phase)
        if gate.evidence != row:
            return [f"This report does not decide the phase {row.phase} gate. The newest full run's does."]
        return [*([summary_of(row.phase, gate)] if gate.state == "closed" else []), *_cautions(row)]

    def cautions(self, action: Action, row: Evidence | None) -> list[str]:
        return _cautions(row) if row and action.name.startswith("approve") else []

    def label(self, action: Action, row: Evidence | None) -> str:
        """A gate's page has both phases' buttons side by side."""
        if row is None:
            return action.label
        phase = f"phase {row.phase}"
        return action.label.replace("Approve", f"Approve {phase}").replace("report", f"{phase} report")

    def get_urls(self) -> list[URLPattern]:
        page = self.admin_site.admin_view(self.page)
        return [path("<int:pk>/page/", page, name="cutover_evidence_page"), *super().get_urls()]

    def page(self, request: HttpRequest, pk: int) -> HttpResponse:
        try:
            return HttpResponse(render_report(self.get_row(request, pk).open()))
        except InvalidEvidence as error:
            raise Http404(str(error)) from None

    @action("Upload a report", form=UploadForm, on_list=True)
    def upload(self, call: Call) -> str:
        """The newest report of a full run decides the scope's gate, and needs both approvals afresh."""
        document = call.values["file"].read(MAX_REPORT_BYTES + 1)
        evidence = import_evidence(scope=call.values["scope"], document=document, by=call.by)
        return f"{evidence} is stored. {_both_gates(evidence.scope)}"

    @action("Download the report")
    def download(self, call: Call) -> HttpResponse:
        """Saves the sealed file, which another site can import. Approvals do not travel with it."""
        document = export_evidence(evidence=call.row, by=call.by)
        return attachment(document, f"{call.row.run_id}.json", "application/json")

    @action("Approve for Timetabler", offered=lambda evidence: _awaits(evidence, Side.TIMETABLER))
    def approve_for_timetabler(self, call: Call) -> str:
        """You agree that this report proves its phase. Somebody else must approve for Resource Booking."""
        return self._approve(call, Side.TIMETABLER)

    @action("Approve for Resource Booking", offered=lambda evidence: _awaits(evidence, Side.BOOKING))
    def approve_for_booking(self, call: Call) -> str:
        """You agree that this report proves its phase. Somebody else must approve for Timetabler."""
        return self._approve(call, Side.BOOKING)

    def _approve(self, call: Call, side: Side) -> str:
        approve_evidence(evidence=call.row, side=side, approver=call.user, reason=call.by.reason)
        return f"Phase {call.row.phase} is approved for {side.label}. {_both_gates(call.row.scope)}"
