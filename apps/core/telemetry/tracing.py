"""OpenTelemetry spans. Until `start_tracing` is called, the SDK is not loaded and a span does nothing.

A trace crosses a table or a topic as its W3C `traceparent`, which is plain text.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from structlog.contextvars import bound_contextvars, get_contextvars

from timetabler_bridge.kafka import Record

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

HEADER = "traceparent"

_propagator = TraceContextTextMapPropagator()
_tracer: trace.Tracer | None = None
_nothing = nullcontext()


def start_tracing(provider: "TracerProvider") -> None:
    global _tracer
    _tracer = provider.get_tracer("timetabler_bridge")


def span(name: str, *, parent: str = "", **ids: Any) -> AbstractContextManager[None]:
    """Trace a block, under the given `traceparent` or else the current span. Attributes are ids only."""
    return _current_span(_tracer, name, parent, ids) if _tracer else _nothing


def spans(name: str, records: Iterable[Record], **ids: Any) -> AbstractContextManager[None]:
    """Trace a block that deals with many records at once, with a span in each one's trace."""
    if not _tracer:
        return _nothing
    started = []
    for record in records:
        place = {"partition": record.partition, "offset": record.offset}
        started.append(_start(_tracer, name, record.headers.get(HEADER, ""), ids | place))
    return _ending(started)


def annotate(*, rename: str = "", **ids: Any) -> None:
    """Add to the current span what was not known at its start."""
    if _tracer:
        current = trace.get_current_span()
        current.set_attributes(_attributes(ids))
        if rename:
            current.update_name(rename)


def trace_headers() -> dict[str, str]:
    """Return the header that makes the receiver's spans children of the current one, if there is one."""
    headers: dict[str, str] = {}
    if _tracer:
        _propagator.inject(headers)
    return headers


def trace_parent() -> str:
    return trace_headers().get(HEADER, "")


@contextmanager
def _current_span(tracer: trace.Tracer, name: str, parent: str, ids: Mapping[str, Any]) -> Iterator[None]:
    started = _start(tracer, name, parent, ids)
    trace_id = trace.format_trace_id(started.get_span_context().trace_id)
    # By default the SDK records an exception's text.
    using = trace.use_span(started, record_exception=False, set_status_on_exception=False)
    with _ending([started]), using, bound_contextvars(trace_id=trace_id):
        yield


@contextmanager
def _ending(started: list[trace.Span]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        for each in started:
            each.set_status(trace.StatusCode.ERROR, type(error).__name__)
        raise
    finally:
        for each in started:
            each.end()


def _start(tracer: trace.Tracer, name: str, parent: str, ids: Mapping[str, Any]) -> trace.Span:
    context = _propagator.extract({HEADER: parent}) if parent else None
    attributes = _attributes({"correlation_id": get_contextvars().get("correlation_id"), **ids})
    return tracer.start_span(name, context, attributes=attributes)


def _attributes(ids: Mapping[str, Any]) -> dict[str, str | int]:
    return {
        f"bridge.{name}": value if isinstance(value, int) else str(value)
        for name, value in ids.items()
        if value is not None
    }
