from django.core.management.base import CommandParser

from apps.timetable.backfill.revision import revise_projection
from apps.timetable.management.batches import BatchCommand


class Command(BatchCommand):
    help = "Send every staff member and location again, after a consumer has changed how it stores them."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        summary = "Names the revision. Reuse it to resume."
        parser.add_argument("--operation-key", required=True, metavar="KEY", help=summary)

    def run(self, operation_key: str, **_: object) -> object:
        return revise_projection(operation_key=operation_key, **self.batch_arguments())
