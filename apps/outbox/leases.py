"""The right to publish one stream. Each update is fenced, so a holder that resumes late changes nothing."""

import uuid
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.backends.utils import CursorWrapper
from psycopg.pq import Format

from apps.core.db.sql import preparing_cursor
from apps.outbox.models import ChangeSet, Delivery
from apps.outbox.queries import DELIVERS, IS_FREE

TAKE = f"""
    INSERT INTO outbox_delivery AS delivery
        (scope_id, side, published_sequence, holder, holder_pid, lease_expires_at)
    SELECT scope_id, side, 0, %(holder)s, pg_backend_pid(),
        clock_timestamp() + make_interval(secs => %(seconds)s)
    FROM core_flags flags WHERE scope_id = %(scope)s AND side = %(side)s AND {DELIVERS}
    ON CONFLICT ON CONSTRAINT delivery_one_per_side DO UPDATE
    SET holder = excluded.holder, holder_pid = excluded.holder_pid,
        lease_expires_at = excluded.lease_expires_at
    WHERE {IS_FREE}
    RETURNING id, (SELECT key FROM core_scope WHERE id = %(scope)s), published_sequence,
        coalesce((SELECT last_sequence FROM outbox_stream WHERE (scope_id, side) = (%(scope)s, %(side)s)), 0),
        EXISTS (SELECT FROM outbox_replay WHERE (scope_id, side, outcome) = (%(scope)s, %(side)s, 'pending')),
        set_config('synchronous_commit', 'off', true)
"""
# What a send needs, in the order of the model's fields. The rest is loaded if it is asked for.
SENT_FIELDS = (
    *("id", "scope_id", "side", "sequence", "transaction_id"),
    *("request_id", "correlation_id", "trace_parent", "payload", "attempts"),
)
SENDABLE = f"""
    SELECT {", ".join(SENT_FIELDS)} FROM (
        SELECT *,
            sum(size) OVER in_order AS bytes_so_far,
            first_value(status = 'dead_letter' OR next_attempt_at > statement_timestamp())
                OVER in_order AS is_blocked
        FROM outbox_changeset
        WHERE scope_id = %(scope)s AND side = %(side)s
          AND sequence > %(after)s::bigint AND sequence <= %(after)s::bigint + %(count)s
        WINDOW in_order AS (ORDER BY sequence)
    ) waiting
    WHERE is_blocked IS NOT TRUE AND (sequence = %(after)s::bigint + 1 OR bytes_so_far <= %(max_bytes)s)
    ORDER BY sequence
"""
# None of these commits waits for the disk: if one is lost, a record is sent twice and nothing worse.
ACKNOWLEDGE = """
    WITH fenced AS (
        UPDATE outbox_delivery
        SET published_sequence = %(sequence)s, holder = %(next_holder)s,
            lease_expires_at = clock_timestamp() + make_interval(secs => %(seconds)s)
        WHERE id = %(delivery)s AND holder = %(holder)s AND published_sequence = %(sequence)s - 1
        RETURNING 1
    )
    UPDATE outbox_changeset
    SET status = 'published', attempts = attempts + 1,
        published_at = clock_timestamp(), next_attempt_at = NULL
    WHERE id = %(change_set)s AND EXISTS (SELECT FROM fenced)
    RETURNING set_config('synchronous_commit', 'off', true)
"""
RELEASE = """
    UPDATE outbox_delivery SET holder = NULL WHERE id = %s AND holder = %s
    RETURNING set_config('synchronous_commit', 'off', true)
"""


@dataclass
class Lease:
    """One turn at a stream. The sequences are those at its start."""

    scope_id: int
    side: str
    holder: uuid.UUID
    # One cursor serves the whole turn: opening it costs a third as much as an acknowledgement.
    cursor: CursorWrapper
    delivery_id: int
    scope_key: str
    published_sequence: int
    source_sequence: int
    has_replays: bool
    is_released: bool = False

    def sendable(self, *, count: int, max_bytes: int) -> list[ChangeSet]:
        """Load the next change sets that fit in a budget, and the first whatever its size.

        There are none while the first is a dead letter, or waits for its next attempt.
        """
        stream: dict[str, Any] = {"scope": self.scope_id, "side": self.side, "after": self.published_sequence}
        self.cursor.execute(SENDABLE, {**stream, "count": count, "max_bytes": max_bytes})
        return [ChangeSet.from_db(connection.alias, SENT_FIELDS, row) for row in self.cursor.fetchall()]

    def acknowledge(self, change_set: ChangeSet, *, release: bool = False) -> bool:
        """Mark a change set published, and renew or release the lease. False means that another has it."""
        parameters: dict[str, Any] = {
            "delivery": self.delivery_id,
            "holder": self.holder,
            "next_holder": None if release else self.holder,
            "change_set": change_set.pk,
            "sequence": change_set.sequence,
            "seconds": settings.BRIDGE_PUBLISH_LEASE_SECONDS,
        }
        self.cursor.execute(ACKNOWLEDGE, parameters)
        is_ours = bool(self.cursor.rowcount)
        self.is_released = release and is_ours
        return is_ours

    def lock_if_held(self) -> bool:
        """Keep the lease from passing on until the transaction ends, if it is still ours."""
        return bool(Delivery.objects.select_for_update().filter(pk=self.delivery_id, holder=self.holder))

    def release(self) -> None:
        with self.cursor:
            if not self.is_released:
                self.cursor.execute(RELEASE, [self.delivery_id, self.holder])


def take_lease(scope_id: int, side: str) -> Lease | None:
    """Take a stream, unless it is switched off or another holder has it."""
    holder, seconds = uuid.uuid4(), settings.BRIDGE_PUBLISH_LEASE_SECONDS
    cursor = preparing_cursor()
    cursor.cursor.format = Format.BINARY  # As text, a payload would be twice its size.
    cursor.execute(TAKE, {"scope": scope_id, "side": side, "holder": holder, "seconds": seconds})
    if row := cursor.fetchone():
        return Lease(scope_id, side, holder, cursor, *row[:-1])
    cursor.close()
    return None
