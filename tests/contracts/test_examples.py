"""The documented examples, run as outside programs."""

import json
import os
import subprocess
import sys

from django.conf import settings

from apps.core.keys import create_key
from apps.core.models import Side
from apps.outbox.publisher import publish_pending
from tests.support import OPERATOR, change_sets, deleted, write
from timetabler_bridge.paths import ROOT


def run(name, *arguments, **variables):
    command = [sys.executable, "-I", ROOT / "docs" / "examples" / name, *arguments]
    environment = os.environ | {"no_proxy": "*"} | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)


def test_an_outside_timetabler_pushes_and_an_outside_consumer_reads(live_server, scope, broker, topics):
    key = create_key(scope=scope, name="outside", rights=["timetable.write"], by=OPERATOR)
    replies = [run("push_changes.py", live_server.url, "r-1", BRIDGE_API_KEY=key).stdout for _ in range(2)]
    applied = {"request_id": "r-1", "outcome": "applied", "source_sequence": 1}
    assert [json.loads(reply) for reply in replies] == [applied, applied]
    assert "unauthenticated" in run("push_changes.py", live_server.url, "r-2", BRIDGE_API_KEY="wrong").stderr

    topic = topics["change-sets"]
    broker.send(topic=topic, key=scope.key, value=bytes(change_sets(scope).get().payload), headers={})
    write(scope, deleted("activity", "optics-exam"))
    for _ in range(2):
        publish_pending(scope=scope, side=Side.TIMETABLER, broker=broker)

    read = run("read_changes.py", settings.BRIDGE_KAFKA.bootstrap_servers, topic, scope.key, "2")
    assert read.stdout.splitlines() == [
        "1 activity.snapshot optics-exam",
        "1 location.snapshot lab",
        "2 activity.deleted optics-exam",
    ]
