from typing import Any

from django.core.management.base import CommandParser

from apps.core.audit import Operator
from apps.core.models import Scope
from apps.cutover.management.procedure import ProcedureCommand
from apps.cutover.models import CUTOVER
from apps.cutover.procedures import run_cutover


class Command(ProcedureCommand):
    help = "Let both systems book the same resources: run every step or one, or show where the scope stands."
    steps = CUTOVER

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "patterns",
            nargs="*",
            metavar="PATTERN",
            help="To open: a resource, 'location:*', 'staff:*' or '*'.",
        )

    def run_all(self, scope: Scope, by: Operator, options: dict[str, Any]) -> None:
        run_cutover(scope=scope, by=by, progress=self.progress)
