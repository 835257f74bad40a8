from django.contrib import admin
from django.http import HttpResponse
from django.urls import reverse

from apps.core.admin.actions import Call, ScopeForm, action, attachment
from apps.core.admin.display import Table, badge_column, link
from apps.core.admin.screens import Screen
from apps.core.audit import audit_alone
from apps.core.models import Side
from apps.reconciliation.export import findings_csv
from apps.reconciliation.models import Finding, Run
from apps.reconciliation.repair import restore_activity
from apps.reconciliation.run_requests import request_run


@admin.register(Run)
class RunScreen(Screen):
    section, icon, side = "Assurance", "compare_arrows", Side.BOOKING
    list_display = (
        "__str__",
        badge_column("state"),
        "scope",
        "action",
        "compared",
        *Finding.Kind.values,
        "operator",
        "started_at",
    )
    list_filter = ("state", "action")

    def tables(self, row: Run) -> list[Table]:
        findings = reverse("admin:reconciliation_finding_changelist", query={"run": row.pk})
        counts = [link(f"{findings}&kind__exact={kind}", getattr(row, kind)) for kind in Finding.Kind.values]
        return [Table("Findings", Finding.Kind.labels, [counts])]

    @action("Reconcile", form=ScopeForm, on_list=True)
    def start(self, call: Call) -> str:
        """Compares the mirrors, the ledger and the bookings with Timetabler, and changes none of them."""
        return _request(call, Run.Action.REPORT)

    @action("Repair", form=ScopeForm, on_list=True)
    def repair(self, call: Call) -> str:
        """Compares afresh, and repairs what needs no approval. Timetabler's latest valid state wins."""
        return _request(call, Run.Action.REPAIR)

    @action("Seed from a snapshot", form=ScopeForm, on_list=True)
    def seed(self, call: Call) -> str:
        """Brings the mirrors to Timetabler's present state without Kafka: for a new adapter, or a gap."""
        return _request(call, Run.Action.SEED)

    @action("Export the findings", offered=lambda run: run.divergence)
    def export(self, call: Call) -> HttpResponse:
        """Saves the run's findings as CSV: ids and versions, with no content."""
        run = call.row
        audit_alone(run.scope, Side.BOOKING, "reconciliation.export", run.pk, by=call.by)
        content = "".join(findings_csv(run.findings.all())).encode()
        return attachment(content, f"findings-{run.pk}.csv", "text/csv; charset=utf-8")


def _can_be_restored(finding: Finding) -> bool:
    return finding.cause == Finding.Cause.NO_ACTIVITY and not finding.repaired


@admin.register(Finding)
class FindingScreen(Screen):
    section, icon, side = "Assurance", "difference", Side.BOOKING
    scope_path = "run__scope"
    list_display = (
        "__str__",
        badge_column("kind"),
        "cause",
        "source_version",
        "mirror_version",
        "repaired",
        "run",
        "run__scope",
    )
    list_filter = ("kind", "repaired")
    search_fields = ("aggregate_id",)

    @action("Approve restoring", offered=_can_be_restored)
    def restore(self, call: Call) -> str:
        """Brings the activity back in Timetabler, as it was last captured, under a new reservation."""
        restore_activity(scope=call.row.run.scope, id=call.row.aggregate_id, by=call.by)
        return f"{call.row} is restored."


def _request(call: Call, wanted: Run.Action) -> str:
    return f"{request_run(scope=call.values['scope'], action=wanted, by=call.by)} is queued."
