import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import sentry_sdk
from django.test import Client
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.parser import text_string_to_metric_families

from apps.core.telemetry import logs, metrics, tracing
from config.telemetry import export_traces, sentry_reporter


class Receiver(BaseHTTPRequestHandler):
    """Stands in for both an OTLP collector and Sentry, and keeps what the real clients send."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        packed = self.headers["Content-Encoding"] == "gzip"
        self.server.received.append((self.path, gzip.decompress(body) if packed else body))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Telemetry:
    """All that this process has told the outside world during one test."""

    def __init__(self, received, provider, capfd, token):
        self._received, self._provider, self._capfd, self._token = received, provider, capfd, token
        self._log = ""

    def _sent(self, suffix):
        self._provider.force_flush()
        sentry_sdk.flush(timeout=30)
        return [body for path, body in self._received if path.endswith(suffix)]

    def logged(self, event=None):
        output = self._capfd.readouterr()
        assert output.out == ""
        self._log += output.err
        lines = map(json.loads, self._log.splitlines())
        return [line for line in lines if event in (None, line["event"])]

    def spans(self):
        batches = map(ExportTraceServiceRequest.FromString, self._sent("/v1/traces"))
        return [s for b in batches for r in b.resource_spans for part in r.scope_spans for s in part.spans]

    def errors(self):
        items = [json.loads(line) for body in self._sent("/envelope/") for line in body.splitlines()]
        return [item for item in items if "level" in item]

    def scrape(self):
        reply = Client().get("/metrics", headers={"Authorization": f"Bearer {self._token}"})
        assert reply.status_code == 200
        return reply.text

    def samples(self):
        return [s for family in text_string_to_metric_families(self.scrape()) for s in family.samples]

    def metric(self, name, **labels):
        [value] = [s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items()]
        return value

    def outlets_with(self, *texts):
        outlets = {
            "logs": json.dumps(self.logged()).encode(),
            "metrics": self.scrape().encode(),
            "traces": b"".join(self._sent("/v1/traces")),
            "sentry": b"".join(self._sent("/envelope/")),
        }
        return {name for name, content in outlets.items() for text in texts if text.encode() in content}


@pytest.fixture
def telemetry(settings, capfd, monkeypatch):
    """Switch every outlet on, at the most talkative level, with no series left from earlier tests."""
    for family in vars(metrics).values():
        if isinstance(family, MetricWrapperBase):
            family.clear()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    server.received = []
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"127.0.0.1:{server.server_port}"
    settings.BRIDGE_METRICS_TOKEN = "metrics-token-of-this-test"
    settings.BRIDGE_SENTRY_DSN = f"http://sentrykeyofthistest@{address}/1"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(tracing, "_tracer", None)
    provider = export_traces(f"http://{address}")
    logs.configure_logs([sentry_reporter(settings.BRIDGE_SENTRY_DSN)])
    logs.set_level("DEBUG")
    yield Telemetry(server.received, provider, capfd, settings.BRIDGE_METRICS_TOKEN)
    logs.configure_logs()
    provider.shutdown()
    sentry_sdk.get_client().close()
    server.shutdown()
    server.server_close()
