"""`GET health` finds each kind of fault from evidence alone. No worker runs in these tests."""

import re
import socket
import threading
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import pytest
from django.test import Client

from apps.console.health import probes, survey
from apps.console.health.evidence import Evidence, Kafka, Survey
from apps.console.health.site_faults import kafka_fault
from apps.console.health.verdicts import IMPORT_FAULTS, judge
from apps.core.alerts import raise_alert
from apps.core.consumers.parked_records import park, quarantine_without_scope
from apps.core.continuity import pause_for_restore
from apps.core.flags import set_flags, set_mode
from apps.core.heartbeats.models import Heartbeat
from apps.core.models import Alert, Continuity
from apps.cutover.models import StepRecord
from apps.outbox.models import Replay
from apps.outbox.publisher import publish_pending
from tests.enforcing import commands, enforce, pump
from tests.engine.support import submit
from tests.factories import DeliveryFactory, RunFactory
from tests.support import (
    OPERATOR,
    booking,
    change_sets,
    deliver,
    eventually,
    location,
    record,
    refusal,
    write,
)
from timetabler_bridge.paths import ROOT
from timetabler_bridge.restores import Lapse

pytestmark = pytest.mark.usefixtures("well_site")
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def health(api):
    reply = api.get("health").json()
    return reply["verdict"], [(fault["code"], fault["subject"]) for fault in reply["faults"]]


def silence(*processes):
    Heartbeat.objects.filter(process__in=processes).update(recorded_at=LONG_AGO)


@pytest.mark.parametrize("process", ["publisher", "worker", "beat", "adapter", "commands", "engine"])
def test_a_silent_process_is_named(api, process):
    assert api.get("health").json() == {"verdict": "well", "faults": []}
    silence(process)
    assert health(api) == ("blocked", [("process_stopped", process)])


def test_stopped_sweeps_are_a_fault_only_if_nothing_else_explains_them(api):
    silence("sweeps")
    assert health(api) == ("blocked", [("sweeps_stopped", "sweeps")])
    silence("beat")
    assert health(api) == ("blocked", [("process_stopped", "beat")])


def test_a_publisher_with_nothing_to_publish_is_not_missed(api, scope):
    silence("publisher")
    set_flags(scope=scope, side="timetabler", by=OPERATOR, activation_approved=False)
    assert health(api) == ("attention", [("flag_off", "activation_approved")])


@pytest.mark.parametrize(
    ("side", "flag"),
    [("timetabler", "publication"), ("timetabler", "engine_responses"), ("booking", "application")],
)
def test_a_flag_that_is_off_is_named(api, scope, side, flag):
    set_flags(scope=scope, side=side, by=OPERATOR, **{flag: False})
    [fault] = api.get("health").json()["faults"]
    assert (fault["level"], fault["side"], f"`{flag}`" in fault["detail"]) == ("attention", side, True)


def test_a_silent_kafka_is_the_cause_and_not_its_consumers(api, settings):
    silence("adapter", "commands", "engine")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        settings.BRIDGE_KAFKA = replace(settings.BRIDGE_KAFKA, bootstrap_servers=address)
        assert health(api) == ("blocked", [("kafka_unavailable", "kafka")])


def test_a_missing_topic_is_named(api, settings):
    settings.BRIDGE_TOPICS = settings.BRIDGE_TOPICS | {"booking-commands": "never-made"}
    [fault] = api.get("health").json()["faults"]
    assert (fault["code"], "never-made" in fault["detail"]) == ("kafka_topic_missing", True)


def test_only_records_that_have_waited_too_long_are_lag(api, settings):
    def send(age_seconds):
        with closing(settings.BRIDGE_KAFKA.producer()) as producer:
            when = int((time.time() - age_seconds) * 1000)
            producer.send(settings.BRIDGE_TOPICS["engine-responses"], b"{}", timestamp_ms=when).get(30)

    send(7200)
    send(0)
    assert health(api) == ("blocked", [("consumer_lag", "engine")])
    assert msgspec.structs.astuple(survey.local_evidence().kafka.lags["engine"]) == (2, 1)
    settings.BRIDGE_LAG_ALERT_SECONDS = 10_000
    assert health(api) == ("well", [])


def test_a_change_set_that_was_published_and_never_applied_blocks(api, scope, broker):
    write(scope, location("R"))
    publish_pending(scope=scope, side="timetabler", broker=broker)
    assert health(api) == ("well", [])
    change_sets(scope).update(published_at=LONG_AGO)
    assert health(api) == ("blocked", [("adapter_stalled", "adapter")])
    advice = api.get("health").json()["faults"][0]["detail"]
    assert "`adapter` process, and the default worker" in advice  # Either may be what has stopped.
    write(scope, location("S"))
    publish_pending(scope=scope, side="timetabler", broker=broker)
    assert health(api) == ("blocked", [("adapter_stalled", "adapter")])  # A newer one does not hide it.
    deliver(scope)
    assert health(api) == ("well", [])


def test_a_command_that_was_sent_and_not_answered_blocks(api, scope, broker):
    write(scope, location("R"))
    enforce(scope)
    api.put("bookings/b", booking("location:R"))
    publish_pending(scope=scope, side="booking", broker=broker)
    assert health(api) == ("well", [])
    commands(scope).update(published_at=LONG_AGO)
    assert health(api) == ("blocked", [("commands_unanswered", "commands")])
    pump(scope)
    assert health(api) == ("well", [])


def queue_replay(api, scope):
    write(scope, location("R"))
    change_sets(scope).update(status="published")
    DeliveryFactory(scope=scope, published_sequence=1)
    Replay.objects.create(scope=scope, side="timetabler", change_set=change_sets(scope).get())


def queue_step(api, scope):
    StepRecord.objects.create(scope=scope, step="gates", outcome="queued")


def queue_run(api, scope):
    RunFactory(scope=scope)


def queue_engine_request(api, scope):
    submit(api, "p-1")


def park_command(api, scope):
    park("commands", scope, [(record(scope.key, b"{}"), None)])


@pytest.mark.parametrize(
    ("queue", "fault"),
    [
        (queue_replay, ("work_not_taken", "replays")),
        (queue_step, ("work_not_taken", "cutover_steps")),
        (queue_run, ("work_not_taken", "reconciliations")),
        (queue_engine_request, ("work_not_taken", "engine_requests")),
        (park_command, ("records_parked", "commands")),
    ],
)
def test_work_that_nobody_takes_blocks_its_own_scope_alone(
    api, api_for, scope, make_scope, settings, queue, fault
):
    queue(api, scope)
    assert health(api) == ("well", [])
    settings.BRIDGE_LAG_ALERT_SECONDS = 0
    assert health(api) == ("blocked", [fault])
    assert health(api_for(make_scope())) == ("well", [])


def test_a_reconciliation_may_wait_for_one_that_is_getting_on(api, scope, make_scope):
    RunFactory(scope=scope, started_at=LONG_AGO)
    RunFactory(scope=make_scope(), state="running")
    assert health(api) == ("well", [])


def test_a_record_that_may_be_any_scopes_needs_attention_in_each(api):
    quarantine_without_scope("adapter", record("no-such-scope", b"{}"), "unknown_scope")
    assert health(api) == ("well", [])
    quarantine_without_scope("adapter", record("", b"garbled"), "unreadable")
    assert health(api) == ("attention", [("record_unreadable", None)])


def test_an_absent_broker_is_named_and_blocks_only_if_writes_fail():
    short, broken = (kafka_fault(Kafka("available", [], [3], takes_writes)) for takes_writes in (True, False))
    assert (short.level, broken.level) == ("attention", "blocked")
    assert "node 3 (`kafka-3`" in short.text


def test_a_side_that_stays_unchecked_after_a_restart_blocks(api):
    Continuity.objects.update(server_started_at=LONG_AGO)
    assert health(api) == ("well", [])
    Continuity.objects.update(checked_at=LONG_AGO)
    assert health(api) == ("blocked", [("restore_check_overdue", None)])


def test_a_restore_is_told_from_any_other_pause_even_if_its_alert_is_closed(api, scope):
    set_mode(scope=scope, side="timetabler", mode="paused", by=OPERATOR)
    assert health(api) == ("attention", [("paused", None)])
    pause_for_restore(scope, "timetabler", [Lapse("timetabler", "kafka", "change set 1")])
    Alert.objects.update(resolved_at=LONG_AGO)
    assert health(api) == ("blocked", [("restore_detected", None)])


def test_the_sides_of_a_split_site_reach_one_verdict(scope, make_scope, settings):
    def evidence_of(side):
        settings.BRIDGE_SIDES = (side,)
        return msgspec.json.decode(msgspec.json.encode(survey.local_evidence()), type=Evidence)

    raise_alert(scope, "booking", "dead_letter")
    silence("commands")
    source, mirror = evidence_of("timetabler"), evidence_of("booking")
    mirror.redis = source.redis = "unavailable"
    mirror.kafka = Kafka("denied")
    ours, theirs = (judge(Survey(pair), scope.key).faults for pair in ([source, mirror], [mirror, source]))
    assert ours == theirs
    assert [(fault.code, fault.side) for fault in ours] == [
        ("redis_unavailable", ""),
        ("kafka_denied", "booking"),
        ("process_stopped", "timetabler"),
        ("alerts_open", "booking"),
    ]
    del mirror.scopes[scope.key]
    assert "scope_missing" in [fault.code for fault in judge(Survey([source, mirror]), scope.key).faults]


def test_health_needs_a_key_and_evidence_the_other_sides_token(api_for, scope, settings):
    settings.BRIDGE_PEER_TOKEN = "the-other-sides-token"
    assert refusal(Client().get("/api/v1/health"))[0] == 401
    assert api_for(scope, rights=["occupancy.read"]).get("health").status_code == 200
    assert refusal(api_for(scope).get("health/evidence"))[0] == 401


def test_a_question_that_is_never_answered_is_asked_afresh(monkeypatch):
    monkeypatch.setattr(probes, "ABANDON_SECONDS", 0.05)
    release = threading.Event()
    servers = iter([release.wait])
    probe = probes.Probe("mute", lambda: next(servers, lambda: "answer")(), "silent", seconds=0.05)
    try:
        assert probe.start()() == "silent"
        eventually(lambda: probe.start()() == "answer")
    finally:
        release.set()


def test_a_silent_server_costs_one_thread_however_many_ask(monkeypatch):
    monkeypatch.setattr(probes, "ABANDON_SECONDS", 3600)
    asked, release = [], threading.Event()
    probe = probes.Probe("mute", lambda: asked.append(1) or release.wait(), "silent", seconds=0.05)
    assert [probe.start()() for _ in range(5)] == ["silent"] * 5
    eventually(lambda: asked == [1])
    release.set()
    eventually(lambda: probe.start()() is True)


def test_the_manual_explains_every_fault_and_no_other():
    source = "".join(path.read_text() for path in (ROOT / "apps/console/health").glob("*.py"))
    codes = {
        *re.findall(r'Fault\(\s*"(\w+)"', source),
        *IMPORT_FAULTS,
        "process_stopped",
        "kafka_denied",
        "kafka_certificate",
    }
    section = (ROOT / "docs/reference/health.md").read_text().partition("## Faults")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)) == codes
