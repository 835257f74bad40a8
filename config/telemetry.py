"""Switching on logs, traces and error reports. Django calls `configure` as each process starts."""

import logging.config
from typing import Any

from django.conf import settings
from structlog.typing import EventDict, Processor

from apps.core.telemetry.logs import configure_logs
from apps.core.telemetry.processes import metrics_folder
from apps.core.telemetry.tracing import start_tracing


def configure(library_levels: dict[str, str]) -> None:
    """The libraries' levels are fixed, whatever ours is: below them they print payloads and URLs."""
    configure_logs([sentry_reporter(settings.BRIDGE_SENTRY_DSN)] if settings.BRIDGE_SENTRY_DSN else [])
    logging.config.dictConfig(
        {
            "version": 1,
            "disable_existing_loggers": False,
            "handlers": {"json": {"class": "apps.core.telemetry.logs.LibraryHandler"}},
            "root": {"level": "WARNING", "handlers": ["json"]},
            "loggers": {
                name: {"level": level, "handlers": [], "propagate": True}
                for name, level in library_levels.items()
            },
        }
    )
    logging.captureWarnings(True)
    if folder := metrics_folder():
        folder.mkdir(parents=True, exist_ok=True)
    if settings.BRIDGE_OTLP_ENDPOINT:
        export_traces(settings.BRIDGE_OTLP_ENDPOINT)


def export_traces(endpoint: str) -> Any:
    """Send spans to an OTLP/HTTP collector, from a background thread. Return their provider."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    service = {
        "service.name": f"timetabler-bridge-{settings.BRIDGE_ROLE}",
        "deployment.environment.name": settings.BRIDGE_ENVIRONMENT,
    }
    provider = TracerProvider(resource=Resource.create(service))
    exporter = OTLPSpanExporter(f"{endpoint.rstrip('/')}/v1/traces", timeout=3)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    start_tracing(provider)
    return provider


def sentry_reporter(dsn: str) -> Processor:
    """Return a log processor that sends errors to Sentry.

    The SDK's integrations stay off, so it gathers nothing by itself: an event holds only its log line.
    """
    import sentry_sdk
    from sentry_sdk.integrations.atexit import AtexitIntegration

    sentry_sdk.init(
        dsn,
        environment=settings.BRIDGE_ENVIRONMENT,
        default_integrations=False,
        auto_enabling_integrations=False,
        integrations=[AtexitIntegration(callback=lambda *_: None)],
        attach_stacktrace=False,
        auto_session_tracking=False,
    )

    def report(_logger: Any, _method: str, line: EventDict) -> EventDict:
        if line["level"] in ("error", "critical"):
            fields = dict(line)
            causes = [
                {"type": each["type"], "module": each["module"], "stacktrace": {"frames": each["stack"]}}
                for each in reversed(fields.pop("exception", []))
            ]
            event: Any = {
                "level": "fatal" if fields.pop("level") == "critical" else "error",
                "message": " ".join(filter(None, [fields.pop("event"), fields.get("alert")])),
                "tags": {name: fields[name] for name in ("scope", "correlation_id") if fields.get(name)},
                "extra": fields,
            }
            sentry_sdk.capture_event(event | ({"exception": {"values": causes}} if causes else {}))
        return line

    return report
