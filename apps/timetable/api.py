from datetime import datetime
from typing import Annotated, Any

import msgspec
from django.db.models import Q
from django.urls import path
from msgspec import UNSET, Meta, Struct, UnsetType
from rest_framework.exceptions import PermissionDenied

from apps.core.api.views import ApiView, endpoint
from apps.core.errors import or_not_found
from apps.core.models import Right
from apps.timetable.models import Origin, ReservationReceipt
from apps.timetable.storage import MODELS, states_where
from apps.timetable.write.changes import apply_changes
from apps.timetable.write.receipts import find_receipt
from timetabler_bridge.changes import ChangeRequest
from timetabler_bridge.states import Id, Key, as_json

LISTS = {"terms": "term", "staff": "staff", "locations": "location", "activities": "activity"}


Displaced = Annotated[list[str], Meta(description="The dates of bookings that it cancelled.")] | UnsetType


class RequestOutcome(Struct):
    request_id: str
    outcome: str
    source_sequence: int | None


class ChangeReply(RequestOutcome):
    displaced: Displaced = UNSET


class ReceiptStatus(RequestOutcome):
    reason: str
    origin: str
    correlation_id: str
    lock_wait_ms: int
    created_at: datetime
    displaced: Displaced = UNSET


class EntityQuery(Struct):
    id: Id | None = None
    after: Id | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 100


class EntityRow(Struct):
    id: str
    state: dict[str, Any]


class EntityPage(Struct):
    results: list[EntityRow]
    next: str | None


class ChangesView(ApiView):
    @endpoint(Right.TIMETABLE_WRITE, body=ChangeRequest, reply=ChangeReply)
    def post(self, body: ChangeRequest) -> ChangeReply:
        """Change the timetable, all or none. A repeat gets the same reply."""
        if body.displace and not self.caller.may(Right.TIMETABLE_DISPLACE):
            raise PermissionDenied(f"Displacing bookings needs the right {Right.TIMETABLE_DISPLACE}.")
        receipt = apply_changes(scope=self.scope, request=body, origin=Origin.API, actor=self.caller.name)
        displaced = receipt.displaced if body.displace else UNSET
        return ChangeReply(receipt.request_id, str(receipt.outcome), receipt.source_sequence, displaced)


class ReceiptView(ApiView):
    @endpoint(Right.TIMETABLE_READ, reply=ReceiptStatus)
    def get(self, request_id: str) -> ReceiptStatus:
        """Look up what became of a request or a reservation. A 404 proves nothing about one in flight."""
        if receipt := find_receipt(self.scope, request_id):
            status = msgspec.convert(receipt, ReceiptStatus, from_attributes=True)
            status.displaced = status.displaced or UNSET
            return status
        receipts = ReservationReceipt.objects.filter(scope=self.scope, reservation_id=request_id)
        known = {"request_id": request_id, "origin": "reservation", "lock_wait_ms": 0}
        return msgspec.convert(vars(or_not_found(receipts.first())) | known, ReceiptStatus)


class EntitiesView(ApiView):
    aggregate_type = ""

    @endpoint(Right.TIMETABLE_READ, query=EntityQuery, reply=EntityPage)
    def get(self, query: EntityQuery) -> EntityPage:
        """List canonical states as Timetabler stores them, in order of id."""
        rows = MODELS[self.aggregate_type].objects.filter(scope=self.scope, key__gt=query.after or "")
        if query.id:
            rows = rows.filter(key=query.id)
        ids = list(rows.order_by("key").values_list("key", flat=True)[: query.limit])
        states = states_where(self.scope, self.aggregate_type, Q(key__in=ids))
        keys = [Key(self.aggregate_type, id) for id in ids]
        results = [EntityRow(key.id, as_json(states[key])) for key in keys if key in states]
        return EntityPage(results, self.next_page(after=ids[-1]) if len(ids) == query.limit else None)


urlpatterns = [
    path("timetable/changes", ChangesView.as_view()),
    path("timetable/receipts/<path:request_id>", ReceiptView.as_view()),
    *(path(f"timetable/{url}", EntitiesView.as_view(aggregate_type=kind)) for url, kind in LISTS.items()),
]
