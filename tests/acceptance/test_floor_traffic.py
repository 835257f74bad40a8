"""CHAOS does not leave it to chance whether parts and closures change. Its target here is scripted."""

from types import SimpleNamespace

import pytest

from timetabler_bridge.acceptance.checker.facts import Told
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.phase2 import floor_traffic, plan
from timetabler_bridge.acceptance.phase2.actions import STAGE

APPLIED, UNCHANGED = (200, {"source_sequence": 1}), (200, {"source_sequence": None})
CONFLICT = (409, {"code": "resource_conflict"})


def traffic_against(answer, seed=1):
    def try_write(id, changes):
        return Told("scope", "CHAOS", "write", id, {}, *answer(changes[0]["state"]), 0)

    run = SimpleNamespace(
        step_id="CHAOS",
        record=SimpleNamespace(plan=SimpleNamespace(steps=plan.STEPS)),
        setting={"seed": seed}.get,
        scope=lambda _: SimpleNamespace(try_write=try_write),
    )
    return floor_traffic.FloorTraffic(run)


@pytest.mark.parametrize("seed", range(5))
def test_each_change_is_applied_even_in_rooms_too_full_to_gain_a_part(seed):
    stored = {id: set(parts) for id, parts in floor_traffic.WHOLES.items()}

    def answer(state):
        parts = set(state.get("parts", ()))
        if parts - {STAGE} - stored.get(state["name"], set()):
            return CONFLICT
        stored[state["name"]] = parts
        return APPLIED

    traffic = traffic_against(answer, seed)
    for round in range(1, 11):
        traffic.make_each_rare_change()
        assert traffic.rare_changes == dict.fromkeys(floor_traffic.FLOOR_CHANGES, round)


@pytest.mark.parametrize("reply", [CONFLICT, UNCHANGED])
def test_a_target_that_applies_no_change_of_parts_fails_the_step(monkeypatch, reply):
    monkeypatch.setattr(floor_traffic, "RECOVERY_SECONDS", 0.05)
    with pytest.raises(AcceptanceError, match="parts_changed did not rise"):
        traffic_against(lambda _: reply).make_each_rare_change()
