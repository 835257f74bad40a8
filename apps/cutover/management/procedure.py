"""The base of the `cutover` and `rollback` commands."""

from collections.abc import Sequence
from typing import Any

from django.core.management.base import CommandParser

from apps.booking.catalogue.lookalikes import find_lookalikes
from apps.core.errors import Invalid
from apps.core.management.base import ScopeCommand
from apps.core.models import Scope, Side
from apps.cutover.models import Step
from apps.cutover.procedures import perform_step, situation_of
from apps.cutover.status import read_status
from apps.cutover.steps import ClashesFound
from apps.cutover.waiting_bookings import not_placed

STEPS_SHOWN = 20


class ProcedureCommand(ScopeCommand):
    side = Side.BOOKING
    steps: Sequence[Step]
    blocked: ClashesFound | None = None

    def run_all(self) -> None:
        """Do every step that is left."""

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["run", "status", *(step.word for step in self.steps)])

    def run(self, action: str, **options: Any) -> object:
        scope = self.scope
        for name, shown, belongs_to in (("patterns", "PATTERN", "open"), ("to", "--to", "run")):
            if options.get(name) and action != belongs_to:
                raise Invalid(shown, f"Goes only with {belongs_to}")
        if action == "status":
            return _status(scope)
        for name in ("operator", "reason"):
            if options[name] is None:
                raise Invalid(f"--{name}", "Is needed, for the audit log")
        try:
            if action == "run":
                self.run_all()
            else:
                step = next(step for step in self.steps if step.word == action)
                perform_step(scope=scope, step=step, by=self.by, patterns=options.get("patterns", []))
        except ClashesFound as blocked:
            self.blocked = blocked
        report = {"mode": read_status(scope).mode, "conflicts": self.blocked.clashes if self.blocked else []}
        if Step.VERIFY in self.steps and (lookalikes := find_lookalikes(scope)):
            report["rooms_listed_twice"] = list(map(str, lookalikes))
        if Step.OPEN in self.steps and (left := not_placed(scope)):
            report["bookings_not_placed"] = left
        return report

    def failure(self, report: Any) -> str | None:
        return f"{self.blocked} [{self.blocked.code}]" if self.blocked else None


def _status(scope: Scope) -> dict[str, object]:
    now = situation_of(scope)
    seen = now.status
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
