from django.contrib import admin

from apps.core.admin.actions import Call, action
from apps.core.admin.display import Queue, Table, badge, badge_column
from apps.core.admin.screens import Screen
from apps.outbox.models import ChangeSet, MemberEntry
from apps.outbox.queries import next_change_sets
from apps.outbox.replay import replay_change_set

MAX_ROWS_SHOWN = 200
DEAD_LETTERS = {"status__exact": ChangeSet.Status.DEAD_LETTER}
DELIVERY_FIELDS = ["status", "attempts", "failures", "last_error", "next_attempt_at", "published_at"]


@admin.register(ChangeSet)
class ChangeSetScreen(Screen):
    section, icon = "Delivery", "outbox"
    queues = [Queue("Dead letters", "report", DEAD_LETTERS, among=next_change_sets)]
    list_display = (
        "__str__",
        badge_column("status"),
        "scope",
        "side",
        "origin",
        "member_count",
        "attempts",
        "last_error",
        "captured_at",
    )
    list_filter = ("status", "side")
    search_fields = ("=sequence", "=request_id", "=correlation_id", "=transaction_id")
    fieldsets = [
        ("Delivery", {"fields": DELIVERY_FIELDS}),
        ("Cause", {"fields": ["scope", "side", "origin", "request_id", "correlation_id", "captured_at"]}),
        ("Envelope", {"fields": ["sequence", "transaction_id", "transaction_hash", "size"]}),
    ]

    def tables(self, row: ChangeSet) -> list[Table]:
        members = MemberEntry.objects.filter(scope=row.scope, side=row.side, sequence=row.sequence)
        columns = ("aggregate_type", "aggregate_id", "version")
        shown = members.order_by("pk").values_list(*columns)[:MAX_ROWS_SHOWN]
        replays = (
            (each.requested_at, badge(each.outcome), each.operator, each.reason, each.correlation_id)
            for each in row.replays.order_by("-pk")[:MAX_ROWS_SHOWN]
        )
        return [
            Table("Replays", ["Requested at", "Outcome", "Operator", "Reason", "Correlation id"], replays),
            Table(f"Members ({len(shown)} of {row.member_count})", ["Type", "Id", "Version"], shown),
        ]

    @action("Replay", offered=lambda change_set: change_set.attempts)
    def replay(self, call: Call) -> str:
        """Sends the whole change set again, unchanged. A side that has applied it stays as it is."""
        row = call.row
        replay_change_set(scope=row.scope, side=row.side, sequence=row.sequence, by=call.by)
        return f"{row} will be sent again. The outcome appears under Replays."
