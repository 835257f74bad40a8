"""What the `cutover` and `rollback` commands share."""

from collections.abc import Sequence
from typing import Any

from django.core.management.base import CommandParser

from apps.core.audit import Operator
from apps.core.errors import Invalid
from apps.core.management.base import BridgeCommand, add_operator_options, add_scope_option, operator_from
from apps.core.models import Scope, Side
from apps.core.scopes import get_scope
from apps.cutover.models import Step
from apps.cutover.procedures import perform_step, situation_of
from apps.cutover.status import read_status
from apps.cutover.steps import ClashesFound
from timetabler_bridge.claims import Clash

STEPS_SHOWN = 20


class ProcedureCommand(BridgeCommand):
    side = Side.BOOKING
    steps: Sequence[Step]
    blocked: ClashesFound | None = None

    def run_all(self, scope: Scope, by: Operator, options: dict[str, Any]) -> None:
        """Do every step that is left."""

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["run", "status", *(step.word for step in self.steps)])
        add_scope_option(parser)
        add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        scope, action = get_scope(options["scope"]), options["action"]
        for name, shown, belongs_to in (("patterns", "PATTERN", "open"), ("to", "--to", "run")):
            if options.get(name) and action != belongs_to:
                raise Invalid(shown, f"Goes only with {belongs_to}")
        if action == "status":
            return _status(scope)
        for name in ("operator", "reason"):
            if options[name] is None:
                raise Invalid(f"--{name}", "Is needed, for the audit log")
        by, conflicts = operator_from(options), list[Clash]()
        try:
            if action == "run":
                self.run_all(scope, by, options)
            else:
                step = next(step for step in self.steps if step.word == action)
                perform_step(scope=scope, step=step, by=by, patterns=options.get("patterns", []))
        except ClashesFound as blocked:
            self.blocked, conflicts = blocked, blocked.clashes
        return {"mode": read_status(scope).mode, "conflicts": conflicts}

    def failure(self, report: Any) -> str | None:
        return f"{self.blocked} [{self.blocked.code}]" if self.blocked else None


def _status(scope: Scope) -> dict[str, object]:
    now = situation_of(scope)
    seen = now.attested
    return {
        "mode": seen.mode,
        **{name: getattr(seen, name) for name in seen.__struct_fields__},
        "allowed": [step.command for step in now.allowed],
        "record": [
            {
                "at": each.started_at,
                "step": Step(each.step).command,
                "outcome": str(each.outcome),
                "operator": each.operator,
                "message": each.message,
            }
            for each in reversed(now.record[:STEPS_SHOWN])
        ],
    }
