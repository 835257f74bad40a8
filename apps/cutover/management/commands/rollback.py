from django.core.management.base import CommandParser

from apps.cutover.management.procedure import ProcedureCommand
from apps.cutover.models import ROLLBACK, Step
from apps.cutover.procedures import run_rollback

ENDINGS = {step.word: step for step in (Step.RESUME, Step.MIRROR_ONLY)}


class Command(ProcedureCommand):
    help = "Pause writes to Timetabler's resources and finish open work, then resume or go mirror-only."
    steps = ROLLBACK

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--to", choices=list(ENDINGS), help="How `run` ends. By default it stays paused.")

    def run_all(self) -> None:
        ending = ENDINGS.get(self.options["to"])
        run_rollback(scope=self.scope, ending=ending, by=self.by, progress=self.progress)
