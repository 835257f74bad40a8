from typing import Any

from django.core.management.base import CommandParser

from apps.core.consumers.parked_records import dismiss_record, retry_record
from apps.core.management.base import BridgeCommand, add_operator_options, operator_from
from apps.core.models import HeldRecord
from apps.core.scopes import get_scope

MAX_LISTED = 1000


class Command(BridgeCommand):
    help = "List quarantined Kafka records, or retry or dismiss one."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--scope", metavar="KEY", help="List this scope's records only.")
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--retry", type=int, metavar="ID")
        action.add_argument("--dismiss", type=int, metavar="ID")
        add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        records = HeldRecord.objects.filter(state=HeldRecord.State.QUARANTINED).order_by("pk")
        if options["scope"]:
            records = records.filter(scope=get_scope(options["scope"]))
        for name, use_case in (("retry", retry_record), ("dismiss", dismiss_record)):
            if options[name] is not None:
                use_case(record_id=options[name], by=operator_from(options))
        fields = (
            "id",
            "scope__key",
            "consumer",
            "reason",
            "sequence",
            "partition",
            "offset",
            "size",
            "held_at",
        )
        names = [field.removesuffix("__key") for field in fields]
        return {
            "quarantined": [
                dict(zip(names, row, strict=True)) for row in records.values_list(*fields)[:MAX_LISTED]
            ]
        }
