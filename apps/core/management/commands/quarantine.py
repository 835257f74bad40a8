from django.core.management.base import CommandParser

from apps.core.consumers.parked_records import dismiss_record, retry_record
from apps.core.management.base import AuditedCommand
from apps.core.models import HeldRecord
from apps.core.scopes import get_scope

MAX_LISTED = 1000
COLUMNS = ("id", "scope__key", "consumer", "reason", "sequence", "partition", "offset", "size", "held_at")


class Command(AuditedCommand):
    help = "List quarantined Kafka records, or retry or dismiss one."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--scope", metavar="KEY", help="List this scope's records only.")
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--retry", type=int, metavar="ID")
        action.add_argument("--dismiss", type=int, metavar="ID")

    def run(self, scope: str | None, retry: int | None, dismiss: int | None, **_: object) -> object:
        records = HeldRecord.objects.filter(state=HeldRecord.State.QUARANTINED).order_by("pk")
        if scope:
            records = records.filter(scope=get_scope(scope))
        if retry is not None:
            retry_record(record_id=retry, by=self.by)
        if dismiss is not None:
            dismiss_record(record_id=dismiss, by=self.by)
        names = [column.removesuffix("__key") for column in COLUMNS]
        rows = records.values_list(*COLUMNS)[:MAX_LISTED]
        return {"quarantined": [dict(zip(names, row, strict=True)) for row in rows]}
