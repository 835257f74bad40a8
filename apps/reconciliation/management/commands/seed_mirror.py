from typing import Any

from django.core.management.base import CommandParser

from apps.adapter.inbox import change_set_runner
from apps.adapter.queries import applied_sequence
from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from apps.reconciliation.reconciler import seed_mirror, undo_seed
from apps.reconciliation.runs import counts_of


class Command(ScopeCommand):
    help = "Copy Timetabler's present state into the mirror: for a new site, or when Kafka has lost changes."
    side = Side.BOOKING
    needs_operator = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--undo", action="store_true", help="Take back what an unfinished seed wrote.")

    def run(self, undo: bool, **_: object) -> object:
        first, last = (undo_seed if undo else seed_mirror)(scope=self.scope, by=self.by)
        return {
            **counts_of(first),
            "remaining": last.divergence,
            "applied_sequence": applied_sequence(self.scope),
            "held_records": change_set_runner.waiting(self.scope).count(),
        }

    def failure(self, report: Any) -> str | None:
        return "The mirror still differs from Timetabler. Run reconcile." if report["remaining"] else None
