"""What a Phase 2 run must show before an ordinary scope can enforce."""

import pytest
from msgspec.structs import replace

from apps.core.flags import set_flags
from apps.cutover.gates import GateClosed, gate_status
from tests.acceptance.gates import approve, store
from tests.cutover.support import both, carry_while_waiting, refused, run
from tests.gate.reports import passing_report
from tests.support import OPERATOR
from timetabler_bridge.acceptance.checker.facts import ReservationRow
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.phase2 import plan
from timetabler_bridge.acceptance.phase2.chaos import OUTAGES, plan_trouble
from timetabler_bridge.acceptance.phase2.margin import lease_used
from timetabler_bridge.evidence import InvalidEvidence
from timetabler_bridge.evidence.checks import is_complete, measure
from timetabler_bridge.evidence.requirements import check_plan
from timetabler_bridge.evidence.seal import open_report, seal_report

GOOD = passing_report(phase=2)


@pytest.fixture
def scope(make_scope, monkeypatch, broker):
    carry_while_waiting(monkeypatch, broker)
    scope = make_scope(sandbox=False)
    set_flags(scope=scope, side="timetabler", by=OPERATOR, activation_approved=True, publication=True)
    return scope


def hold(token, used_ms, lease_ms=10_000, committed_ms=None):
    return ReservationRow(f"r{token}", token, "confirmed", [], None, used_ms, lease_ms, committed_ms)


def with_margin(report, *holds):
    used = lease_used(holds)
    figures = {"lease_used_per_mille": used, "unhandled_deadlocks": 0}
    return replace(report, thresholds=[measure(limit, figures[limit.name]) for limit in plan.LIMITS])


@pytest.mark.parametrize(("first", "second"), [(1, 2), (2, 1)])
def test_an_ordinary_scope_enforces_only_once_both_gates_pass(scope, first, second):
    approve(store(scope, passing_report("one", phase=first)))
    assert f"phase {second} gate is closed" in refused(scope, "cutover run")[0]
    assert both(scope) == ("mirror_only", "mirror_only")

    approve(store(scope, passing_report("other", phase=second)))

    assert run(scope, "cutover run")["mode"] == "enforcing"


@pytest.mark.parametrize("name", ["double_booking", "unclaimed_allocation"])
def test_an_overlap_or_a_missing_claim_blocks_cutover_though_reconciliation_is_clean(scope, name):
    approve(store(scope, passing_report("phase-1")))
    approve(store(scope, GOOD))
    later = passing_report("later", day=1, phase=2)
    broken = [replace(each, result="failed") if each.name == name else each for each in later.invariants]

    evidence = store(scope, replace(later, invariants=broken))

    with pytest.raises(GateClosed, match=f"{name} is failing"):
        approve(evidence)
    assert f"{name} is failing" in refused(scope, "cutover run")[0]
    assert both(scope) == ("mirror_only", "mirror_only")


def test_a_margin_breach_blocks_cutover_until_a_later_run_passes(scope):
    approve(store(scope, passing_report("phase-1")))
    store(scope, with_margin(GOOD, hold(11, 100), hold(12, 5010)))
    assert "lease_used_per_mille is failing" in refused(scope, "cutover run")[0]

    longer_lease = hold(12, 5010, lease_ms=30_000)
    approve(store(scope, with_margin(passing_report("later", day=1, phase=2), longer_lease)))

    assert gate_status(scope, 2).state == "open"


def test_the_margin_is_the_worst_among_the_leases_of_the_load_step():
    cancellation = hold(13, 9000, lease_ms=None)
    assert lease_used([cancellation, hold(11, 300), hold(19, 200, 1000)]) == 200
    assert lease_used([hold(11, None)]) == 1000
    assert lease_used([cancellation]) is None
    assert not is_complete(with_margin(GOOD))


@pytest.mark.parametrize(("committed_ms", "used"), [(2000, 200), (None, 900), (-5, 900), (9500, 900)])
def test_a_hold_is_timed_to_its_commit_unless_the_clocks_disagree(committed_ms, used):
    assert lease_used([hold(11, 9000, committed_ms=committed_ms)]) == used


@pytest.mark.parametrize("name", [*OUTAGES, "outage_seconds", "clock_skews", "skew_seconds"])
def test_a_run_that_leaves_out_an_outage_is_no_evidence(name):
    def planned(settings):
        newest = passing_report(phase=2, newest=True)
        return replace(newest, plan=replace(newest.plan, version=plan.VERSION, settings=settings))

    assert is_complete(planned(plan.FULL))
    assert not is_complete(planned(plan.FULL | {name: 0}))


def test_a_report_of_the_first_plan_which_had_no_outages_is_still_evidence():
    assert (GOOD.plan.version, GOOD.plan.settings.keys() & OUTAGES.keys()) == ("1", set())
    assert is_complete(open_report(seal_report(GOOD, key="k"), key="k"))


def test_a_report_of_the_second_plan_which_skewed_no_clock_is_still_evidence():
    settings = {name: value for name, value in plan.FULL.items() if "skew" not in name}
    assert is_complete(replace(GOOD, plan=replace(GOOD.plan, version="2", settings=settings)))


def test_a_report_of_the_third_plan_which_had_no_divisible_room_is_still_evidence():
    assert "FLOOR" not in {step.id for step in GOOD.steps}
    assert "closed_time" not in {each.name for each in GOOD.invariants}
    report = replace(GOOD, plan=replace(GOOD.plan, version="3", settings=plan.FULL))
    assert is_complete(open_report(seal_report(report, key="k"), key="k"))
    with pytest.raises(InvalidEvidence, match="FLOOR"):
        check_plan(2, replace(report.plan, version="4"))


@pytest.mark.parametrize("lighter", [{"operations": 19_999}, {"faults": 99}, {"broker_restarts": 0}])
def test_a_lighter_run_is_no_evidence(lighter):
    def planned(settings):
        return replace(GOOD, plan=replace(GOOD.plan, settings=settings))

    assert is_complete(planned(plan.FULL))
    assert not is_complete(planned(plan.FULL | lighter))


def test_the_seed_decides_the_faults():
    processes, ports = plan_trouble(plan.FULL)
    assert (processes, ports) == plan_trouble(plan.FULL) != plan_trouble(plan.FULL | {"seed": 2})
    assert len(processes + ports) == plan.FULL["faults"]
    assert {(t.kind, t.subject) for t in processes} >= {
        (kind, service) for kind in ("restart", "crash") for service in ("kafka", "postgres")
    }
    for kind, subjects in OUTAGES.values():
        assert {trouble.subject for trouble in processes if trouble.kind == kind} == set(subjects)
    with pytest.raises(AcceptanceError, match="at least the kills"):
        plan_trouble(plan.FULL | {"faults": 3})
