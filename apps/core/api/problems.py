"""Every refusal and failure of the API, answered with a problem document."""

from http import HTTPStatus
from typing import Any

import msgspec
import structlog
from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import APIException

from apps.core.errors import BridgeError, Invalid, TooLarge, Unavailable
from apps.core.problem_documents import Problem as Problem
from apps.core.problem_documents import problem_document
from apps.core.telemetry import metrics

log = structlog.get_logger(__name__)

CONTENT_TYPE = "application/problem+json"
FRAMEWORK_CODES = {401: "unauthenticated", 403: "forbidden", 404: "not_found", 405: "method_not_allowed"}


def problem(status: int, code: str, detail: str, /, **details: object) -> HttpResponse:
    body = problem_document(status, code, detail, details)
    response = HttpResponse(msgspec.json.encode(body), status=status, content_type=CONTENT_TYPE)
    if status == HTTPStatus.UNAUTHORIZED:
        response["WWW-Authenticate"] = "Bearer"
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        response["Retry-After"] = "1"
    return response


def handle_exception(error: Exception, context: dict[str, Any]) -> HttpResponse | None:
    """Render an expected refusal. Anything else is a bug, and propagates."""
    if isinstance(error, APIException):
        code = FRAMEWORK_CODES.get(error.status_code, "invalid")
        return problem(error.status_code, code, str(error.detail))
    if isinstance(error, RequestDataTooBig):
        error = TooLarge(f"body: Must be at most {settings.DATA_UPLOAD_MAX_MEMORY_SIZE} bytes", field="body")
    elif isinstance(error, TooManyFieldsSent):
        error = Invalid("query", "Has too many parameters")
    elif isinstance(error, OperationalError | InterfaceError):
        log.warning("database_unavailable", error=type(error.__cause__ or error).__name__)
        error = Unavailable()
    if not isinstance(error, BridgeError):
        return None
    metrics.REFUSALS.labels(error.code).inc()
    log.info("request_refused", code=error.code)
    return problem(error.status, error.code, str(error), **error.details)


def is_for_api(request: HttpRequest) -> bool:
    return request.path.startswith("/api/")


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    return problem(404, "not_found", "This service has no such route.")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(400, "invalid", "The request is malformed, or its Host header is not this site's.")


def server_error(request: HttpRequest) -> HttpResponse:
    return problem(500, "internal_error", "The request failed. Its outcome is unknown; it is safe to repeat.")
