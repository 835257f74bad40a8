from typing import NamedTuple

from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Coalesce

from apps.core.db.sql import run_prepared
from apps.core.models import Flags, Scope, Side
from apps.outbox.models import ChangeSet, Delivery, Stream

# What `delivers` says, for a statement that has the flags at hand.
DELIVERS = "(flags.side = 'booking' OR flags.publication AND flags.activation_approved)"
# Nobody waits out the lease of a holder whose connection has gone. Should it live on, it is fenced.
IS_FREE = """(
    delivery.holder IS NULL OR delivery.lease_expires_at <= clock_timestamp()
    OR delivery.holder_pid IS NOT NULL AND NOT EXISTS (SELECT FROM pg_stat_get_activity(delivery.holder_pid))
)"""
DUE_STREAMS = f"""
    SELECT flags.scope_id, flags.side FROM core_flags flags
    LEFT JOIN outbox_delivery delivery USING (scope_id, side)
    WHERE (%(scope)s::bigint IS NULL OR flags.scope_id = %(scope)s) AND {DELIVERS}
      AND {IS_FREE}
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


def due_streams(scope: Scope | None = None) -> list[tuple[int, str]]:
    """List the scope id and side of each stream that has something to send now, and no live holder."""
    return run_prepared(DUE_STREAMS, {"scope": scope and scope.pk})
