from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from apps.core.errors import Invalid
from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from apps.core.telemetry.correlation import WELL_FORMED, correlated
from apps.outbox.models import Replay
from apps.outbox.replay import replay_change_set
from timetabler_bridge.poll import wait_until


class Command(ScopeCommand):
    help = "Send a failed, dead-lettered or published change set or command again, unchanged."
    needs_operator = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--sequence", type=int, required=True)
        parser.add_argument(
            "--stream",
            choices=Side.values,
            help="Whose outbox. By default Timetabler's, if this database has it.",
        )
        parser.add_argument("--correlation", metavar="ID", help="An id for the audit log, such as a ticket.")
        parser.add_argument("--wait", type=float, default=10, metavar="SECONDS", help="Wait for the outcome.")

    def run(self, sequence: int, stream: str | None, correlation: str | None, **options: Any) -> object:
        scope, side = self.scope, stream or settings.BRIDGE_SIDES[0]  # Timetabler comes first.
        if side not in settings.BRIDGE_SIDES:
            raise Invalid("--stream", f"Run this command on the {side} side")
        if correlation is not None and not WELL_FORMED.fullmatch(correlation):
            raise Invalid("correlation", "Use up to 128 letters, digits and . _ : / -")
        with correlated(correlation):
            replay = replay_change_set(scope=scope, side=side, sequence=sequence, by=self.by)
        finished = Replay.objects.filter(pk=replay.pk).exclude(outcome=Replay.Outcome.PENDING)
        wait_until(finished.exists, options["wait"])
        replay.refresh_from_db(fields=["outcome"])
        ids = {"replay": replay.pk, "sequence": sequence, "correlation_id": replay.correlation_id}
        return {**ids, "outcome": replay.outcome}

    def failure(self, report: Any) -> str | None:
        has_failed = report["outcome"] == Replay.Outcome.FAILED
        return "The broker did not take the change set." if has_failed else None
