"""Real processes are killed, frozen and restarted under load. Nothing is lost, and nothing applied twice."""

import signal
from contextlib import closing, contextmanager
from datetime import datetime, timedelta

import httpx
import pytest

from tests.live import LiveScope, repeating
from tests.support import activity, eventually, location
from timetabler_bridge.kafka import KafkaBroker, KafkaSettings

CLASSES = 7


class Load:
    """Keeps moving a few classes to later hours, so that a lost or late change shows in the mirror."""

    def __init__(self, live):
        self.live, self.told = live, {}
        self.sequences = [live.change(location("R")).json()["source_sequence"]]

    def write(self, number):
        start = datetime.fromisoformat("2027-01-01T00:00Z") + timedelta(hours=number)
        at = [moment.strftime("%Y-%m-%dT%H:%M:%SZ") for moment in (start, start + timedelta(minutes=30))]
        moved = activity(f"A{number % CLASSES}", "R", at=at)

        def acknowledged():
            try:
                reply = self.live.change(moved, request_id=f"move-{number}")
            except httpx.TransportError:
                return None
            assert reply.status_code in (200, 503), reply.text
            return reply.status_code == 200 and reply.json()

        self.sequences.append(eventually(acknowledged)["source_sequence"])
        self.told[f"activity:{moved['id']}"] = at[0]

    def wait_for_writes(self, count=10):
        target = len(self.sequences) + count
        eventually(lambda: len(self.sequences) >= target)

    def wait_for_mirror(self):
        target = len(self.sequences) + 1
        applied = "SELECT id FROM adapter_inboxentry WHERE scope_id = %(scope)s"
        eventually(lambda: len(self.live.rows("booking", applied)) >= target)


@pytest.fixture
def live(stack):
    with closing(LiveScope(stack)) as scope:
        yield scope


@contextmanager
def under_load(live):
    load = Load(live)
    with repeating(load.write):
        load.wait_for_mirror()
        yield load
        load.wait_for_writes()
    live.wait_until_mirrored()

    every_sequence = list(range(1, len(load.sequences) + 1))
    assert load.sequences == every_sequence
    first_copies = {}
    for envelope in live.published():
        assert first_copies.setdefault(envelope["source_sequence"], envelope) == envelope
    assert list(first_copies) == every_sequence
    inbox = live.rows(
        "booking", "SELECT sequence FROM adapter_inboxentry WHERE scope_id = %(scope)s ORDER BY id"
    )
    assert [sequence for (sequence,) in inbox] == every_sequence
    assert sorted((row["owner"], row["start"]) for row in live.occupancy()) == sorted(load.told.items())
    assert live.rows("booking", "SELECT id FROM core_heldrecord WHERE scope_id = %(scope)s") == []


@pytest.mark.parametrize("process", ["publisher", "adapter", "web", "postgres", "redis", "kafka"])
def test_kill_9_loses_nothing_and_applies_nothing_twice(stack, live, process):
    with under_load(live) as load:
        killed = stack.pid(process)
        stack.crash(process)
        assert stack.pid(process) not in (None, killed)
        stack.wait_until_ready("web")
        load.wait_for_mirror()


def test_a_broker_restart_loses_nothing_and_applies_nothing_twice(stack, live):
    with under_load(live) as load:
        stack.stop("kafka")
        load.wait_for_writes()
        failing = "SELECT id FROM outbox_changeset WHERE scope_id = %(scope)s AND status = 'retrying'"
        eventually(lambda: live.rows("timetabler", failing))
        stack.start("kafka")


def test_writes_are_delivered_while_redis_is_paused(stack, live):
    with under_load(live) as load:
        stack.kill("redis", signal.SIGSTOP)
        load.wait_for_writes()
        load.wait_for_mirror()
        stack.kill("redis", signal.SIGCONT)


def test_a_frozen_publisher_loses_its_place_and_wakes_harmlessly(stack, live):
    delivery = "SELECT holder FROM outbox_delivery WHERE scope_id = %(scope)s AND holder IS NOT NULL"

    def frozen_with_the_lease():
        stack.kill("publisher", signal.SIGSTOP)
        if live.rows("timetabler", delivery):
            return True
        stack.kill("publisher", signal.SIGCONT)
        return False

    def taken_over():
        stack.manage("shell", "-c", TAKE_A_TURN.format(key=live.key))
        return live.status()["published_sequence"] > frozen_at + 5

    with under_load(live):
        eventually(frozen_with_the_lease, pause=0.013)
        frozen_at = live.status()["published_sequence"]
        eventually(taken_over, pause=2)
        stack.kill("publisher", signal.SIGCONT)


TAKE_A_TURN = """
from apps.core.scopes import get_scope
from apps.outbox.tasks import publish_stream
publish_stream(get_scope("{key}").pk, "timetabler")
"""


def test_a_bad_record_stops_only_its_own_scope(stack, live):
    with closing(KafkaBroker(KafkaSettings(stack.kafka))) as broker, closing(LiveScope(stack)) as stopped:
        with under_load(live) as load:
            broker.send(topic="timetabler.change-sets.v1", key=stopped.key, value=b"\xff\x00", headers={})
            stopped.change(location("R"), activity("A", "R"))
            held = "SELECT state FROM core_heldrecord WHERE scope_id = %(scope)s ORDER BY id"
            eventually(lambda: stopped.rows("booking", held) == [("quarantined",), ("parked",)])
            load.wait_for_mirror()
        assert stopped.occupancy() == []

        [bad] = stack.manage_json("quarantine", "--scope", stopped.key)["quarantined"]
        stack.manage("quarantine", "--dismiss", bad["id"], "--reason", "Not a change set")
        stopped.wait_until_mirrored()
        assert [row["owner"] for row in stopped.occupancy()] == ["activity:A"]
