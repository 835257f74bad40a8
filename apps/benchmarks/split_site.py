"""A split stack as its users meet it: scopes that enforce, light HTTP clients, and the bookings' timings."""

import http.client
import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import msgspec
import psycopg

from timetabler_bridge.launcher.home import SIDES
from timetabler_bridge.launcher.output import LauncherError
from timetabler_bridge.launcher.stack import Stack, throwaway_stack
from timetabler_bridge.poll import wait_until

PATIENCE_SECONDS, BUSY_SECONDS = 600, 120
FIRST_SLOT = datetime(2028, 1, 3, tzinfo=UTC)
TIMINGS = """
    SELECT outcome, extract(epoch FROM request.created_at)::float, extract(epoch FROM closed_at)::float
    FROM adapter_workflow workflow JOIN booking_bookingrequest request ON request.id = request_id
    WHERE scope_id = (SELECT id FROM core_scope WHERE key = %s) ORDER BY workflow.id OFFSET %s
"""
PENDING = """
    SELECT FROM adapter_workflow
    WHERE scope_id = (SELECT id FROM core_scope WHERE key = %s) AND closed_at IS NULL LIMIT 1
"""


class Timing(msgspec.Struct):
    """When a booking request was accepted, and when its outcome showed."""

    outcome: str
    accepted_at: float
    closed_at: float

    @property
    def milliseconds(self) -> float:
        return 1000 * (self.closed_at - self.accepted_at)


class Campus:
    """One scope that enforces, with some rooms."""

    def __init__(self, stack: Stack, key: str, rooms: int) -> None:
        self.stack, self.key, self.rooms = stack, key, [f"R{number}" for number in range(rooms)]
        made = stack.manage_json("create_scope", key, "--timezone", "Europe/London", "--sandbox")
        self._headers = {"Authorization": f"Bearer {made['api_key']}", "Content-Type": "application/json"}
        self._numbers, self._timed = itertools.count(), 0
        self._database = psycopg.connect(stack.variables("booking")["BRIDGE_DATABASE_URL"], autocommit=True)
        self.write([{"type": "location", "id": id, "state": {"name": id}} for id in self.rooms])
        stack.manage("cutover", "run", "--scope", key, "--operator", "bench", "--reason", "Benchmark")
        self.settled()  # The cutover's own booking.

    def connect(self, side: str) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(
            urlsplit(self.stack.state.url(side)).netloc, timeout=PATIENCE_SECONDS
        )

    def write(self, changes: Sequence[object]) -> None:
        """Change the timetable at the first try, and wait for the mirror."""
        body = {"request_id": f"write-{next(self._numbers)}", "changes": changes}
        with closing(self.connect("timetabler")) as connection:
            status, reply = self._ask(connection, "POST", "timetable/changes", body)
        if status != HTTPStatus.OK:
            raise LauncherError(f"A write was answered {status}: {reply['detail']}")

        def is_mirrored() -> bool:
            with closing(self.connect("booking")) as connection:
                return bool(
                    self._ask(connection, "GET", "status")[1]["applied_sequence"] >= reply["source_sequence"]
                )

        if not wait_until(is_mirrored, PATIENCE_SECONDS):
            raise LauncherError("A write did not reach the mirror.")

    def book(self, connection: http.client.HTTPConnection) -> float:
        """Book a free hour, and ask again while the answer is `busy`. Give the milliseconds that it took."""
        number, began = next(self._numbers), time.perf_counter()
        hour, room = divmod(number, len(self.rooms))
        start = FIRST_SLOT + timedelta(hours=hour)
        body = {"version": 1, "title": "Meeting", "resources": [f"location:{self.rooms[room]}"]}
        body |= {"start": start, "end": start + timedelta(hours=1)}
        while (answer := self._ask(connection, "PUT", f"bookings/b{number}", body))[1].get("code") == "busy":
            if time.perf_counter() - began > BUSY_SECONDS:
                break
            time.sleep(1)
        if answer[0] not in (HTTPStatus.OK, HTTPStatus.ACCEPTED):
            raise LauncherError(f"A booking was answered {answer[0]}: {answer[1]['detail']}")
        return 1000 * (time.perf_counter() - began)

    def settled(self) -> list[Timing]:
        """Wait until no request is pending, and give the timings of those made since the last call."""
        if not wait_until(lambda: not self._database.execute(PENDING, [self.key]).rowcount, PATIENCE_SECONDS):
            raise LauncherError("Some bookings were never settled.")
        timings = [Timing(*row) for row in self._database.execute(TIMINGS, [self.key, self._timed])]
        self._timed += len(timings)
        if lost := sum(each.outcome != "applied" for each in timings):
            raise LauncherError(f"Of {len(timings)} bookings that were accepted, {lost} were not confirmed.")
        return timings

    def tidy(self) -> None:
        """Do now what PostgreSQL would do in the background after a large write."""
        for side in SIDES:
            url = self.stack.variables(side)["BRIDGE_DATABASE_URL"]
            with psycopg.connect(url, autocommit=True) as database:
                database.execute("VACUUM ANALYZE")
                database.execute("CHECKPOINT")

    def close(self) -> None:
        self._database.close()

    def _ask(
        self, connection: http.client.HTTPConnection, method: str, route: str, body: object = None
    ) -> tuple[int, Any]:
        request = (method, f"/api/v1/{route}", body and msgspec.json.encode(body), self._headers)
        was_idle = connection.sock is not None
        try:
            connection.request(*request)  # type: ignore[arg-type]
            response = connection.getresponse()
        except ConnectionError:  # The server may close an idle connection, but not a new one.
            if not was_idle:
                raise
            connection.close()
            connection.request(*request)  # type: ignore[arg-type]
            response = connection.getresponse()
        return response.status, msgspec.json.decode(response.read())


@contextmanager
def campuses(*room_counts: int) -> Iterator[list[Campus]]:
    with throwaway_stack(split=True) as stack:
        made = [Campus(stack, f"campus-{number}", rooms) for number, rooms in enumerate(room_counts)]
        try:
            yield made
        finally:
            for each in made:
                each.close()
