from typing import Any

from django.core.management.base import CommandParser

from apps.core.flags import set_flags
from apps.core.management.base import BridgeCommand, add_operator_options, add_scope_option, operator_from
from apps.core.models import Side
from apps.core.scopes import get_scope
from apps.timetable.engine.status import engine_status


class Command(BridgeCommand):
    help = "Pause or resume a scope's engine responses, and show whether a rollback is unambiguous."
    side = Side.TIMETABLER

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["status", "pause", "resume"])
        add_scope_option(parser)
        add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        scope = get_scope(options["scope"])
        if options["action"] != "status":
            resume = options["action"] == "resume"
            set_flags(scope=scope, side=Side.TIMETABLER, by=operator_from(options), engine_responses=resume)
        return engine_status(scope)
