from typing import Any

from django.core.management.base import CommandParser

from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from apps.timetable.backfill.batches import DEFAULT_BATCH_SIZE


class BatchCommand(ScopeCommand):
    """The options of a command that passes over every resource."""

    side = Side.TIMETABLER

    def add_arguments(self, parser: CommandParser) -> None:
        summary = f"How many resources go in one change set ({DEFAULT_BATCH_SIZE})."
        parser.add_argument("--batch-size", type=int, metavar="N", help=summary)
        parser.add_argument("--dry-run", action="store_true", help="Count, and change nothing.")

    def batch_arguments(self) -> dict[str, Any]:
        options = {name: self.options[name] for name in ("batch_size", "dry_run")}
        return {"scope": self.scope, "by": self.by, "progress": self.progress, **options}
