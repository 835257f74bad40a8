from typing import Any

from apps.timetable.backfill.bootstrap import bootstrap_resources
from apps.timetable.management.batches import BatchCommand


class Command(BatchCommand):
    help = "Capture the staff and locations whose present state the outbox lacks."

    def run(self, **options: Any) -> object:
        return bootstrap_resources(**self.batch_arguments(options))
