from typing import Any

from django.core.management.base import CommandParser

from apps.adapter.inbox import change_set_runner
from apps.adapter.queries import applied_sequence
from apps.core.management.base import BridgeCommand, add_operator_options, add_scope_option, operator_from
from apps.core.models import Side
from apps.core.scopes import get_scope
from apps.reconciliation.reconciler import seed_mirror
from apps.reconciliation.runs import counts_of


class Command(BridgeCommand):
    help = "Seed a new adapter, or close a gap that Kafka can no longer fill, from a snapshot."
    side = Side.BOOKING

    def add_arguments(self, parser: CommandParser) -> None:
        add_scope_option(parser)
        add_operator_options(parser)

    def run(self, **options: Any) -> object:
        scope = get_scope(options["scope"])
        first, last = seed_mirror(scope=scope, by=operator_from(options))
        return {
            **counts_of(first),
            "remaining": last.divergence,
            "applied_sequence": applied_sequence(scope),
            "held_records": change_set_runner.waiting(scope).count(),
        }

    def failure(self, report: Any) -> str | None:
        return "The mirror still differs from Timetabler. Run reconcile." if report["remaining"] else None
