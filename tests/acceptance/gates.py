"""Taking a runner's own report through the gate."""

import dataclasses

from msgspec.structs import replace

from apps.cutover.evidence import approve_evidence, import_evidence
from apps.cutover.gates import gate_status
from tests.admin.people import make_user
from tests.gate.reports import passing_report
from tests.support import OPERATOR
from timetabler_bridge.evidence import Limit
from timetabler_bridge.evidence.checks import measure
from timetabler_bridge.evidence.requirements import REQUIREMENTS
from timetabler_bridge.evidence.seal import seal_report

SIDES = ("timetabler", "booking")


def store(scope, report):
    return import_evidence(scope=scope, document=seal_report(report, key=""), by=OPERATOR)


def approve(evidence):
    for side in SIDES:
        owner = make_user(f"cutover.approve_for_{side}_evidence", scopes=[evidence.scope])
        approve_evidence(evidence=evidence, side=side, approver=owner, reason="Read it all")


def gate_after(scope, quick, monkeypatch):
    """Import and approve a quick run's report, and return the gate's state.

    It is excused only what no test can have: the full load, a clean checkout, the suites and quiet cores.
    """
    required, settings = REQUIREMENTS[quick.phase], quick.plan.settings
    lighter = {
        name: min(least, settings[name]) for name, least in required.least_load_of(quick.plan.version).items()
    }
    excused = dataclasses.replace(required, least_load=lighter, added_load={}, bounds={})
    monkeypatch.setitem(REQUIREMENTS, quick.phase, excused)
    figures = {each.name: each.measured for each in quick.thresholds if each.name in required.thresholds}
    limits = [Limit(name, 10**9, list(SIDES)) for name in figures]
    report = replace(
        quick,
        profile="full",
        commit=quick.commit.removesuffix("+modified"),
        suites=passing_report().suites,
        plan=replace(quick.plan, thresholds=limits),
        thresholds=[measure(limit, figures[limit.name]) for limit in limits],
    )
    approve(store(scope, report))
    return gate_status(scope, quick.phase).state
