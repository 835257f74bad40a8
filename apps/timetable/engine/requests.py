"""Accepting a problem for the Scheduling Engine. The committed row is the promise to send it."""

import uuid
from typing import Annotated, Any

from django.conf import settings
from django.db import transaction
from msgspec import Meta, Struct

from apps.core.errors import Invalid, RequestIdReused, TooLarge
from apps.core.models import Scope
from apps.core.task_dispatch import dispatch_on_commit
from apps.core.telemetry import tracing
from apps.core.telemetry.correlation import current_correlation_id
from apps.timetable.models import EngineRequest
from apps.timetable.tasks import send_engine_requests
from apps.timetable.write.receipts import report_reuse
from timetabler_bridge.states import Id, Strict
from timetabler_bridge.wire import canonical_json, digest

MAX_PROBLEM_DEPTH = 32


class Submission(Strict):
    request_id: Id
    problem: Annotated[dict[str, Any], Meta(description="Any JSON object. Only the engine reads it.")]


class RequestRecord(Struct):
    """What the engine reads from its topic."""

    request_id: str
    delivery_id: uuid.UUID
    correlation_id: str
    problem: dict[str, Any]


def accept_request(*, scope: Scope, submission: Submission, actor: str) -> EngineRequest:
    """Store a request for sending. A repeat gets the first row, and is not sent again."""
    _check_problem(submission.problem)
    record = RequestRecord(submission.request_id, uuid.uuid4(), current_correlation_id(), submission.problem)
    payload = canonical_json(record)
    # Refused now, since a record that the broker will not take would block its scope's later requests.
    if len(payload) > (limit := settings.BRIDGE_MAX_ENVELOPE_BYTES):
        raise TooLarge(f"problem: The request would be over the limit of {limit} bytes", field="problem")
    problem_hash = digest(submission.problem)
    defaults = {
        "problem_hash": problem_hash,
        "delivery_id": record.delivery_id,
        "correlation_id": record.correlation_id,
        "trace_parent": tracing.trace_parent(),
        "actor": actor,
        "payload": payload,
    }
    with transaction.atomic(durable=True):
        requests = EngineRequest.objects.defer("payload")
        request, is_new = requests.get_or_create(scope=scope, request_id=record.request_id, defaults=defaults)
        if is_new:
            dispatch_on_commit(send_engine_requests)
    if request.problem_hash != problem_hash:
        report_reuse(scope, request_id=record.request_id, origin="engine_request")
        raise RequestIdReused(request_id=record.request_id)
    return request


def _check_problem(value: object, depth: int = 1) -> None:
    if isinstance(value, str) and "\0" in value:
        raise Invalid("problem", "Must not hold a NUL character")
    if isinstance(value, dict | list):
        if depth > MAX_PROBLEM_DEPTH:
            raise Invalid("problem", f"Must not be nested more than {MAX_PROBLEM_DEPTH} deep")
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_problem(part, depth + 1)
