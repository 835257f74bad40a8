from datetime import datetime
from typing import Literal
from uuid import UUID

import msgspec
from django.urls import path
from msgspec import Struct
from rest_framework.response import Response

from apps.core.api.views import ApiView, endpoint
from apps.core.errors import or_not_found
from apps.core.models import Right
from apps.timetable.api import ReceiptStatus
from apps.timetable.engine.queries import response_receipt
from apps.timetable.engine.requests import Submission, accept_request
from apps.timetable.models import EngineRequest


class EngineRequestStatus(Struct):
    request_id: str
    state: Literal["accepted", "sent", "answered"]
    delivery_id: UUID
    correlation_id: str
    attempts: int
    last_error: str
    accepted_at: datetime
    sent_at: datetime | None
    receipt: ReceiptStatus | None


class EngineRequestsView(ApiView):
    @endpoint(Right.ENGINE_REQUEST, body=Submission, reply=EngineRequestStatus, statuses=(202,))
    def post(self, body: Submission) -> Response:
        """Accept a problem for the Scheduling Engine. It will be sent; a repeat sends nothing more."""
        request = accept_request(scope=self.scope, submission=body, actor=self.caller.name)
        return Response(_describe(request), status=202)


class EngineRequestView(ApiView):
    @endpoint(Right.ENGINE_REQUEST, reply=EngineRequestStatus)
    def get(self, request_id: str) -> EngineRequestStatus:
        """Look up a request and, once the engine has answered, the receipt of its response."""
        requests = EngineRequest.objects.filter(scope=self.scope, request_id=request_id)
        return _describe(or_not_found(requests.defer("payload").first()))


def _describe(request: EngineRequest) -> EngineRequestStatus:
    receipt = response_receipt(request.scope, request.request_id)
    return EngineRequestStatus(
        request_id=request.request_id,
        state="answered" if receipt else "sent" if request.sent_at else "accepted",
        delivery_id=request.delivery_id,
        correlation_id=request.correlation_id,
        attempts=request.attempts,
        last_error=request.last_error,
        accepted_at=request.accepted_at,
        sent_at=request.sent_at,
        receipt=msgspec.convert(receipt, ReceiptStatus, from_attributes=True) if receipt else None,
    )


urlpatterns = [
    path("timetable/engine-requests", EngineRequestsView.as_view()),
    path("timetable/engine-requests/<path:request_id>", EngineRequestView.as_view()),
]
