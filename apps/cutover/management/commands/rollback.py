from typing import Any

from django.core.management.base import CommandParser

from apps.core.audit import Operator
from apps.core.models import Scope
from apps.cutover.management.procedure import ProcedureCommand
from apps.cutover.models import ROLLBACK, Step
from apps.cutover.procedures import run_rollback

ENDINGS = {step.word: step for step in (Step.RESUME, Step.MIRROR_ONLY)}


class Command(ProcedureCommand):
    help = "Pause shared writes and settle what is in flight, then resume or go back to mirror-only."
    steps = ROLLBACK

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--to", choices=list(ENDINGS), help="How `run` ends. Without it, it stays paused."
        )

    def run_all(self, scope: Scope, by: Operator, options: dict[str, Any]) -> None:
        run_rollback(scope=scope, ending=ENDINGS.get(options["to"]), by=by, progress=self.progress)
