"""The quick profile on three brokers, run as a user runs it. What it leaves is then falsified."""

from collections import Counter
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from tests.acceptance.gates import gate_after
from tests.acceptance.support import run_quick
from timetabler_bridge.acceptance.checker import enforcement
from timetabler_bridge.acceptance.checker.facts import (
    BookingStore,
    ClaimRow,
    Facts,
    TimetablerStore,
    Told,
    members_of,
)
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.phase2.chaos import FAULTS_FILE, OUTAGES, REJECTIONS
from timetabler_bridge.acceptance.phase2.floor_traffic import FLOOR_CHANGES
from timetabler_bridge.acceptance.phase2.teaching_traffic import TEACHING_CHANGES
from timetabler_bridge.acceptance.runner import JOURNAL_FILE, TIMEZONE
from timetabler_bridge.acceptance.stack_target import StackTarget
from timetabler_bridge.acceptance.witnesses import Deliveries, Topic, inspect_both
from timetabler_bridge.evidence.checks import is_complete
from timetabler_bridge.evidence.requirements import REQUIREMENTS
from timetabler_bridge.launcher.stack import throwaway_stack

pytestmark = pytest.mark.own_stack
INVARIANTS = {each.__name__ for each in enforcement.INVARIANTS}


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    with throwaway_stack(split=True, brokers=3) as stack:
        folder, report = run_quick("phase2", stack, tmp_path_factory.mktemp("quick"))
        target, scope = StackTarget(stack), f"{report.run_id}-shared"
        source, mirror = inspect_both(target, [scope])
        delivered, commands = (
            Deliveries(Topic(target.kafka, source.topics[name], key_prefix=scope)).refreshed()[scope]
            for name in ("change-sets", "booking-commands")
        )
    facts = Facts(
        TIMEZONE,
        [each for each in Folder(folder).entries(JOURNAL_FILE, Told) if each.scope == scope],
        delivered,
        msgspec.convert(source.scopes[scope], TimetablerStore),
        msgspec.convert(mirror.scopes[scope], BookingStore),
        commands,
    )
    return SimpleNamespace(folder=folder, report=report, facts=msgspec.json.encode(facts))


@pytest.fixture
def facts(quick):
    return msgspec.json.decode(quick.facts, type=Facts)


def test_every_suite_and_invariant_passes(quick):
    required, report = REQUIREMENTS[2], quick.report
    assert {step.id for step in report.steps if step.result == "passed"} >= {*required.steps, "FLOOR"}
    assert {each.name for each in report.invariants if each.result == "passed"} == INVARIANTS
    assert required.invariants.keys() <= INVARIANTS
    assert None not in [each.measured for each in report.thresholds]
    assert report.rollback.result == "passed"
    assert not is_complete(report)
    assert not [file.name for file in quick.folder.rglob("*.*") if b'"tb_' in file.read_bytes()]


def figures_of(quick, id):
    return next(step.figures for step in quick.report.steps if step.id == id)


def test_the_runners_own_report_opens_the_gate(quick, make_scope, monkeypatch):
    assert gate_after(make_scope(sandbox=False), quick.report, monkeypatch) == "open"


def test_the_margin_is_taken_against_the_sites_own_leases(quick, settings):
    planned, figures = quick.report.plan.settings, figures_of(quick, "CROSS-12")
    assert planned["site_lease_seconds"] == settings.BRIDGE_LEASE_SECONDS > planned["lease_seconds"]
    assert figures["holds"]
    assert figures["lease_used_per_mille"] <= figures["longest_hold_ms"] / planned["site_lease_seconds"]


def test_each_sides_clock_is_really_wrong_for_a_time(quick, facts):
    skew = quick.report.plan.settings["skew_seconds"]
    gaps = {round((row.applied_at - row.captured_at).total_seconds() / skew) for row in facts.booking.inbox}
    assert gaps == {-1, 0, 1}


def test_damage_is_mended_by_emitting_activities_again(facts):
    repairs = [changed for _, envelope, changed in facts.history() if envelope["origin"] == "repair"]
    emitted = {key.removeprefix("activity:") for changed in repairs for key in changed}
    assert emitted == {"lost-claims", "stray-claims-ghost", "lost-activity"}


def test_no_fault_falls_in_the_two_tenths_that_are_timed(quick):
    figures, tenth = figures_of(quick, "CHAOS"), quick.report.plan.settings["operations"] // 10
    marks = [
        mark for fault in Folder(quick.folder).entries(FAULTS_FILE, dict) for mark in fault["operations"]
    ]
    assert tenth <= min(marks) <= max(marks) <= figures["operations"] - tenth
    assert min(figures["first_tenth_per_minute"], figures["last_tenth_per_minute"]) > 0


def test_chaos_does_all_that_its_plan_recorded(quick):
    figures = figures_of(quick, "CHAOS")
    planned = quick.report.plan.settings
    assert figures["accepted"] + figures["refused"] == figures["operations"] >= planned["operations"]
    assert figures["faults"] == planned["faults"]
    kinds = ("kill", "freeze", "restart", "drop_request", "drop_reply", "delay_request", "delay_reply")
    assert all(figures[f"faults_{kind}"] for kind in kinds)
    for outcome in ("accepted_timetabler", "accepted_booking", "refused_resource_conflict"):
        assert figures[outcome]


def test_chaos_changes_parts_and_closures_as_often_as_it_reports(quick, facts):
    figures, asked = figures_of(quick, "CHAOS"), {each.id for each in facts.told if each.step == "CHAOS"}
    states, seen = {}, Counter()
    for _, sent, changed in facts.history():
        for key, state in changed.items():
            if sent["request_id"] in asked and key.startswith(("location:", "staff:")):
                before, after = (len(each.get("closures", ())) for each in (states[key], state))
                seen["parts_changed"] += state.get("parts") != states[key].get("parts")
                seen["closures_added"] += after > before
                seen["closures_removed"] += after < before
        states |= changed
    for name in FLOOR_CHANGES:
        assert seen[name] == figures[name] >= figures[f"{name}_among_faults"] > 0
    rejected = [row for row in facts.booking.requests if row.outcome == "rejected" and row.booking in asked]
    assert len(rejected) == sum(figures[f"rejected_{reason}"] for reason in REJECTIONS)


def test_chaos_displaces_bookings_and_changes_single_dates(quick, facts):
    figures, states, seen = figures_of(quick, "CHAOS"), {}, Counter()
    for _, sent, changed in facts.history():
        for key, member in members_of(sent).items():
            before, after = (set((each or {}).get("skip", ())) for each in (states.get(key), member["state"]))
            seen["displacements"] += "displaced_by" in member
            seen["dates_changed"] += "replaces" in (member["state"] or {})
            seen["dates_cancelled"] += bool(after - before)
            seen["dates_restored"] += bool(member["state"] and before - after)
        states |= changed
    assert seen["displacements"] == figures["displacements"] == len(facts.booking.displacement_notices)
    for name in TEACHING_CHANGES:
        assert min(seen[name], figures[f"{name}_among_faults"]) > 0


def test_each_outage_happens_and_is_recorded_with_what_showed_that_it_bit(quick):
    figures = figures_of(quick, "CHAOS")
    assert quick.report.plan.settings["brokers"] == 3
    for setting, (kind, _) in OUTAGES.items():
        assert figures[f"faults_{kind}"] == quick.report.plan.settings[setting] > 0
    seen = {fault["kind"]: fault for fault in Folder(quick.folder).entries(FAULTS_FILE, dict)}
    assert seen["leader_loss"]["lost"] != seen["leader_loss"]["elected"]
    assert seen["kafka_partition"]["held_bytes"]
    assert seen["database_partition"]["held_bytes"]


def test_a_booking_that_an_outage_holds_up_past_its_lease_is_confirmed(quick, facts):
    faults = Folder(quick.folder).entries(FAULTS_FILE, dict)
    held_up = {fault["kind"]: request(facts, fault["held_up"]) for fault in faults if "held_up" in fault}
    used_ms = {row.id: row.used_ms for row in facts.booking.reservations}
    lease_ms = 1000 * quick.report.plan.settings["booking_lease_seconds"]

    assert held_up.keys() == {"quorum_loss", "kafka_partition"}
    assert {row.outcome for row in held_up.values()} == {"applied"}
    assert used_ms[held_up["quorum_loss"].workflow] > lease_ms


def test_the_scope_is_left_mirror_only_with_every_invariant_whole(facts):
    for store in (facts.timetabler, facts.booking):
        assert store.mode == "mirror_only"
    assert not any(enforcement.check(facts).values())


def told(facts, id):
    return [each for each in facts.told if each.id == id][-1]


def request(facts, id, version=1):
    return next(row for row in facts.booking.requests if (row.booking, row.version) == (id, version))


def envelope(facts, request_id):
    return next(r.envelope for r in facts.delivered if r.envelope["request_id"] == request_id)


def member(facts, request_id, key):
    return members_of(envelope(facts, request_id))[key]


def hold(facts, request_id):
    id = envelope(facts, request_id)["reservation_id"]
    return next(row for row in facts.booking.reservations if row.id == id)


def change(row, **fields):
    for name, value in fields.items():
        setattr(row, name, value)


def overlap_until_the_swap(facts):
    member(facts, "pair", "activity:a")["state"] |= member(facts, "pair", "activity:b")["state"]


def move_to(facts, request_id, room):
    [moved] = envelope(facts, request_id)["members"]
    moved["state"]["locations"] = [room]


def widen_before_the_annex_is_cleared(facts):
    member(facts, "build-gym", "location:gym")["state"]["parts"].append("gym-annex")


def lose_claims_on_a_half(facts):
    facts.booking.claims = [
        row
        for row in facts.booking.claims
        if row.resource != "location:gym-left" or "in-gym" not in row.owner
    ]


def repeat(records, original):
    records.append(replace(original, sequence=max(each.sequence for each in records) + 1))


FAULTS = [
    ("lost_acknowledgement", "not in Kafka where", lambda f: f.told.append(replace(told(f, "swap"), id="x"))),
    ("lost_acknowledgement", "no accepted request", lambda f: change(told(f, "swap"), status=409)),
    ("lost_acknowledgement", "applied twice", lambda f: envelope(f, "swap").update(request_id="pair")),
    ("lost_acknowledgement", "not what request pair", overlap_until_the_swap),
    ("lost_acknowledgement", "is gone", lambda f: f.booking.requests.remove(request(f, "obstacle"))),
    (
        "lost_acknowledgement",
        "version 1 of booking obstacle",
        lambda f: change(told(f, "obstacle"), status=409),
    ),
    ("lost_acknowledgement", "says otherwise", lambda f: change(request(f, "obstacle"), outcome="voided")),
    (
        "lost_acknowledgement",
        "not applied as asked",
        lambda f: told(f, "obstacle").body.update(title="Other"),
    ),
    ("lost_acknowledgement", "occupancy and Kafka", lambda f: f.booking.booked.pop()),
    ("lost_acknowledgement", "occurrences and Kafka", lambda f: f.booking.acknowledged.pop()),
    ("lost_acknowledgement", "should only repeat", lambda f: envelope(f, "swap").update(origin="repair")),
    ("double_booking", "activity:b is over activity:a", overlap_until_the_swap),
    (
        "double_booking",
        "is over activity:in-left on location:gym-left",
        lambda f: move_to(f, request(f, "in-right").workflow, "gym"),
    ),
    ("double_booking", "activity:in-annex is over booking:in-gym/", widen_before_the_annex_is_cleared),
    (
        "closed_time",
        "activity:beside-closure takes new time in a closure of location:gym-left",
        lambda f: move_to(f, "beside-closure", "gym"),
    ),
    ("unclaimed_allocation", "has location:gym-left with no claim", lose_claims_on_a_half),
    (
        "unclaimed_allocation",
        "no confirmed reservation",
        lambda f: envelope(f, "widen-gym").pop("reservation_id"),
    ),
    ("unclaimed_allocation", "with no claim", lambda f: f.booking.claims.pop()),
    ("unclaimed_allocation", "with no claim", lambda f: change(f.booking.claims[0], held=True)),
    ("unclaimed_allocation", "no confirmed reservation", lambda f: change(hold(f, "pair"), state="released")),
    ("unclaimed_allocation", "no confirmed reservation", lambda f: hold(f, "pair").owners.pop()),
    ("unclaimed_allocation", "no confirmed reservation", lambda f: envelope(f, "pair").pop("reservation_id")),
    (
        "orphaned_claim",
        "no allocation",
        lambda f: f.booking.claims.append(ClaimRow("staff:t", 0, 1, "x", False)),
    ),
    (
        "orphaned_claim",
        "no change set",
        lambda f: f.booking.reservations.append(replace(hold(f, "pair"), id="x")),
    ),
    ("open_work", "is held", lambda f: change(hold(f, "pair"), state="held")),
    ("open_work", "still holds", lambda f: change(f.booking.claims[0], held=True)),
    ("open_work", "is open", lambda f: change(request(f, "obstacle"), open=True)),
    ("echo_loop", "no request explains", lambda f: repeat(f.commands, f.commands[-1])),
    ("echo_loop", "no request explains", lambda f: f.told.remove(told(f, "obstacle"))),
    ("echo_loop", "commands were made", lambda f: change(f.booking, sent_back=f.booking.sent_back + 1)),
    (
        "echo_loop",
        "2 echoes",
        lambda f: repeat(f.delivered, f.stream()[hold(f, request(f, "obstacle").workflow).source_sequence]),
    ),
    ("echo_loop", "did not make", lambda f: change(request(f, "obstacle"), action=enforcement.EDIT)),
    ("token_order", "one token", lambda f: change(hold(f, "swap"), token=hold(f, "pair").token)),
    ("token_order", "not its reservation's", lambda f: member(f, "pair", "activity:a").pop("fencing_token")),
    ("token_order", "does not rise", lambda f: member(f, "pair", "activity:a").update(fencing_token=2**50)),
]


@pytest.mark.parametrize(("name", "message", "falsify"), FAULTS)
def test_each_invariant_fails_when_it_is_broken(facts, name, message, falsify):
    falsify(facts)
    assert message in "; ".join(getattr(enforcement, name)(facts))


def test_an_overlap_that_a_later_change_set_mended_still_counts(facts):
    overlap_until_the_swap(facts)
    found = enforcement.check(facts)
    assert found["double_booking"]
    assert not found["unexplained_drift"] + found["unclaimed_allocation"] + found["orphaned_claim"]


def test_an_overlap_under_one_share_key_is_no_double_booking(facts):
    overlap_until_the_swap(facts)
    for key in ("activity:a", "activity:b"):
        member(facts, "pair", key)["state"]["share_key"] = "exam"
    assert not list(enforcement.double_booking(facts))
