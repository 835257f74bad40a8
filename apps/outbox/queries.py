from typing import NamedTuple

from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Coalesce

from apps.core.models import Flags, Scope, Side
from apps.outbox.models import ChangeSet, Delivery, Stream

DUE_STREAMS = """
    SELECT flags.* FROM core_flags flags
    LEFT JOIN outbox_delivery delivery USING (scope_id, side)
    WHERE (%(scope)s::bigint IS NULL OR flags.scope_id = %(scope)s)
      AND (delivery.holder IS NULL OR delivery.lease_expires_at <= statement_timestamp())
      AND (
        (
            SELECT status <> 'dead_letter' AND coalesce(next_attempt_at <= statement_timestamp(), true)
            FROM outbox_changeset next
            WHERE (next.scope_id, next.side, next.sequence)
                = (flags.scope_id, flags.side, coalesce(delivery.published_sequence, 0) + 1)
        ) OR EXISTS (
            SELECT FROM outbox_replay replay
            JOIN outbox_changeset replayed ON replayed.id = replay.change_set_id
            WHERE (replay.scope_id, replay.side, replay.outcome) = (flags.scope_id, flags.side, 'pending')
              AND replayed.status = 'published'
        )
      )
"""
# Every write pays for this query, and the ORM took longer to build it than PostgreSQL takes to run it.
SENDABLE = """
    SELECT * FROM (
        SELECT *,
            sum(size) OVER in_order AS bytes_so_far,
            first_value(status = 'dead_letter' OR next_attempt_at > statement_timestamp())
                OVER in_order AS is_blocked
        FROM outbox_changeset
        WHERE scope_id = %(scope)s AND side = %(side)s
          AND sequence > %(after)s AND sequence <= %(after)s + %(count)s
        WINDOW in_order AS (ORDER BY sequence)
    ) waiting
    WHERE is_blocked IS NOT TRUE AND (sequence = %(after)s + 1 OR bytes_so_far <= %(max_bytes)s)
    ORDER BY sequence
"""


class Position(NamedTuple):
    source_sequence: int
    published_sequence: int


def position(scope: Scope, side: str) -> Position:
    # Read in this order, the published sequence is never seen ahead of the source's.
    published = Delivery.objects.filter(scope=scope, side=side).values_list("published_sequence").first()
    source = Stream.objects.filter(scope=scope, side=side).values_list("last_sequence").first()
    return Position(source[0] if source else 0, published[0] if published else 0)


def next_change_sets() -> list[int]:
    """The id of each stream's first unpublished change set. A failure can be nowhere else."""
    stream = {"scope": OuterRef("scope"), "side": OuterRef("side")}
    published = Subquery(Delivery.objects.filter(**stream).values("published_sequence"))
    following = ChangeSet.objects.filter(**stream, sequence=OuterRef("due")).values("pk")
    streams = Stream.objects.annotate(due=Coalesce(published, 0) + 1).filter(due__lte=F("last_sequence"))
    return list(streams.annotate(next=Subquery(following)).values_list("next", flat=True))


def delivers(flags: Flags) -> bool:
    """Say whether this side's outbox may be sent to Kafka. A command that was accepted always may."""
    return flags.side == Side.BOOKING or (flags.publication and flags.activation_approved)


def sendable(scope: Scope, side: str, *, after: int, count: int, max_bytes: int) -> list[ChangeSet]:
    """Load the next change sets that fit in a budget, and the first whatever its size.

    There are none while the first is a dead letter, or waits for its next attempt.
    """
    parameters = {"scope": scope.pk, "side": side, "after": after, "count": count, "max_bytes": max_bytes}
    return list(ChangeSet.objects.raw(SENDABLE, parameters))


def due_streams(scope: Scope | None = None) -> list[tuple[int, str]]:
    """List the scope id and side of each stream that has something to send now, and no live holder."""
    candidates = Flags.objects.raw(DUE_STREAMS, {"scope": scope and scope.pk})
    return [(flags.scope_id, flags.side) for flags in candidates if delivers(flags)]
