from django.core.management.base import CommandParser

from apps.core.flags import set_flags
from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from apps.timetable.engine.status import engine_status


class Command(ScopeCommand):
    help = "Pause or resume applying the Scheduling Engine's responses, and show what is still in flight."
    side = Side.TIMETABLER

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["status", "pause", "resume"])

    def run(self, action: str, **_: object) -> object:
        if action != "status":
            set_flags(scope=self.scope, side=Side.TIMETABLER, by=self.by, engine_responses=action == "resume")
        return engine_status(self.scope)
