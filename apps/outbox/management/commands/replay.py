import time
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from apps.core.errors import Invalid
from apps.core.management.base import BridgeCommand, add_operator_options, add_scope_option, operator_from
from apps.core.models import Side
from apps.core.scopes import get_scope
from apps.core.telemetry.correlation import WELL_FORMED, correlated
from apps.outbox.models import Replay
from apps.outbox.replay import replay_change_set


class Command(BridgeCommand):
    help = "Send a failed, dead-lettered or published change set or command again, unchanged."

    def add_arguments(self, parser: CommandParser) -> None:
        add_scope_option(parser)
        parser.add_argument("--sequence", type=int, required=True)
        parser.add_argument(
            "--stream",
            choices=Side.values,
            help="Whose outbox. By default Timetabler's, if this database has it.",
        )
        add_operator_options(parser)
        parser.add_argument(
            "--correlation", metavar="ID", help="An id for the audit log, such as a ticket's."
        )
        parser.add_argument("--wait", type=float, default=10, metavar="SECONDS", help="Wait for the outcome.")

    def run(self, **options: Any) -> object:
        scope = get_scope(options["scope"])
        side = options["stream"] or (
            Side.TIMETABLER if Side.TIMETABLER in settings.BRIDGE_SIDES else Side.BOOKING
        )
        if side not in settings.BRIDGE_SIDES:
            raise Invalid("--stream", f"Run this command on the {side} side")
        if options["correlation"] is not None and not WELL_FORMED.fullmatch(options["correlation"]):
            raise Invalid("correlation", "Use up to 128 letters, digits and . _ : / -")
        with correlated(options["correlation"]):
            replay = replay_change_set(
                scope=scope, side=side, sequence=options["sequence"], by=operator_from(options)
            )
        deadline = time.monotonic() + options["wait"]
        while replay.outcome == Replay.Outcome.PENDING and time.monotonic() < deadline:
            time.sleep(0.1)
            replay.refresh_from_db(fields=["outcome"])
        return {
            "replay": replay.pk,
            "sequence": options["sequence"],
            "correlation_id": replay.correlation_id,
            "outcome": str(replay.outcome),
        }

    def failure(self, report: Any) -> str | None:
        return (
            "The broker did not take the change set." if report["outcome"] == Replay.Outcome.FAILED else None
        )
