"""Each request's span, metric and log line. They name the route's pattern, never the path or the query."""

from collections.abc import Callable
from http import HTTPMethod

import structlog
from django.http import HttpRequest, HttpResponse

from apps.core.telemetry import metrics, tracing
from apps.core.telemetry.stopwatch import Stopwatch

log = structlog.get_logger(__name__)

PROBES = frozenset({"/healthz", "/readyz", "/metrics"})


def observe_requests(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path in PROBES:
            return get_response(request)
        method = request.method if request.method in HTTPMethod.__members__ else "OTHER"
        with tracing.span("http", parent=request.headers.get(tracing.HEADER, "")):
            with Stopwatch() as answering:
                response = get_response(request)
            route = request.resolver_match.route if request.resolver_match else "other"
            status = response.status_code
            tracing.annotate(rename=f"{method} /{route}", status=status)
            metrics.HTTP.labels(method, route, status).observe(answering.seconds)
            log.info("request_answered", method=method, route=route, status=status, ms=answering.milliseconds)
        return response

    return middleware
