"""A user of one scope's public API. Whatever it is told about a change goes into the run's journal."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx
import msgspec

from timetabler_bridge.acceptance.checker.facts import Document, Told
from timetabler_bridge.acceptance.errors import AcceptanceError, expect

ATTEMPTS = 3
POLL_SECONDS = 0.1
STALL_SECONDS = 90
REQUEST_TIMEOUT_SECONDS = 120
TIMETABLER_ROUTES = ("timetable/", "outbox/")


class Position(NamedTuple):
    captured: int
    published: int
    applied: int


class Client:
    """Safe to share between threads."""

    def __init__(
        self, scope: str, *, api_key: str, urls: Mapping[str, str], journal: Callable[[Told], None]
    ) -> None:
        self.scope = scope
        self.step = ""
        self.drained_sequence = 0
        self.planned_backlog: set[int] = set()
        self._urls, self._journal = urls, journal
        self._last_engine_request: str | None = None
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"},
            timeout=REQUEST_TIMEOUT_SECONDS,
            # Under the web server's own limit, so that no request meets a connection as it closes.
            limits=httpx.Limits(keepalive_expiry=1),
            trust_env=not all("//127.0.0.1:" in url for url in urls.values()),
        )

    def close(self) -> None:
        self._http.close()

    # Changes

    def send(self, kind: str, id: str, method: str, route: str, body: Document) -> Told:
        """Make a request, again if no answer comes: each one is idempotent by its id."""
        content = None if method == "DELETE" else msgspec.json.encode(body)
        for _ in range(ATTEMPTS):
            started = time.perf_counter_ns()
            try:
                response = self._http.request(method, self._url(route), content=content)
                status, reply = response.status_code, _document(response)
                pause = response.headers.get("Retry-After", "")
            except httpx.TransportError:
                status, reply, pause = 0, {}, ""
            microseconds = (time.perf_counter_ns() - started) // 1000
            seconds = int(pause) if pause.isdecimal() else 0
            told = Told(self.scope, self.step, kind, id, body, status, reply, microseconds, seconds, route)
            self._journal(told)
            if status:
                break
        return told

    def try_write(self, request_id: str, changes: Sequence[Document], *, displace: bool = False) -> Told:
        body = {"request_id": request_id, "changes": changes, **({"displace": True} if displace else {})}
        return self.send("write", request_id, "POST", "timetable/changes", body)

    def write(self, request_id: str, changes: Sequence[Document]) -> int:
        """Change the timetable, and return the change set's sequence, or 0 if it made none."""
        told = self.try_write(request_id, changes)
        expect(f"The answer to {request_id}", answer(told), (200, None))
        return told.reply["source_sequence"] or 0

    def ask_engine(self, request_id: str, changes: Sequence[Document]) -> None:
        """Send the scripted engine a problem whose answer is these changes."""
        body = {"request_id": request_id, "problem": {"changes": changes}}
        told = self.send("engine", request_id, "POST", "timetable/engine-requests", body)
        expect(f"The answer to {request_id}", answer(told), (202, None))
        self._last_engine_request = request_id

    def add_resource(self, id: str) -> str:
        told = self.send("resource", id, "PUT", f"resources/{id}", {"name": id})
        expect(f"The answer for resource {id}", answer(told), (200, None))
        return f"local:{id}"

    def book(self, id: str, resource: str, start: str, end: str) -> Told:
        body = {"version": 1, "title": id, "resources": [resource], "start": start, "end": end}
        return self.send("booking", id, "PUT", f"bookings/{id}", body)

    # Reads

    def get(self, route: str, query: Mapping[str, Any] | None = None, *, side: str | None = None) -> Document:
        """Return a document, or an empty one where there is none."""
        response = self._http.get(self._url(route, side), params=query)
        if response.status_code == httpx.codes.NOT_FOUND:
            return {}
        expect(f"The status of {route}", response.status_code, 200)
        return _document(response)

    def position(self) -> Position:
        source = self.get("status", side="timetabler")
        applied = self.get("status", side="booking")["applied_sequence"]
        return Position(source["source_sequence"], source["published_sequence"], applied)

    def await_engine(self) -> None:
        """Wait for the latest engine request's receipt. Answers come in order, so the rest are in too."""
        if request_id := self._last_engine_request:
            route = f"timetable/receipts/{request_id}"
            wait_for(f"The answer to {request_id}", lambda: self.get(route), self.position)

    def drain(self) -> None:
        """Wait until Resource Booking has applied all that was asked for."""
        self.await_engine()
        self.drained_sequence = self.catch_up()

    def catch_up(self) -> int:
        """Wait until the mirror has passed what is captured now, and return that sequence."""
        goal = self.position().captured
        wait_for(f"Change set {goal}", lambda: min(self.position()) >= goal, self.position)
        return goal

    @contextmanager
    def backlog(self) -> Iterator[None]:
        """Mark what is captured in the block as held up on purpose."""
        before = self.position().applied
        yield
        self.planned_backlog.update(range(before + 1, self.position().captured + 1))

    def _url(self, route: str, side: str | None = None) -> str:
        side = side or ("timetabler" if route.startswith(TIMETABLER_ROUTES) else "booking")
        return f"{self._urls[side]}/api/v1/{route}"


def answer(told: Told) -> tuple[int, str | None]:
    return told.status, told.reply.get("code")


def wait_for(
    what: str,
    done: Callable[[], object],
    progress: Callable[[], object] = bool,
    *,
    poll_seconds: float = POLL_SECONDS,
) -> None:
    """Poll until something is done. Slow is no failure; standing still is."""
    seen = progress()
    deadline = time.monotonic() + STALL_SECONDS
    while not done():
        if time.monotonic() > deadline:
            before, seen = seen, progress()
            if seen == before:
                raise AcceptanceError(f"{what} did not come, and nothing moved for {STALL_SECONDS} s.")
            deadline = time.monotonic() + STALL_SECONDS
        time.sleep(poll_seconds)


def _document(response: httpx.Response) -> Document:
    is_json = "json" in response.headers.get("Content-Type", "")
    return msgspec.json.decode(response.content, type=Document) if is_json else {}
