"""One side's half of the restore check: judging itself against its peer's word, and against Kafka."""

from django.db import transaction

from apps.core.continuity import (
    continuity_of,
    database_identity,
    lapses_of,
    pause_for_restore,
    trust_database,
)
from apps.core.flags import lock_flags, read_flags
from apps.core.models import Continuity, Flags, Scope, Side
from apps.outbox.lost_change_sets import KafkaSilent, is_replaced, lost_change_sets
from apps.outbox.queries import delivers
from timetabler_bridge.restores import Lapse


class SelfCheck:
    """Made before anything is judged, so that its verdict is dropped if the database changes meanwhile."""

    def __init__(self, scope: Scope, side: Side) -> None:
        self.scope, self.side = scope, side
        self.identity = database_identity(scope)
        self.continuity: Continuity = continuity_of(scope, side)
        self.flags: Flags = read_flags(scope, side)
        self.is_replaced = is_replaced(self.continuity)

    def conclude(self, found: list[Lapse], **progress: object) -> list[Lapse]:
        """Pause if the peer has shown lapses, or if Kafka does. Otherwise let writes go on."""
        found = found or lapses_of(self.scope, self.side)
        if not found and self._needs_kafka:
            try:
                found = self._against_kafka()
            except KafkaSilent:
                if self.is_replaced and delivers(self.flags):
                    raise
                # A restart must not turn an outage of Kafka into one of bookings. The sweep asks again.
                progress |= {"owes_kafka": True, "kafka_checked_at": self.continuity.kafka_checked_at}
        with transaction.atomic(durable=True):
            flags = lock_flags(self.scope, self.side, exclusive=bool(found))
            # A recovery raises the floor, so a slow check cannot pause a scope that has been recovered.
            if flags.token_floor != self.flags.token_floor or database_identity(self.scope) != self.identity:
                return []
            if found := found or lapses_of(self.scope, self.side):
                return pause_for_restore(self.scope, self.side, found)
            trust_database(self.scope, self.side, **progress)
        return []

    @property
    def _needs_kafka(self) -> bool:
        is_restarted = self.continuity.server_started_at != self.identity.server_started_at
        return is_restarted or self.is_replaced or self.continuity.owes_kafka

    def _against_kafka(self) -> list[Lapse]:
        for lost in lost_change_sets(self.scope, self.side):
            if self.side == Side.TIMETABLER:
                return [Lapse("timetabler", "kafka", f"change set {lost.source_sequence}")]
            return [Lapse("booking", "kafka", f"booking command {lost.source_sequence}")]
        return []
