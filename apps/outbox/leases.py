"""The right to publish one stream. Each update is fenced, so a holder that resumes late changes nothing."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings
from django.db.backends.utils import CursorWrapper

from apps.core.db.sql import preparing_cursor, run_prepared
from apps.core.models import Scope
from apps.outbox.models import ChangeSet, Delivery

TAKE = """
    INSERT INTO outbox_delivery AS delivery (scope_id, side, published_sequence, holder, lease_expires_at)
    VALUES (%(scope)s, %(side)s, 0, %(holder)s, clock_timestamp() + make_interval(secs => %(seconds)s))
    ON CONFLICT ON CONSTRAINT delivery_one_per_side DO UPDATE
    SET holder = excluded.holder, lease_expires_at = excluded.lease_expires_at
    WHERE delivery.holder IS NULL OR delivery.lease_expires_at <= clock_timestamp()
    RETURNING id, published_sequence,
        EXISTS (SELECT FROM outbox_replay WHERE (scope_id, side, outcome) = (%(scope)s, %(side)s, 'pending')),
        set_config('synchronous_commit', 'off', true)
"""
# None of these commits waits for the disk: if one is lost, a record is sent twice and nothing worse.
ACKNOWLEDGE = """
    WITH fenced AS (
        UPDATE outbox_delivery
        SET published_sequence = %(sequence)s,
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


@dataclass(frozen=True)
class Lease:
    delivery_id: int
    holder: uuid.UUID
    published_sequence: int
    has_replays: bool
    # One cursor serves the whole turn: opening it costs a third as much as an acknowledgement.
    cursor: CursorWrapper = field(default_factory=preparing_cursor)

    def acknowledge(self, change_set: ChangeSet) -> bool:
        """Mark a change set published and renew the lease. False means that it has passed to another."""
        parameters: dict[str, Any] = {
            "delivery": self.delivery_id,
            "holder": self.holder,
            "change_set": change_set.pk,
            "sequence": change_set.sequence,
            "seconds": settings.BRIDGE_PUBLISH_LEASE_SECONDS,
        }
        self.cursor.execute(ACKNOWLEDGE, parameters)
        return bool(self.cursor.rowcount)

    def lock_if_held(self) -> bool:
        """Keep the lease from passing on until the transaction ends, if it is still ours."""
        return bool(Delivery.objects.select_for_update().filter(pk=self.delivery_id, holder=self.holder))

    def release(self) -> None:
        with self.cursor:
            self.cursor.execute(RELEASE, [self.delivery_id, self.holder])


def take_lease(scope: Scope, side: str) -> Lease | None:
    holder, seconds = uuid.uuid4(), settings.BRIDGE_PUBLISH_LEASE_SECONDS
    rows = run_prepared(TAKE, {"scope": scope.pk, "side": side, "holder": holder, "seconds": seconds})
    if not rows:
        return None
    [(delivery_id, published_sequence, has_replays, _)] = rows
    return Lease(delivery_id, holder, published_sequence, has_replays)
