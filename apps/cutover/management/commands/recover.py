from typing import Any

from django.core.management.base import CommandParser

from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from apps.cutover.models import Recovery
from apps.cutover.recovery import recover
from apps.cutover.status import read_status
from apps.cutover.steps import ClashesFound
from apps.reconciliation.reconciler import reconcile

LISTS = ("behind", "lost_timetable_changes", "lost_booking_requests", "reinstated", "displaced")


class Command(ScopeCommand):
    help = "After a database was restored: make the sides agree, say what was lost, and end the pause."
    side = Side.BOOKING
    needs_operator = True

    def add_arguments(self, parser: CommandParser) -> None:
        summary = "Also open these resources, if the backup is from before they were opened."
        parser.add_argument("--open", nargs="+", default=[], metavar="PATTERN", help=summary)

    def run(self, **options: Any) -> object:
        scope, clashes = self.scope, []
        try:
            recovery = recover(scope=scope, by=self.by, patterns=options["open"], progress=self.progress)
        except ClashesFound as blocked:
            recovery, clashes = Recovery.objects.filter(scope=scope).latest("pk"), blocked.clashes
        left = reconcile(scope=scope, repair=False, by=self.by).last.findings.order_by("pk")
        seen, report = read_status(scope), recovery.report if recovery else {}
        return {
            "mode": seen.mode,
            "opened": seen.opened,
            **{name: report.get(name, []) for name in LISTS},
            "to_check": [f"{finding}: {finding.get_cause_display()}." for finding in left],
            "conflicts": clashes,
        }

    def failure(self, report: Any) -> str | None:
        if not report["conflicts"]:
            return None
        advice = "Mend them in Timetabler, and run recover again."
        return f"{ClashesFound.title()} {advice} [{ClashesFound.code}]"
