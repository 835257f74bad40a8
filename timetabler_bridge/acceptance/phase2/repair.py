"""CROSS-11: both sides' tables are damaged, and reconciliation finds and mends all of it."""

from timetabler_bridge.acceptance.checker.enforcement import check
from timetabler_bridge.acceptance.errors import expect
from timetabler_bridge.acceptance.phase2.actions import (
    accepted,
    activity,
    applied,
    await_quiet,
    begin,
    book,
    end_hold,
    expect_holders,
    refused,
    reserve,
    schedule,
)
from timetabler_bridge.acceptance.runner import OPERATOR, Run

# Each harm befalls the activity of its own name, as `damage_scope` describes.
HARMS = {
    "booking": ("lost-mirror", "lost-allocations", "lost-claims", "stray-claims"),
    "timetabler": ("lost-activity",),
}
FINDINGS = {"missing": 3, "stale": 1, "orphaned": 1}
BROKEN = {"unexplained_drift", "unclaimed_allocation", "orphaned_claim"}


def damage_and_repair(run: Run) -> None:
    client, base = begin(run)
    slots = {id: base.later(days=day) for day, id in enumerate(id for ids in HARMS.values() for id in ids)}
    client.write("to-be-damaged", [activity(id, slot) for id, slot in slots.items()])
    await_quiet(run, client)
    run.reconcile(client.scope)  # All that the steps so far have left agrees.
    held = base.later(days=len(slots))
    token = reserve(client, "through-repair", held)

    def reconcile(*options: str) -> dict[str, int]:
        report = run.target.manage("booking", "reconcile", "--scope", client.scope, *options, check=False)
        return {kind: report[kind] for kind in FINDINGS}

    with run.target.stopped("booking-worker"):  # Or a scheduled run might mend some of it first.
        for side, harms in HARMS.items():
            run.operate(side, "damage_scope", client, side, *(f"{harm}={harm}" for harm in harms))
        seen = {name for name, found in check(run.gather([client.scope])[client.scope]).items() if found}
        expect("The damage that the checker does not see", BROKEN - seen, set())
        expect("The findings before the repair", reconcile("--repair", *OPERATOR), FINDINGS)
        client.catch_up()
        refused(book(client, "over-lost-activity", slots["lost-activity"]))
        unapproved = dict.fromkeys(FINDINGS, 0) | {"missing": 1}
        expect("The findings that wait for an approval", reconcile(), unapproved)
        reconcile("--restore", "lost-activity", *OPERATOR)
    for id, slot in slots.items():
        expect_holders(client, slot, f"activity:{id}")
        refused(book(client, f"over-{id}", slot))
    applied(client, book(client, "where-stray-claims-were", slots["stray-claims"].later(hours=2)))
    refused(schedule(client, "over-a-hold", held))
    accepted(end_hold(client, "through-repair", token))
    await_quiet(run, client)
    run.reconcile(client.scope)
    run.note(repaired=sum(FINDINGS.values()))
