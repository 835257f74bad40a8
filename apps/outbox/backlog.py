"""How far behind each stream is. Only the next change set is read, however long the backlog."""

from datetime import datetime
from typing import NamedTuple

from django.conf import settings

from apps.core.models import Flags, Side
from apps.outbox.models import ChangeSet
from apps.outbox.queries import position


class StreamBacklog(NamedTuple):
    flags: Flags
    source_sequence: int
    published_sequence: int
    oldest: ChangeSet | None

    @property
    def depth(self) -> int:
        return self.source_sequence - self.published_sequence

    def lag_seconds(self, now: datetime) -> float:
        return max((now - self.oldest.captured_at).total_seconds(), 0) if self.oldest else 0


def backlogs() -> list[StreamBacklog]:
    """Describe Timetabler's stream in every scope, and any other stream that has begun."""
    sides = Flags.objects.filter(side__in=settings.BRIDGE_SIDES).select_related("scope")
    return [b for b in map(_backlog, sides) if b.flags.side == Side.TIMETABLER or b.source_sequence]


def _backlog(flags: Flags) -> StreamBacklog:
    source, published = position(flags.scope, flags.side)
    following = ChangeSet.objects.filter(scope=flags.scope, side=flags.side, sequence=published + 1)
    oldest = following.defer("payload").first() if source > published else None
    return StreamBacklog(flags, source, published, oldest)
