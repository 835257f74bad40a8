from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, OuterRef
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern, path, reverse
from unfold.widgets import UnfoldAdminFileFieldWidget

from apps.core.admin.actions import Call, ScopeForm, action, attachment
from apps.core.admin.display import Table, badge, link, page_of
from apps.core.admin.screens import Screen
from apps.core.models import Side
from apps.cutover.evidence import approve_evidence, export_evidence, import_evidence
from apps.cutover.gates import checks_of, deciding_evidence, gate_status
from apps.cutover.models import Evidence, Gate
from timetabler_bridge.evidence import InvalidEvidence
from timetabler_bridge.evidence.checks import Check
from timetabler_bridge.evidence.page import render_report
from timetabler_bridge.evidence.requirements import REQUIREMENTS
from timetabler_bridge.evidence.seal import MAX_REPORT_BYTES


def _checks_table(title: str, checks: list[Check]) -> Table:
    worst_first = sorted(checks, key=lambda check: check.standing)
    rows = ((check.group, check.name, badge(check.standing), check.detail) for check in worst_first)
    return Table(title, ["Kind", "Evidence", "Status", "Detail"], rows)


def _page_link(evidence: Evidence) -> str:
    return link(reverse("admin:cutover_evidence_page", args=[evidence.pk]), "Read it, with its plots")


def _awaits(evidence: Evidence, side: str) -> bool:
    return not evidence.approvals.filter(side=side).exists()


@admin.register(Gate)
class GateScreen(Screen):
    section, icon, side = "Assurance", "verified", Side.BOOKING
    scope_path = ""
    ordering = search_fields = ("key",)
    list_display = ("key", "newest_full_run", "approvals")
    fields = ("key",)

    def get_queryset(self, request: HttpRequest) -> Any:
        full = Evidence.objects.filter(scope=OuterRef("pk"), profile="full")
        newest = full.annotate(given=Count("approvals")).order_by("-phase", "-finished_at", "-pk")[:1]
        gates = super().get_queryset(request)
        return gates.annotate(run=newest.values("run_id"), given=newest.values("given"))

    def newest_full_run(self, gate: Any) -> Any:
        return gate.run

    def approvals(self, gate: Any) -> str:
        return "None needed in a sandbox" if gate.sandbox else f"{gate.given or 0} of {len(Side)}"

    def tables(self, row: Gate) -> list[Table]:
        gates = {phase: gate_status(row, phase) for phase in REQUIREMENTS}
        summary = (
            (
                f"Phase {phase}",
                badge(status.state),
                f"{len(status.checks) - len(status.unmet)} of {len(status.checks)}",
                status.evidence and link(page_of(status.evidence), status.evidence.run_id),
                status.evidence and _page_link(status.evidence),
            )
            for phase, status in gates.items()
        )
        return [
            Table("Gates", ["Evidence of", "Gate", "Present", "Deciding run", "Report"], summary),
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
    fields = (*list_display, "digest", "report")
    list_filter = ("phase", "profile")
    search_fields = ("run_id", "=digest")

    def report(self, evidence: Evidence) -> str:
        return _page_link(evidence)

    def tables(self, row: Evidence) -> list[Table]:
        return [_checks_table("Evidence", checks_of(row))]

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
        return f"{import_evidence(scope=call.values['scope'], document=document, by=call.by)} is stored."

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
        return f"Approved for {side.label}. The gate is {gate_status(call.row.scope, call.row.phase).state}."
