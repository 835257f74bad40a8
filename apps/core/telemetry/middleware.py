"""Each request's span, metrics and log line. They name the route's pattern, never the path or the query."""

from collections.abc import Callable
from contextlib import suppress
from http import HTTPMethod
from typing import Any

import structlog
from django.http import HttpRequest, HttpResponse
from django_prometheus.middleware import PrometheusAfterMiddleware
from django_prometheus.utils import Time, TimeSince

from apps.core.telemetry import metrics, tracing

log = structlog.get_logger(__name__)

PROBES = frozenset({"/healthz", "/readyz", "/metrics"})


class RequestMetrics(PrometheusAfterMiddleware):  # type: ignore[misc]
    def process_request(self, request: Any) -> None:
        request.prometheus_after_middleware_event = Time()
        with suppress(ValueError, OverflowError):  # From a Content-Length that is no usable number.
            super().process_request(request)

    def label_metric(self, metric: Any, request: HttpRequest, response: Any = None, **labels: str) -> Any:
        """Put the time in our histogram. The library's would take any method that a caller invents."""
        if metric is self.metrics.requests_latency_by_view_method:
            return metrics.HTTP.labels(*_method_and_route(request), response.status_code)
        return super().label_metric(metric, request, response, **labels)


def observe_requests(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[Any], HttpResponse]:
    # Listed in MIDDLEWARE, it would also measure the probes, and time a request that crashes twice.
    get_measured_response: Callable[[HttpRequest], HttpResponse] = RequestMetrics(get_response)

    def middleware(request: Any) -> HttpResponse:
        if request.path in PROBES:
            return get_response(request)
        with tracing.span("http", parent=request.headers.get(tracing.HEADER, "")):
            response = get_measured_response(request)
            (method, route), status = _method_and_route(request), response.status_code
            tracing.annotate(rename=f"{method} /{route}", status=status)
            ms = round(TimeSince(request.prometheus_after_middleware_event) * 1000)
            log.info("request_answered", method=method, route=route, status=status, ms=ms)
        return response

    return middleware


def _method_and_route(request: HttpRequest) -> tuple[str | None, str]:
    method = request.method if request.method in HTTPMethod.__members__ else "OTHER"
    return method, request.resolver_match.route if request.resolver_match else "other"
