from django.core.management.base import CommandParser

from apps.cutover.management.procedure import ProcedureCommand
from apps.cutover.models import CUTOVER
from apps.cutover.procedures import run_cutover


class Command(ProcedureCommand):
    help = "Let both sides book the same resources: run every step or one, or show the scope's status."
    steps = CUTOVER

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        summary = "What to open: a resource, 'location:*', 'staff:*' or '*'."
        parser.add_argument("patterns", nargs="*", metavar="PATTERN", help=summary)

    def run_all(self) -> None:
        run_cutover(scope=self.scope, by=self.by, progress=self.progress)
