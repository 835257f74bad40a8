from apps.timetable.backfill.bootstrap import bootstrap_resources
from apps.timetable.management.batches import BatchCommand


class Command(BatchCommand):
    help = "Queue for Resource Booking the staff and locations that were added or changed with capture off."

    def run(self, **_: object) -> object:
        return bootstrap_resources(**self.batch_arguments())
