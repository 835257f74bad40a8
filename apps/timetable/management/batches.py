from typing import Any

from django.core.management.base import CommandParser

from apps.core.management.base import BridgeCommand, add_operator_options, add_scope_option, operator_from
from apps.core.models import Side
from apps.core.scopes import get_scope
from apps.timetable.backfill.batches import DEFAULT_BATCH_SIZE


class BatchCommand(BridgeCommand):
    """The options of a command that passes over every resource."""

    side = Side.TIMETABLER

    def add_arguments(self, parser: CommandParser) -> None:
        add_scope_option(parser)
        parser.add_argument(
            "--batch-size", type=int, metavar="N", help=f"Resources a change set ({DEFAULT_BATCH_SIZE})."
        )
        parser.add_argument("--dry-run", action="store_true", help="Count, and change nothing.")
        add_operator_options(parser, required=False)

    def batch_arguments(self, options: dict[str, Any]) -> dict[str, Any]:
        return {
            "scope": get_scope(options["scope"]),
            "by": operator_from(options),
            "batch_size": options["batch_size"],
            "dry_run": options["dry_run"],
            "progress": self.progress,
        }
