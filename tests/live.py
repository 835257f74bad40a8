"""A running stack as a client sees it: one new scope, over HTTP."""

import json
import threading
import uuid
from contextlib import contextmanager

import httpx
import psycopg

from tests.support import ALL_TIME, eventually, read_topic, request_body
from timetabler_bridge.http_ports import KEEP_ALIVE_SECONDS
from timetabler_bridge.kafka import KafkaSettings


def http_client(url=None, api_key=None, **options):
    """Make a client that drops an idle connection first, so that the server closes none under a request."""
    if url:
        options["base_url"] = f"{url}/api/v1/"
    if api_key:
        options["headers"] = {"Authorization": f"Bearer {api_key}"}
    limits = httpx.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
    return httpx.Client(timeout=90, limits=limits, trust_env=False, **options)


class LiveScope:
    def __init__(self, stack):
        self.stack, self.key = stack, f"live-{uuid.uuid4().hex[:10]}"
        made = stack.manage_json("create_scope", self.key, "--timezone", "Europe/London", "--sandbox")
        self.timetabler = http_client(stack.timetabler_url, made["api_key"])
        self.booking = http_client(stack.booking_url, made["api_key"])

    def close(self):
        self.timetabler.close()
        self.booking.close()

    def change(self, *changes, request_id=None):
        return self.timetabler.post("timetable/changes", json=request_body(*changes, request_id=request_id))

    def status(self):
        return self.booking.get("status").json() | self.timetabler.get("status").json()

    def wait_until_mirrored(self):
        def level():
            status = self.status()
            return status["source_sequence"] == status["published_sequence"] == status["applied_sequence"]

        eventually(level)

    def occupancy(self):
        page = self.booking.get("occupancy", params=ALL_TIME).json()
        rows = page["results"]
        while page["next"]:
            page = self.booking.get(page["next"]).json()
            rows += page["results"]
        return rows

    def published(self):
        """Return this scope's envelopes in the order in which the topic holds them, repeats included."""
        records = read_topic("timetabler.change-sets.v1", self.key, KafkaSettings(self.stack.kafka))
        return [json.loads(found.value) for found in records]

    def rows(self, side, statement):
        """Read what a side stores. `%(scope)s` in the statement is this scope's id."""
        with psycopg.connect(self.stack.variables(side)["BRIDGE_DATABASE_URL"]) as connection:
            [scope] = connection.execute("SELECT id FROM core_scope WHERE key = %s", [self.key]).fetchone()
            return connection.execute(statement, {"scope": scope}).fetchall()


@contextmanager
def repeating(action, most=5000):
    """Call `action(n)` again and again in the background, for the length of the block.

    It starts flat out, which is when a test strikes, and slows down while the test waits for recovery.
    """
    stop, errors = threading.Event(), []

    def run():
        try:
            for number in range(most):
                if stop.wait(min(0.005 + (number / 150) ** 2, 0.15)):
                    return
                action(number)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        assert errors == []
