"""Each invariant is broken, and the run is seen to fail."""

import copy
import json
from types import SimpleNamespace

import msgspec
import psycopg
import pytest
from msgspec.structs import replace

from tests.acceptance.support import record_for
from timetabler_bridge.acceptance.changes import put, weekly
from timetabler_bridge.acceptance.checker import invariants
from timetabler_bridge.acceptance.checker.facts import BookedRow, Delivered, HeldRow
from timetabler_bridge.acceptance.checker.model import Timetable
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.phase1 import plan
from timetabler_bridge.acceptance.reports import has_passed, seal
from timetabler_bridge.acceptance.runner import Step
from timetabler_bridge.acceptance.stack_target import StackTarget
from timetabler_bridge.evidence.seal import open_report

NAMES = [each.__name__ for each in invariants.INVARIANTS]
TERM = put("term", "spring", first_day="2027-03-22", weeks=2)
LECTURE = put("activity", "a", term="spring", locations=["hall"], pattern=weekly([1, 2], ["mon"], "09:00"))
DAMAGE = {
    "booking": """
        INSERT INTO booking_allocation (scope_id, resource, owner, start, "end")
        SELECT {scope}, 'location:hall', 'booking:x/' || n, '2027-01-01', '2027-01-02'
        FROM generate_series(1, 2) n;
        UPDATE booking_mirror SET version = 0 WHERE scope_id = {scope} AND aggregate_id = 'hall';
        UPDATE adapter_cursor SET applied_sequence = 2 WHERE scope_id = {scope};
        INSERT INTO core_heldrecord (scope_id, consumer, topic, partition, "offset",
            key, payload, size, sha256, state, reason, held_at)
        VALUES ({scope}, 'adapter', '{key}', 0, 0, '', '', 0, '', 'quarantined', 'malformed', now())
    """,
    "timetabler": """
        UPDATE outbox_changeset SET status = 'dead_letter' WHERE scope_id = {scope} AND sequence = 1;
        INSERT INTO core_auditentry
            (scope_id, side, at, actor, action, subject, reason, correlation_id, details)
        VALUES ({scope}, 'timetabler', now(), '', 'flags.set', '', '', '', '{{"reverse_delivery": true}}')
    """,
}


def step(id, action):
    return Step(id, "end_to_end", id, action)


@pytest.fixture(scope="module")
def damaged(split_stack, tmp_path_factory):
    """A real run, whose second step damages both databases behind the product's back."""
    seen = SimpleNamespace(folder=Folder.create(tmp_path_factory.mktemp("damaged")), went_on=False)

    def use(run):
        client = run.scope("a")
        client.write("w1", [TERM, put("location", "hall"), put("staff", "t1")])
        client.write("w2", [LECTURE])
        client.write("w3", [put("staff", "t1", "Tutor 1"), put("staff", "t2")])
        studio = client.add_resource("studio")
        for id, resource in (("b1", studio), ("b2", studio), ("b3", "location:hall")):
            client.book(id, resource, "2027-05-04T10:00", "2027-05-04T11:00")

    def damage(run):
        key = run.scope("a").scope
        seen.facts, seen.inspection = run.facts[key], msgspec.to_builtins(run.before[0])
        for side, statements in DAMAGE.items():
            with psycopg.connect(split_stack.state.database_url(side)) as connection:
                [(scope,)] = connection.execute("SELECT id FROM core_scope WHERE key = %s", [key])
                connection.execute(statements.format(scope=scope, key=key))
        run.check([key])

    steps = [
        step("E2E-01", use),
        step("E2E-02", damage),
        step("E2E-03", lambda run: vars(seen).update(went_on=True)),
    ]
    seen.report = plan.run_plan(StackTarget(split_stack), seen.folder, record_for(), steps)
    return seen


def test_damage_to_the_databases_stops_the_run_and_keeps_its_evidence(damaged):
    report, folder = damaged.report, damaged.folder
    assert [each.result for each in report.steps[1:4]] == ["passed", "failed", "not_run"]
    assert not damaged.went_on
    assert {each.name: each.result for each in report.invariants} == dict.fromkeys(NAMES, "failed")
    kept = {path.name for path in folder.path.rglob("*")}
    assert kept >= {"plan.json", "journal.jsonl", "steps.jsonl", "stored.json", "adapter.log", "failure.log"}
    assert not has_passed(open_report(seal(folder, report).read_bytes(), key=""))
    with pytest.raises(AcceptanceError, match="never overwritten"):
        Folder.create(folder.path)
    with pytest.raises(AcceptanceError, match="never replaced"):
        seal(folder, replace(report, invariants=[]))


class Recorded(StackTarget):
    """Answers at once with what the real sides once said, so that each fault costs no command."""

    def __init__(self, stack, inspection, facts=None):
        super().__init__(stack)
        self.inspection, self.facts = inspection, facts

    def manage(self, side, command, _, *scopes):
        assert command == "inspect_scopes"
        stores = {scope: msgspec.to_builtins(getattr(self.facts, side)) for scope in scopes}
        return self.inspection | {"scopes": stores}


def run_on(stack, path, damaged, *versions):
    """Run one step for each version of the facts, which checks that version."""
    target = Recorded(stack, damaged.inspection)

    def look(run):
        for facts in versions:
            target.facts, run.told = facts, facts.told
            run._deliveries = SimpleNamespace(refreshed=lambda facts=facts: {scope: facts.delivered})
            run._commands = SimpleNamespace(refreshed=lambda: {scope: []})
            run.clients[scope] = SimpleNamespace(step="", planned_backlog=set())
            try:
                run.check([scope])
            except AcceptanceError:
                if facts is versions[-1]:
                    raise

    scope = damaged.facts.told[0].scope
    return plan.run_plan(target, Folder.create(path), record_for(), [step("E2E-01", look)])


def told(facts, id):
    return next(each for each in facts.told if each.id == id)


def altered(record, **fields):
    return Delivered.read(json.dumps(record.envelope | fields).encode())


def put_in(collection, key, value):
    collection[key] = value


FAULTS = {
    "accepted_conflict": [
        lambda f: setattr(told(f, "b2"), "status", 200),
        lambda f: f.booking.booked.append(replace(f.booking.booked[0], owner="booking:other/1")),
        lambda f: f.told.append(replace(told(f, "w3"), id="w2")),
    ],
    "partial_apply": [
        lambda f: f.booking.mirrors.pop("staff:t2"),
        lambda f: setattr(f.booking.inbox[0], "member_count", 2),
        lambda f: put_in(f.delivered, 2, altered(f.delivered[2], correlation_id="tampered")),
        lambda f: f.delivered.append(Delivered.read(b"\xff")),
    ],
    "unexplained_drift": [
        lambda f: put_in(f.booking.mirrors["staff:t1"].state, "name", "Stale"),
        lambda f: put_in(f.timetabler.states, "staff:t9", {"name": "Uncaptured"}),
        lambda f: f.booking.resources.pop("location:hall"),
        lambda f: f.booking.allocation_digests.clear(),
        lambda f: put_in(f.booking.allocation_digests, "activity:orphan", "0" * 64),
    ],
    "mirror_only_violation": [
        lambda f: setattr(told(f, "b3"), "status", 202),
        lambda f: f.booking.booked.append(BookedRow("staff:t1", 0, 1, "booking:x/1")),
        lambda f: setattr(f.booking, "mode", "enforcing"),
    ],
    "sequence_gap": [
        lambda f: f.timetabler.change_sets.pop(1),
        lambda f: f.delivered.pop(),
        lambda f: f.delivered.reverse(),
        lambda f: f.booking.inbox.pop(0),
        lambda f: put_in(f.delivered[1].envelope["members"][0], "event_version", 2),
    ],
    "unresolved_quarantine": [lambda f: f.timetabler.held.append(HeldRow(1, "engine", "quarantined"))],
    "unresolved_dead_letter": [lambda f: setattr(f.timetabler.change_sets[2], "status", "dead_letter")],
    "final_backlog": [
        lambda f: setattr(f.timetabler, "published_sequence", 2),
        lambda f: f.booking.held.append(HeldRow(1, "adapter", "parked")),
        lambda f: f.told.append(replace(told(f, "w3"), kind="engine", id="unanswered", status=202)),
    ],
    "reverse_delivery": [
        lambda f: setattr(f.booking, "reverse_delivery", True),
        lambda f: setattr(f.booking, "sent_back", 1),
        lambda f: put_in(f.delivered[0].envelope, "origin", "booking"),
    ],
    "broken_promise": [
        lambda f: f.told.append(replace(told(f, "w3"), id="lost")),
        lambda f: setattr(told(f, "w3"), "status", 409),
        lambda f: put_in(told(f, "w2").changes[0]["state"]["pattern"], "start", "10:00"),
        lambda f: put_in(f.delivered[2].envelope, "request_id", "w2"),
        lambda f: f.booking.booked.clear(),
    ],
}


@pytest.mark.parametrize(("name", "number"), [(name, n) for name in NAMES for n in range(len(FAULTS[name]))])
def test_a_broken_invariant_fails_the_run(split_stack, tmp_path, damaged, name, number):
    facts = copy.deepcopy(damaged.facts)
    FAULTS[name][number](facts)
    report = run_on(split_stack, tmp_path, damaged, facts)
    assert {each.name: each.result for each in report.invariants}[name] == "failed"
    assert report.steps[1].result == "failed"


def test_the_same_facts_unbroken_pass(split_stack, tmp_path, damaged):
    report = run_on(split_stack, tmp_path, damaged, damaged.facts)
    assert {each.result for each in [*report.invariants, report.steps[1]]} == {"passed"}


def test_a_repair_does_not_turn_a_failure_into_a_pass(split_stack, tmp_path, damaged):
    broken = copy.deepcopy(damaged.facts)
    broken.booking.allocation_digests.clear()
    report = run_on(split_stack, tmp_path, damaged, broken, damaged.facts)
    assert [each.name for each in report.invariants if each.result == "failed"] == ["unexplained_drift"]
    assert report.steps[1].result == "failed"


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ({"environment": "production"}, "production"),
        ({"scopes_with_reverse_delivery": 1}, "Reverse delivery"),
    ],
)
def test_a_run_refuses_production_and_reverse_delivery(split_stack, tmp_path, damaged, found, message):
    with pytest.raises(AcceptanceError, match=message):
        plan.run_plan(Recorded(split_stack, damaged.inspection | found), Folder(tmp_path), record_for())
    assert not list(tmp_path.iterdir())


def test_the_checker_counts_weeks_and_clock_changes_for_itself():
    term = put("term", "t", first_day="2027-03-15", weeks=3, breaks=["2027-03-22"], closed=["2027-04-05"])
    lecture = put("activity", "a", term="t", pattern=weekly([1, 2, 3], ["mon"], "09:00"))
    state = Timetable("Europe/London").apply([term, lecture])["activity:a"]
    assert [each["start"] for each in state["occurrences"]] == [
        "2027-03-15T09:00:00Z",
        "2027-03-29T08:00:00Z",
    ]
