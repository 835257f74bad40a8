from typing import Any

from django.core.management.base import CommandParser

from apps.timetable.backfill.revision import revise_projection
from apps.timetable.management.batches import BatchCommand


class Command(BatchCommand):
    help = "Emit every staff member and location once more, at its next version."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--operation-key", required=True, metavar="KEY", help="Names the revision. Reuse it to resume."
        )

    def run(self, **options: Any) -> object:
        return revise_projection(operation_key=options["operation_key"], **self.batch_arguments(options))
