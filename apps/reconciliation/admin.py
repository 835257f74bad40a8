from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

from apps.core.admin.actions import Call, ScopeForm, action, attachment
from apps.core.admin.display import (
    CHECK_WORKER,
    REFRESH_SECONDS,
    USUAL_WAIT,
    Table,
    badge,
    badge_column,
    link,
    page_of,
)
from apps.core.admin.forms import done
from apps.core.admin.screens import Screen, with_reference
from apps.core.audit import audit_alone
from apps.core.models import Scope, Side
from apps.reconciliation.export import findings_csv
from apps.reconciliation.finding_standings import MENDED_BY_REPAIR, OPEN, each_once, still_open, with_standing
from apps.reconciliation.models import Finding, Run
from apps.reconciliation.repair import restore_activity
from apps.reconciliation.run_requests import request_run


@admin.register(Run)
class RunScreen(Screen):
    section, icon, side = "Assurance", "compare_arrows", Side.BOOKING
    named_by = {"run": "pk"}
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

    def notices(self, row: Run) -> list[str]:
        waited = timezone.now() - row.started_at
        if row.state == Run.State.QUEUED and waited > USUAL_WAIT:
            is_busy = Run.objects.filter(state=Run.State.RUNNING).exists()
            cause = "Another run is under way, and they go one at a time." if is_busy else CHECK_WORKER
            return [f"No worker has taken this run after {waited.total_seconds():,.0f} s. {cause}"]
        if row.state in Run.OPEN:
            return [
                f"This run is {row.state}, so its counts are not final. The page refreshes until it ends."
            ]
        if row.state == Run.State.FAILED:
            return ["This run failed, so it may not have found every difference."]
        if unseen := (row.source_sequence or 0) - (row.watermark or 0):
            return [f"Change sets that had not reached Resource Booking, and were not compared: {unseen:,}."]
        return []

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        can_help = (
            row and row.divergence and _open_findings(row.scope).filter(cause__in=MENDED_BY_REPAIR).exists()
        )
        return [*(self.repair_button(request, row.scope) if can_help else ()), *super().buttons(request, row)]

    def repair_button(self, request: HttpRequest, scope: Scope | None) -> list[tuple[str, str]]:
        """A repair takes the whole scope as it is now, so every Repair button leads to the one form."""
        address = reverse("admin:reconciliation_run_repair", query={"scope": scope.key} if scope else None)
        return [(self.repair.label, address)] if self.may(request, self.repair) else []

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        response = super().render_change_form(request, context, **options)
        if options["obj"].state in Run.OPEN:
            response["Refresh"] = REFRESH_SECONDS
        return response

    def tables(self, row: Run) -> list[Table]:
        findings = reverse("admin:reconciliation_finding_changelist", query={"run": row.pk})
        counts = [link(f"{findings}&kind__exact={kind}", getattr(row, kind)) for kind in Finding.Kind.values]
        still = reverse(
            "admin:reconciliation_finding_changelist", query={"scope": row.scope.key, "show": OPEN}
        )
        left = link(still, _open_findings(row.scope).count())
        headers = [*Finding.Kind.labels, "Unrepaired in the scope now"]
        return [Table("What this run found, before any repair", headers, [[*counts, left]])]

    @action("Reconcile", form=ScopeForm, on_list=True)
    def start(self, call: Call) -> HttpResponse:
        """Compares the mirrors, the ledger and the bookings with Timetabler, and changes none of them."""
        return _request(call, Run.Action.REPORT)

    @action("Repair", form=ScopeForm, on_list=True)
    def repair(self, call: Call) -> HttpResponse:
        """Compares the whole scope afresh, and repairs what needs no approval. Timetabler's state wins."""
        return _request(call, Run.Action.REPAIR)

    @action("Seed from a snapshot", form=ScopeForm, on_list=True)
    def seed(self, call: Call) -> HttpResponse:
        """Brings the mirrors to Timetabler's present state without Kafka: for a new adapter, or a gap."""
        return _request(call, Run.Action.SEED)

    @action("Undo an unfinished seed", form=ScopeForm, on_list=True)
    def undo_seed(self, call: Call) -> HttpResponse:
        """Takes the mirrors back to the last change set that was applied. A finished seed is not undone."""
        return _request(call, Run.Action.UNDO_SEED)

    @action("Export the findings", offered=lambda run: run.divergence)
    def export(self, call: Call) -> HttpResponse:
        """Saves the run's findings as CSV: ids and versions, with no content."""
        run = call.row
        audit_alone(run.scope, Side.BOOKING, "reconciliation.export", run.pk, by=call.by)
        content = "".join(findings_csv(run.findings.all())).encode()
        return attachment(content, f"findings-{run.pk}.csv", "text/csv; charset=utf-8")


def _open_findings(scope: Scope) -> QuerySet[Finding]:
    return still_open(Finding.objects.filter(run__scope=scope))


def _can_be_restored(finding: Any) -> bool:
    return bool(finding.cause == Finding.Cause.NO_ACTIVITY and finding.standing == OPEN)


class ShowFilter(admin.SimpleListFilter):
    """Unless one run is asked for, a difference that several runs found is listed once."""

    title, parameter_name = "what to show", "show"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(OPEN, "Unrepaired only"), ("every", "Every run's findings")]

    def choices(self, changelist: Any) -> Any:
        default, *others = super().choices(changelist)
        return [{**default, "display": "Each difference once"}, *others]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.value() == OPEN:
            return still_open(queryset)
        return queryset if self.value() or "run" in request.GET else each_once(queryset)


@admin.register(Finding)
class FindingScreen(Screen):
    section, icon, side = "Assurance", "difference", Side.BOOKING
    scope_path = "run__scope"
    list_display = (
        "__str__",
        "status",
        badge_column("kind"),
        "cause",
        "source_version",
        "mirror_version",
        "run",
        "run__scope",
    )
    list_filter = (ShowFilter, "kind")
    search_fields = ("reference", "cause")
    search_help_text = "Item or cause"
    exclude = ("repaired",)

    def get_queryset(self, request: HttpRequest) -> Any:
        return with_standing(with_reference(super().get_queryset(request)))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["status", *super().get_fields(request, obj)]

    def status(self, finding: Any) -> str:
        return badge(finding.standing)

    def notices(self, row: Any) -> list[str]:
        if row.standing != OPEN or row.cause in MENDED_BY_REPAIR:
            return []
        if row.cause == Finding.Cause.UNFINISHED_SEED:
            return ["Repair does not mend this. Seed from a snapshot again, or undo the unfinished seed."]
        guide = reverse("manual", args=["how-to/reconcile-and-repair.md"], fragment="after-cutover")
        return [format_html("Repair does not mend this. {} says what does.", link(guide, "The guide"))]

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        runs: Any = self.admin_site.get_model_admin(Run)
        if row and row.standing == OPEN and row.cause == Finding.Cause.UNFINISHED_SEED:
            offered = (each for each in (runs.seed, runs.undo_seed) if runs.may(request, each))
            return [(each.label, f"{runs.url(each.name)}?scope={row.run.scope}") for each in offered]
        can_help = row is None or (row.standing == OPEN and row.cause in MENDED_BY_REPAIR)
        repair = runs.repair_button(request, row and row.run.scope) if can_help else []
        return [*repair, *super().buttons(request, row)]

    @action("Approve restoring", offered=_can_be_restored)
    def restore(self, call: Call) -> str:
        """Brings the activity back in Timetabler, as it was last captured, under a new reservation."""
        restore_activity(scope=call.row.run.scope, id=call.row.aggregate_id, by=call.by)
        return f"{call.row} is restored."


def _request(call: Call, wanted: Run.Action) -> HttpResponse:
    run = request_run(scope=call.values["scope"], action=wanted, by=call.by)
    return done(call, f"{run} is queued.", page_of(run))
