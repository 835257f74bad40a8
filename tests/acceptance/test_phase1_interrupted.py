"""A load step is killed half way, and then examined."""

import copy
import itertools
import json
import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from timetabler_bridge.acceptance.changes import put
from timetabler_bridge.acceptance.checker.facts import HeldRow
from timetabler_bridge.acceptance.client import Client, wait_for
from timetabler_bridge.acceptance.engine_audit import Chain, audit, outcome_of
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.fences import ENGINE_LANE, Write
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.interrupted import InterruptedStep, digest, first_unexpected
from timetabler_bridge.acceptance.stack_target import StackTarget
from timetabler_bridge.paths import ROOT

DRIVER = "import sys; from tests.acceptance.support import steady_load; steady_load(*sys.argv[1:])"


def kill_half_way(stack, path):
    journal = path / "journal.jsonl"
    with subprocess.Popen(
        [sys.executable, "-c", DRIVER, stack.home, path], cwd=ROOT, start_new_session=True
    ) as driver:
        try:
            wait_for("The load", lambda: journal.exists() and b"LOAD-02-000011" in journal.read_bytes())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)  # The run and its scripted engine.


CHANGES = {
    "mutated_target": lambda reading: reading.store.states.popitem(),
    "sent_load": lambda reading: reading.store.receipts.append(reading.store.receipts[0]),
    "restarted_processes": lambda reading: reading.process_ids.update(publisher=0),
}


def reading_as(story, monkeypatch, first=bool, second=bool):
    """Give the step the safe reading again, twice, with a change to both or to the second alone."""
    first(earlier := copy.deepcopy(story.reading))
    second(later := copy.deepcopy(earlier))
    readings = itertools.cycle([earlier, later])
    monkeypatch.setattr(story.step, "read", lambda: next(readings))
    return story.step


def files(path):
    return {file.name: file.read_bytes() for file in path.glob("*.json*")}


@pytest.fixture(scope="module")
def story(split_stack, tmp_path_factory):
    path, target = tmp_path_factory.mktemp("interrupted"), StackTarget(split_stack)
    kill_half_way(split_stack, path)
    step = InterruptedStep(target, Folder(path), "LOAD-02")
    scope = step.fence.scope
    key = target.install_key("create_key", "test", "--scope", scope, "--right", "all")
    seen = SimpleNamespace(step=step, path=path)
    with closing(Client(scope, api_key=key, urls=target.urls, journal=lambda told: None)) as client:

        def await_publication():
            def position():
                return client.get("status", side="timetabler")

            goal = position()["source_sequence"]
            wait_for("Publication", lambda: position()["published_sequence"] >= goal)

        # With the engine dead, this request is sure to be in flight.
        engine_writes = (write for write in step.fence.writes if write.lane == ENGINE_LANE)
        late = next(w for w in engine_writes if not client.get(f"timetable/engine-requests/{w.request_id}"))
        client.ask_engine(late.request_id, late.changes)
        seen.late, seen.early_audit = late.request_id, audit(step)
        with target.running("timetabler", "scripted_engine", log=path / "engine.log"):
            client.await_engine()
        await_publication()
        seen.reading, seen.audit = step.read(), audit(step)
        command = [
            sys.executable,
            "-m",
            "timetabler_bridge.acceptance",
            "checkpoint",
            path,
            "LOAD-02",
            "--stack",
        ]
        environment = os.environ | {"BRIDGE_HOME": str(split_stack.home)}
        seen.checkpoint = json.loads(subprocess.check_output(command, env=environment, cwd=ROOT))
        seen.rebound = step.rebind()
        seen.unrelated = client.write("salary-review", [put("staff", "x", "A private name")])
        await_publication()
    return seen


def test_a_killed_step_is_checkpointed_once(story):
    checkpoint, fence = dict(story.checkpoint), story.step.fence
    assert json.loads((story.path / "checkpoint-LOAD-02.json").read_text()) == checkpoint
    assert checkpoint.pop("digest") == digest(checkpoint)
    assert checkpoint["watermark"] == story.unrelated - 1 == fence.opened_at + checkpoint["prefix_count"]
    assert 0 < checkpoint["prefix_count"] < len(fence.writes)
    assert checkpoint["commits"]["run"] == "c0ffee"
    assert set(checkpoint["predecessors"]) == {"plan.json", "steps.jsonl", "fence-LOAD-02.json"}
    assert checkpoint["safety"]["unpublished"] == 0
    assert [checkpoint[claim] for claim in CHANGES] == [False] * 3
    with pytest.raises(AcceptanceError, match="never replaced"):
        story.step.folder.write("checkpoint-LOAD-02.json", {})


@pytest.mark.parametrize("tool", [InterruptedStep.checkpoint, InterruptedStep.rebind])
def test_an_unrelated_change_set_refuses_checkpoint_and_rebind(story, tmp_path, tool):
    for name in ("plan.json", "steps.jsonl", "fence-LOAD-02.json", "fence-PROVISION.json"):
        (tmp_path / name).write_bytes((story.path / name).read_bytes())
    before = files(tmp_path)
    with pytest.raises(AcceptanceError, match=f"Sequence {story.unrelated} is not LOAD-02's own: unrelated"):
        tool(InterruptedStep(story.step.target, Folder(tmp_path), "LOAD-02"))
    assert files(tmp_path) == before


def test_a_finished_step_has_no_open_fence(story):
    with pytest.raises(AcceptanceError, match="fence is closed"):
        InterruptedStep(story.step.target, story.step.folder, "PROVISION").checkpoint()


def first_record(fence, reading):
    return next(record for record in reading.delivered if record.sequence == fence.opened_at + 1)


UNSAFE = {
    "missing": lambda fence, reading: reading.store.change_sets.pop(fence.opened_at),
    "outside_fence": lambda fence, reading: fence.writes.clear(),
    "duplicated": lambda f, r: setattr(r.rows(f)[1], "request_id", r.rows(f)[0].request_id),
    "out_of_order": lambda fence, reading: fence.writes.reverse(),
    "unpublished": lambda fence, reading: setattr(reading.rows(fence)[-1], "status", "pending"),
    "unfinalized": lambda fence, reading: setattr(first_record(fence, reading), "whole", False),
    "other_content": lambda f, r: first_record(f, r).envelope["members"][0]["state"].update(staff=[]),
}


@pytest.mark.parametrize("state", UNSAFE)
def test_each_unsafe_prefix_is_named(story, state):
    fence, reading = copy.deepcopy((story.step.fence, story.reading))
    assert first_unexpected(fence, reading, reading.store.source_sequence, "run") is None
    UNSAFE[state](fence, reading)
    assert first_unexpected(fence, reading, reading.store.source_sequence, "run").state == state


def test_a_diagnosis_discloses_and_changes_nothing(story):
    before, found = files(story.path), story.step.diagnose()
    request = f"foreign:{digest('salary-review')}"
    assert found["first_unexpected"] == {
        "sequence": story.unrelated,
        "state": "unrelated",
        "request": request,
    }
    assert found["sequences_out_of_range"]["ranges"] == [[story.unrelated, story.unrelated]]
    assert found["writes_present"]["count"] == story.checkpoint["prefix_count"]
    assert found["writes_present"]["count"] + found["writes_missing"]["count"] == 600
    assert (found["stable"], found["permits_resume_or_correction"]) == (True, False)
    assert not any(word in json.dumps(found) for word in ("salary", "private"))
    assert files(story.path) == before


@pytest.mark.parametrize("change", CHANGES)
def test_nothing_is_sealed_or_permitted_if_the_second_reading_differs(story, monkeypatch, change):
    assert reading_as(story, monkeypatch).diagnose()["permits_resume_or_correction"]

    step = reading_as(story, monkeypatch, second=CHANGES[change])

    found = step.diagnose()
    assert (found["first_unexpected"], found["stable"], found["permits_resume_or_correction"]) == (
        None,
        False,
        False,
    )
    for tool in (step.checkpoint, step.rebind):
        with pytest.raises(AcceptanceError, match=f"changed between two readings: .*{change}"):
            tool()


def test_a_diagnosis_names_a_doubled_write_of_the_same_run_by_its_suffix(story, monkeypatch):
    first = story.reading.rows(story.step.fence)[0]
    sequence, number = story.reading.store.source_sequence + 1, first.request_id[-6:]

    def double(reading):
        reading.store.change_sets.append(replace(first, sequence=sequence))
        reading.store.source_sequence = sequence

    found = reading_as(story, monkeypatch, double).diagnose()

    request = f"same_run:LOAD-02-{number}"
    assert found["first_unexpected"] == {"sequence": sequence, "state": "duplicated", "request": request}
    assert found["writes_duplicated"]["ranges"] == [[int(number)] * 2]
    assert found["writes_duplicated"]["sha256"] == digest([int(number)])
    assert not found["permits_resume_or_correction"]


def test_an_audit_is_not_terminal_with_a_record_in_quarantine_or_a_second_reading_that_differs(
    story, monkeypatch
):
    def quarantine(reading):
        reading.store.held.append(HeldRow(1, "engine", "quarantined"))

    held = audit(reading_as(story, monkeypatch, quarantine))
    moving = audit(reading_as(story, monkeypatch, second=CHANGES["mutated_target"]))

    assert (held["quarantined"], held["stable"], held["late_mutation_possible"]) == (1, True, True)
    assert (moving["ambiguous"], moving["stable"], moving["late_mutation_possible"]) == ([], False, True)


def test_an_audits_final_digest_is_of_the_steps_own_activities(story, monkeypatch):
    def digest_with_renamed(key):
        step = reading_as(story, monkeypatch, lambda reading: reading.store.states[key].update(name="Other"))
        return audit(step)["final_states_digest"]

    own = f"activity:{story.step.fence.writes[0].changes[0]['id']}"
    assert (
        digest_with_renamed("staff:tutor-0") == story.audit["final_states_digest"] != digest_with_renamed(own)
    )


def test_an_audit_permits_acceptance_only_of_a_step_that_finished(story):
    assert audit(InterruptedStep(story.step.target, story.step.folder, "PROVISION"))[
        "permits_acceptance_or_cleanup"
    ]
    assert not story.audit["permits_acceptance_or_cleanup"]


def test_an_audit_is_terminal_only_once_every_chain_is(story):
    assert story.late in story.early_audit["ambiguous"]
    assert (story.early_audit["terminal"], story.early_audit["late_mutation_possible"]) == (False, True)
    assert (story.audit["terminal"], story.audit["permits_acceptance_or_cleanup"]) == (True, False)
    api, engine = story.audit["counts"]["api"], story.audit["counts"]["engine"]
    assert engine["accepted"] == engine["applied"] > 1
    assert api["accepted"] + engine["accepted"] == story.checkpoint["prefix_count"]


@pytest.mark.parametrize(
    ("links", "outcome"),
    [
        ({}, "applied"),
        ({"receipts": {("no_op", None)}, "change_sets": {}}, "no_op"),
        ({"receipts": {("rejected", None)}, "change_sets": {}}, "failed"),
        ({"receipts": {("rejected", None)}}, "ambiguous"),
        ({"change_sets": {7: False}}, "ambiguous"),
        ({"sent": {("another", "c")}}, "ambiguous"),
        ({"answered": False}, "ambiguous"),
    ],
)
def test_a_contradictory_chain_is_ambiguous(links, outcome):
    ids = {("d", "c")}
    whole = {"deliveries": ids, "sent": ids, "answered": True, "receipts": {("applied", 7)}}
    chain = Chain(**whole | {"change_sets": {7: True}} | links)
    assert outcome_of(Write("r", [], ENGINE_LANE), chain) == outcome


def test_rebinding_keeps_provision_apart_from_later_progress(story):
    provision, progress = story.rebound["provision"], story.rebound["progress"]
    assert [(each["sequence"], each["request_id"][-16:]) for each in provision["transactions"]] == [
        (1, "PROVISION-000000"),
        (2, "PROVISION-000001"),
    ]
    assert "watermark" not in provision
    assert progress["provision"] == provision["digest"]
    for name in ("watermark", "prefix_count", "prefix_digest"):
        assert progress[name] == story.checkpoint[name]
