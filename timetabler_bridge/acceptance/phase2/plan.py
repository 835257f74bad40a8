"""The Phase 2 plan, and the report that a run of it leaves."""

import math
from collections.abc import Callable, Sequence

from timetabler_bridge import evidence
from timetabler_bridge.acceptance.changes import put
from timetabler_bridge.acceptance.checker.enforcement import check
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.measurements import usage_series
from timetabler_bridge.acceptance.phase2 import chaos, clocks, divisible, margin, recovery, repair, rules
from timetabler_bridge.acceptance.phase2.actions import (
    ROOMS,
    STAGE,
    TUTORS,
    WHOLES,
    activity,
    begin,
    book,
    refused,
)
from timetabler_bridge.acceptance.reports import compile_report
from timetabler_bridge.acceptance.runner import FINAL, Record, Run, Step
from timetabler_bridge.acceptance.target import Target
from timetabler_bridge.evidence.requirements import REQUIREMENTS, standard_limits
from timetabler_bridge.launcher.output import console

PHASE, VERSION, BROKERS = 2, "5", 3
REQUIRED = REQUIREMENTS[PHASE]
FULL = {
    "seed": 1,
    "races": 20,
    "lease_seconds": 10,
    "booking_lease_seconds": 20,
    "port_timeout_seconds": 15,
    "longest_fault_seconds": 14,
    **REQUIRED.least_load_of(VERSION),
    "faults": 116,
}
QUICK = FULL | {
    "races": 2,
    "clock_skews": 2,
    "lease_seconds": 4,
    "booking_lease_seconds": 4,
    "port_timeout_seconds": 60,
    "longest_fault_seconds": 1,
    "load_operations": 40,
    "operations": 150,
    "faults": 13,
    "kills": 1,
    "broker_restarts": 0,
    "database_restarts": 1,
    "outage_seconds": 7,  # Longer than a lease, and than a consumer keeps its place in its group.
    **dict.fromkeys(chaos.OUTAGES, 1),
}
PROFILES = {"quick": QUICK, "full": FULL}
LIMITS = standard_limits(PHASE)
LOAD_STEP = "CROSS-12"


def provision(run: Run) -> None:
    """Cut over a scope that has a timetable. Its class is in the hall, so the seed must claim both halves."""
    run.target.thaw("web")  # A target that cannot freeze is refused now, and not after many steps.
    client, slot = begin(run)
    resources = [*(put("location", id) for id in (*ROOMS, STAGE)), *(put("staff", id) for id in TUTORS)]
    resources += [put("location", id, parts=parts) for id, parts in WHOLES.items()]
    client.write("provision", [*resources, activity("seeded", slot._replace(room="hall"))])
    client.catch_up()
    recovery.operate(run, client, "cutover", "run", mode="enforcing")
    refused(book(client, "over-seeded", slot._replace(room=WHOLES["hall"][0])))


def prepare_faults(run: Run) -> None:
    """For the rest of the run, send port calls through the relay, and let leases run out under a fault."""
    settings = {
        "BRIDGE_PEER_URL": run.relay.url,
        "BRIDGE_PEER_TIMEOUT_SECONDS": str(run.setting("port_timeout_seconds")),
        "BRIDGE_LEASE_SECONDS": str(run.setting("lease_seconds")),
        "BRIDGE_BOOKING_LEASE_SECONDS": str(run.setting("booking_lease_seconds")),
    }
    run.cleanup.enter_context(run.target.configured(settings, *chaos.PROCESSES))


SUITES: dict[str, tuple[str, Callable[[Run], None]]] = {
    LOAD_STEP: ("Load, and the margin of the site's own leases", margin.load),
    "PREPARE": ("Short leases, and a relay between the sides", prepare_faults),
    "CROSS-01": ("Timetabler against Resource Booking", rules.timetabler_against_booking),
    "CROSS-02": ("Timetabler against itself", rules.timetabler_against_itself),
    "CROSS-03": ("Resource Booking against itself", rules.booking_against_itself),
    "CROSS-04": ("Bulk writes are all or none", rules.all_or_none),
    "CROSS-05": ("Stale tokens are fenced", rules.stale_fencing),
    "CROSS-06": ("Timeouts and retries", recovery.timeouts),
    "CROSS-07": ("A crash at each transition", recovery.crashes),
    "CROSS-08": ("Echoes make no loop", rules.echo),
    "CROSS-09": ("Recurrence and clock changes", rules.recurrence),
    "CROSS-10": ("Authentication and tenants", rules.tenants),
    "CROSS-11": ("Damage is found and repaired", repair.damage_and_repair),
    "CROSS-13": ("A lease runs out", recovery.lease_expiry),
    "CROSS-14": ("Clock skew", clocks.skew_each_side),
    "FLOOR": ("Divisible rooms and closures", divisible.parts_and_closures),
    "CHAOS": ("Traffic from both sides, under faults", chaos.chaos),
    "CROSS-15": ("Rollback", recovery.rollback),
}
KINDS = {"PREPARE": "provision"} | REQUIRED.steps
CHECKED = ("CROSS-11", "CHAOS")  # These wait for the scope to be quiet. Each check covers its whole history.
STEPS = [
    Step("PROVISION", "provision", "A scope is cut over", provision, checked=False),
    *(Step(id, KINDS[id], title, action, checked=id in CHECKED) for id, (title, action) in SUITES.items()),
    FINAL,
]


def run_plan(
    target: Target, folder: Folder, record: Record, steps: Sequence[Step] = STEPS
) -> evidence.Report:
    return _report(execute(target, folder, record, steps))


def execute(target: Target, folder: Folder, record: Record, steps: Sequence[Step]) -> Run:
    record = fitted(record, target)
    chaos.plan_trouble(record.plan.settings)  # Settings that cannot be met are refused before any step.
    run = Run(target, folder, record, check)
    authority = run.before[1]
    run.record = record.with_settings(
        site_lease_seconds=math.ceil(authority.lease_seconds),
        site_booking_lease_seconds=math.ceil(authority.booking_lease_seconds),
    )
    run.execute(steps)
    return run


def _report(run: Run) -> evidence.Report:
    measured = {
        "lease_used_per_mille": run.figures.get(LOAD_STEP, {}).get("lease_used_per_mille"),
        "unhandled_deadlocks": run.deadlocks,
    }
    methods = {"lease_used_per_mille": margin.method(run)}
    return compile_report(run, PHASE, run.results, measured, usage_series(run.samples), methods)


def fitted(record: Record, target: Target) -> Record:
    """Plan none of the outages that the target cannot suffer, so that the report claims none of them."""
    settings, impossible = record.plan.settings, chaos.impossible_outages(target)
    if impossible:
        console.print(
            f"This run has no {', '.join(impossible)}, so it cannot open the gate. Those need three Kafka "
            "nodes: `up --split --brokers 3`, or a site's `kafka_nodes` with `halt` and `divert` commands.",
            style="yellow",
        )
    if not target.can_skew:
        console.print("The target has no `skew` command, so this run cannot open the gate.", style="yellow")
        record = record.with_settings(clock_skews=0)
    faults = int(settings["faults"]) - sum(int(settings[name]) for name in impossible)
    return record.with_settings(
        **dict.fromkeys(impossible, 0), faults=faults, brokers=len(target.kafka_nodes)
    )
