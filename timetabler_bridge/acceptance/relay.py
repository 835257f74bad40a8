"""A loopback proxy that carries the two sides' port calls, and loses or delays them on request."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

import httpx
import msgspec

from timetabler_bridge.ports import PATHS, SCOPE_HEADER, Authority, Timetabler

SIDES_BY_PATH = {f"/api/v1/{PATHS[Timetabler]}": "timetabler", f"/api/v1/{PATHS[Authority]}": "booking"}
LONGEST_CALL_SECONDS = 120
# A fault of an operation also meets the one that does the same for many reservations at once.
BATCHES = {"reservations": "reservation", "conclude": "confirm"}

Leg = Literal["request", "reply"]


@dataclass(eq=False)
class Fault:
    """What befalls one leg of an operation's calls, or with no name of any. A delay ends with the fault."""

    leg: Leg
    operation: str | None = None
    delay_seconds: float = 0
    drop: bool = False
    most_calls: int | None = None
    struck: list[dict[str, Any]] = field(default_factory=list)  # The arguments of each call that met it.
    over: threading.Event = field(default_factory=threading.Event)


class Relay(ThreadingHTTPServer):
    """Both sides take `url` as their peer's. It serves the two ports' paths, and nothing else."""

    request_queue_size = 128

    def __init__(self, urls: Mapping[str, str], scope_prefix: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._urls, self._scope_prefix = urls, scope_prefix
        self._faults: list[Fault] = []
        self._lock = threading.Lock()
        limits = httpx.Limits(keepalive_expiry=1)
        self._http = httpx.Client(timeout=LONGEST_CALL_SECONDS, limits=limits, trust_env=False)

    @contextmanager
    def injecting(self, fault: Fault) -> Iterator[Fault]:
        with self._lock:
            self._faults.append(fault)
        try:
            yield fault
        finally:
            with self._lock:
                self._faults.remove(fault)
            fault.over.set()

    def carry(self, path: str, headers: httpx.Headers, body: bytes) -> tuple[int, bytes] | None:
        """Return the other side's status and reply, or None if either leg was lost."""
        port, _, operation = path.rpartition("/")
        if port not in SIDES_BY_PATH or not operation.isidentifier():
            return HTTPStatus.NOT_FOUND, b"{}"
        ours = headers.get(SCOPE_HEADER, "").startswith(self._scope_prefix)
        if ours and self._is_lost("request", operation, body):
            return None
        try:
            reply = self._http.post(self._urls[SIDES_BY_PATH[port]] + path, content=body, headers=headers)
        except httpx.TransportError:
            return None
        if ours and self._is_lost("reply", operation, body):
            return None
        return reply.status_code, reply.content

    def server_close(self) -> None:
        super().server_close()
        self._http.close()

    def _is_lost(self, leg: Leg, operation: str, body: bytes) -> bool:
        with self._lock:
            names = (None, operation, BATCHES.get(operation))
            matching = (fault for fault in self._faults if fault.leg == leg and fault.operation in names)
            met = [fault for fault in matching if len(fault.struck) != fault.most_calls]
            for fault in met:
                fault.struck.append(msgspec.json.decode(body))
        for fault in met:
            fault.over.wait(fault.delay_seconds)
        return any(fault.drop for fault in met)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Relay

    def handle(self) -> None:
        with suppress(ConnectionError):  # The caller gave up, or was killed.
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = httpx.Headers([pair for pair in self.headers.items() if pair[0].lower() != "host"])
        whole = len(body) == int(headers.get("Content-Length", 0))
        if not (answer := whole and self.server.carry(self.path, headers, body)):
            self.close_connection = True
            return
        status, content = answer
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


@contextmanager
def relaying(urls: Mapping[str, str], *, scope_prefix: str) -> Iterator[Relay]:
    """Run a relay. Its faults meet only the calls of scopes that have the prefix."""
    with Relay(urls, scope_prefix) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
