from django.contrib import admin
from django.utils import timezone

from apps.core.admin.actions import Call, action
from apps.core.admin.display import USUAL_WAIT, Queue, Table, badge, badge_column
from apps.core.admin.screens import Screen
from apps.core.flags import read_flags
from apps.outbox.models import ChangeSet, MemberEntry, Replay
from apps.outbox.queries import delivers, next_change_sets
from apps.outbox.replay import replay_change_set

MAX_ROWS_SHOWN = 200
DEAD_LETTERS = {"status__exact": ChangeSet.Status.DEAD_LETTER}
DELIVERY_FIELDS = ["status", "attempts", "failures", "last_error", "next_attempt_at", "published_at"]


@admin.register(ChangeSet)
class ChangeSetScreen(Screen):
    section, icon = "Delivery", "outbox"
    named_by = {"event_id": "transaction_id"}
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
    search_fields = ("=sequence", "=request_id", "=correlation_id", "=transaction_id", "origin", "last_error")
    search_help_text = "Sequence, request id, origin or error"
    fieldsets = [
        ("Delivery", {"fields": DELIVERY_FIELDS}),
        ("Cause", {"fields": ["scope", "side", "origin", "request_id", "correlation_id", "captured_at"]}),
        ("Envelope", {"fields": ["sequence", "transaction_id", "transaction_hash", "size"]}),
    ]

    def notices(self, row: ChangeSet) -> list[str]:
        overdue = row.replays.filter(
            outcome=Replay.Outcome.PENDING, requested_at__lt=timezone.now() - USUAL_WAIT
        )
        if not overdue.exists():
            return []
        if not delivers(read_flags(row.scope, row.side)):
            return ["A replay is waiting, because the publication or activation_approved flag is off."]
        return ["A replay is still waiting. Check that the publisher is running, and that Kafka answers."]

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
