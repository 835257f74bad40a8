from datetime import datetime
from typing import Annotated
from uuid import UUID

import msgspec
from django.urls import path
from msgspec import Meta, Struct

from apps.core.api.views import ApiView, endpoint
from apps.core.errors import or_not_found
from apps.core.models import Right, Side
from apps.outbox.models import ChangeSet
from apps.outbox.snapshot import MAX_ENVELOPES, snapshot_page
from timetabler_bridge.ports import SnapshotPage
from timetabler_bridge.wire import Envelope


class ReplayStatus(Struct):
    operator: str
    reason: str
    correlation_id: str
    outcome: str
    requested_at: datetime
    finished_at: datetime | None


class ChangeSetStatus(Struct):
    source_sequence: int
    source_transaction_id: UUID
    status: str
    attempts: int
    last_error: str
    next_attempt_at: datetime | None
    published_at: datetime | None
    replays: list[ReplayStatus]
    envelope: Envelope


class SnapshotQuery(Struct):
    watermark: Annotated[int, Meta(ge=0)] | None = None
    after: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_ENVELOPES)] = 100


class SnapshotView(ApiView):
    @endpoint(Right.OUTBOX_READ, query=SnapshotQuery, reply=SnapshotPage)
    def get(self, query: SnapshotQuery) -> SnapshotPage:
        """Page through every aggregate's latest member. Send the first page's watermark with the rest."""
        return snapshot_page(self.scope, watermark=query.watermark, after=query.after, limit=query.limit)


class ChangeSetView(ApiView):
    @endpoint(Right.OUTBOX_READ, reply=ChangeSetStatus)
    def get(self, sequence: int) -> ChangeSetStatus:
        """Look up a change set, with its delivery state and its replays."""
        stream = ChangeSet.objects.filter(scope=self.scope, side=Side.TIMETABLER)
        found = or_not_found(stream.filter(sequence=sequence).first())
        replays = list(found.replays.order_by("pk"))
        return ChangeSetStatus(
            source_sequence=found.sequence,
            source_transaction_id=found.transaction_id,
            status=found.status,
            attempts=found.attempts,
            last_error=found.last_error,
            next_attempt_at=found.next_attempt_at,
            published_at=found.published_at,
            replays=msgspec.convert(replays, list[ReplayStatus], from_attributes=True),
            envelope=found.envelope(),
        )


urlpatterns = [
    path("outbox/snapshot", SnapshotView.as_view()),
    path("outbox/change-sets/<int:sequence>", ChangeSetView.as_view()),
]
