"""The documented examples, run as outside programs."""

import json
import os
import socket
import subprocess
import sys

import httpx
from django.conf import settings

from apps.booking.notices.models import Webhook
from apps.booking.notices.sending import send_due
from apps.core.keys import create_key
from apps.core.models import Side
from apps.outbox.publisher import publish_pending
from tests.enforcing import enforce, pump
from tests.support import (
    OPERATOR,
    activity,
    change_sets,
    deleted,
    displace,
    eventually,
    location,
    manage,
    write,
)
from timetabler_bridge.paths import ROOT


def program(name, *arguments, **variables):
    command = [sys.executable, "-I", ROOT / "docs" / "examples" / name, *arguments]
    return {"args": command, "env": os.environ | {"no_proxy": "*"} | variables, "text": True}


def run(*arguments, **variables):
    return subprocess.run(**program(*arguments, **variables), capture_output=True, timeout=120, check=False)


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


def test_an_outside_booking_system_pushes_and_follows(live_server, scope, tmp_path):
    write(scope, location("lab"))
    enforce(scope)
    key = create_key(scope=scope, name="outside", rights=["bookings.read", "bookings.write"], by=OPERATOR)
    example, file, copy = (
        ("outside_bookings.py", live_server.url),
        tmp_path / "in.json",
        tmp_path / "copy.json",
    )
    guide = (ROOT / "docs/how-to/connect-a-booking-system.md").read_text(encoding="utf-8")
    bookings = json.loads(guide.partition("```json")[2].partition("```")[0])

    def push(wanted):
        file.write_text(json.dumps(wanted))
        done = run(*example, "push", file, BRIDGE_API_KEY=key)
        return done.returncode, done.stdout.splitlines()

    def copied():
        return json.loads(copy.read_bytes())["bookings"]

    rival = {"rival": bookings["chess-1"]}
    assert push(bookings | rival) == (1, ["chess-1 pending", "rival refused: resource_conflict"])
    pump(scope)
    assert push(bookings) == (0, ["chess-1 confirmed"])

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}/"
    secret = manage("create_webhook", address, "--scope", scope.key)["secret"]
    listening = program(*example, "listen", copy, str(port), BRIDGE_API_KEY=key, BRIDGE_WEBHOOK_SECRET=secret)
    with subprocess.Popen(**listening, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as listener:
        try:
            eventually(copy.exists)
            assert httpx.post(address, json={}, trust_env=False, timeout=60).status_code == 401
            displace(scope, activity("exam", "lab", at=("2027-10-05T18:00", "2027-10-05T19:00")))
            pump(scope)
            send_due(Webhook.objects.get().pk)
            eventually(lambda: copied()["chess-1"]["occurrences"][0].get("reason") == "displaced", seconds=50)
        finally:
            listener.terminate()
        assert listener.stdout.read() == "booking.displaced chess-1\n"

    assert push({"chess-1": {"version": 2, "cancel": True}}) == (1, ["chess-1 refused: stale_version"])
    assert push({"chess-1": {"version": copied()["chess-1"]["version"] + 1, "cancel": True}})[0] == 0
    pump(scope)
    run(*example, "follow", copy, BRIDGE_API_KEY=key)
    assert copied()["chess-1"]["status"] == "cancelled"
