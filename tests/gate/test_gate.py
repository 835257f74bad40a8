import pytest
from django.core.management import CommandError
from django.db import DatabaseError, IntegrityError, transaction

from apps.core.errors import Invalid, NotAllowedNow
from apps.core.models import AuditEntry
from apps.cutover.evidence import NotAnApprover, approve_evidence, import_evidence
from apps.cutover.gates import GateClosed, gate_status, require_gate
from apps.cutover.models import Approval, Evidence
from tests.admin.people import make_user
from tests.factories import ApprovalFactory
from tests.gate.reports import passing_report, sealed
from tests.support import OPERATOR, manage
from timetabler_bridge import evidence as e

SIDES = ("timetabler", "booking")
GOOD = passing_report()


@pytest.fixture
def scope(make_scope):
    return make_scope(sandbox=False)


@pytest.fixture
def owners(scope):
    return {side: make_user(f"cutover.approve_for_{side}_evidence", scopes=[scope]) for side in SIDES}


def store(scope, *args, **changes):
    return import_evidence(scope=scope, document=sealed(*args, **changes), by=OPERATOR)


def approve(evidence, **people):
    for side, person in people.items():
        approve_evidence(evidence=evidence, side=side, approver=person, reason="Read it all")


def test_the_gate_opens_only_with_a_passing_report_and_both_approvals(scope, make_scope, owners):
    with pytest.raises(GateClosed, match="report is missing"):
        require_gate(scope, 1)
    evidence = store(scope)
    approve(evidence, timetabler=owners["timetabler"])
    with pytest.raises(GateClosed, match=r"booking is missing \(approvals\)"):
        require_gate(scope, 1)

    approve(evidence, **owners)

    require_gate(scope, 1)
    assert gate_status(make_scope(sandbox=False), 1).state == gate_status(scope, 2).state == "closed"
    audited = AuditEntry.objects.filter(action="evidence.approve").order_by("pk")
    assert [(each.actor, each.details["owner_of"], each.details["digest"]) for each in audited] == [
        (owners[side].username, side, evidence.digest) for side in SIDES
    ]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"suites": [GOOD.suites[0], e.SuiteResult("booking", "failed", 9, 1)]}, "booking is failing"),
        ({"reconciliation": e.Reconciliation(False, 40, {"stale": 1})}, "reconciliation is failing"),
        ({"steps": [*GOOD.steps, e.StepResult("E2E-11", "end_to_end", "failed")]}, "E2E-11 is failing"),
        ({"steps": []}, "E2E-01 is missing.*and 13 more"),
    ],
)
def test_timetablers_tests_alone_cannot_be_approved(scope, owners, changes, named):
    evidence = store(scope, **changes)
    with pytest.raises(GateClosed, match=named):
        approve(evidence, **owners)
    assert gate_status(scope, 1).state == "closed"
    assert not Approval.objects.exists()


@pytest.mark.parametrize("superuser", [False, True])
def test_one_person_cannot_give_both_approvals(scope, superuser):
    both = [f"cutover.approve_for_{side}_evidence" for side in SIDES]
    person = make_user(is_superuser=True) if superuser else make_user(*both, scopes=[scope])
    evidence = store(scope)
    with pytest.raises(NotAnApprover, match="two different people"):
        approve(evidence, timetabler=person, booking=person)
    assert gate_status(scope, 1).state == "closed"
    with pytest.raises(IntegrityError):
        ApprovalFactory(evidence=evidence, side="booking", approver=person)


def test_an_approver_owns_that_side_in_that_scope(scope, owners):
    evidence, permission = store(scope), "cutover.approve_for_booking_evidence"
    has_left = make_user(permission, scopes=[scope], is_active=False)
    for person in (owners["timetabler"], make_user(permission), has_left):
        with pytest.raises(NotAnApprover):
            approve(evidence, booking=person)
    approve(evidence, booking=owners["booking"])
    with pytest.raises(NotAllowedNow, match="already"):
        approve(evidence, booking=make_user(is_superuser=True))


def test_new_evidence_needs_new_approval(scope, owners):
    first = store(scope, day=1)
    approve(first, **owners)
    assert store(scope, day=1) == first
    store(scope, "quick", day=2, profile="quick")
    store(scope, "older", day=0, steps=[])
    assert gate_status(scope, 1).state == "open"

    second = store(scope, "run-2", day=3)

    assert gate_status(scope, 1).state == "closed"
    with pytest.raises(NotAllowedNow, match="newest"):
        approve(first, **owners)
    approve(second, **owners)
    assert gate_status(scope, 1).state == "open"


def test_a_failed_run_is_not_outranked_by_an_older_or_postdated_one(scope):
    failed = store(scope, "failed", day=1, steps=[])
    store(scope, "older")
    with pytest.raises(Invalid, match="future"):
        store(scope, "postdated", day=100_000)
    assert gate_status(scope, 1).evidence == failed


def test_a_runs_report_may_gain_its_test_results_and_cannot_lose_them(scope, make_scope):
    bare, tested = store(scope, suites=[]), store(scope)
    assert store(scope, suites=[]) == bare
    assert gate_status(scope, 1).evidence == tested
    store(other := make_scope())
    with pytest.raises(Invalid, match="only gain test results"):
        store(other, suites=[])


@pytest.mark.parametrize(
    "failure", [{"suites": [e.SuiteResult("booking", "failed", 9, 1)]}, {"suites": [], "steps": []}]
)
def test_a_failed_run_cannot_be_reported_again_as_a_pass(scope, failure):
    failed = store(scope, **failure)
    with pytest.raises(Invalid, match="only gain test results"):
        store(scope)
    assert gate_status(scope, 1).evidence == failed


def test_a_sandbox_skips_the_gate(make_scope):
    sandbox = make_scope(sandbox=True)
    require_gate(sandbox, 1)
    assert gate_status(sandbox, 1).state == "skipped"


def test_the_seal_is_checked_on_import_and_at_every_reading(scope, owners, settings):
    approve(store(scope), **owners)
    settings.BRIDGE_EVIDENCE_KEY = "the site's key"
    with pytest.raises(GateClosed, match="seal is failing"):
        require_gate(scope, 1)
    with pytest.raises(Invalid, match="BRIDGE_EVIDENCE_KEY"):
        store(scope, "run-2")


def test_reports_and_approvals_cannot_be_rewritten(scope, owners):
    approve(store(scope), **owners)
    for rewrite in (lambda: Evidence.objects.update(profile="quick"), Approval.objects.all().delete):
        with pytest.raises(DatabaseError), transaction.atomic():
            rewrite()


def test_the_command_imports_approves_and_exports(scope, owners, tmp_path):
    def evidence(*arguments):
        return manage("evidence", *arguments, "--scope", scope.key)

    source, copy = tmp_path / "in.json", tmp_path / "out.json"
    source.write_bytes(sealed())
    assert evidence("status")["missing"] == ["Run: report"]
    digest = evidence("import", source)["digest"]
    for side, owner in owners.items():
        evidence("approve", "--digest", digest, "--owner-of", side, "--operator", owner, "--reason", "Read")
    assert evidence("status")["gate"] == "open"
    evidence("export", copy)
    assert copy.read_bytes() == source.read_bytes()

    source.write_bytes(sealed().replace(b"2 cores", b"9 cores"))
    for arguments, cause in [
        (["import", source], "altered"),
        (["import", tmp_path / "absent"], "No such file"),
        (["import"], "file: Is needed"),
        (["export", copy], "File exists"),
        (["approve", "--digest", digest], "owner-of: Is needed"),
    ]:
        with pytest.raises(CommandError, match=cause):
            evidence(*arguments)
