import re

import pytest
from django.core.management import CommandError

from apps.booking.models import Mirror
from apps.core.models import AuditEntry, Flags, Mode, Side
from apps.outbox.leases import take_lease
from apps.timetable.backfill import terms
from apps.timetable.models import Activity, Location, Term
from tests.support import (
    activity,
    change_sets,
    deleted,
    deliver,
    location,
    manage,
    recorded_sql,
    staff,
    term,
    write,
)

PATTERN = {"weeks": [11, 12], "days": ["mon"], "start": "09:00", "minutes": 60}
HOUR = {"start": "2027-03-22T09:00:00Z", "end": "2027-03-22T10:00:00Z"}


def lecture(number, **state):
    return activity(str(number), "R1", **{"term": "spring", "pattern": PATTERN, "staff": ["s1"], **state})


@pytest.fixture
def publish(scope):
    """Record the broker's acknowledgement of all that is waiting."""

    def run():
        lease = take_lease(scope.pk, Side.TIMETABLER)
        for change_set in change_sets(scope).filter(sequence__gt=lease.published_sequence):
            assert lease.acknowledge(change_set)
        lease.release()

    return run


@pytest.fixture
def run(scope, switch, write_uncaptured, publish):
    """The command, on a publishing scope whose activities 8 to 12 predate the outbox."""
    lectures = [*map(lecture, range(8, 12)), lecture(12, staff=[])]
    write(scope, term(), location("R1"), staff("s1"))
    write_uncaptured(*lectures)
    switch(publication=True, activation_approved=True)
    publish()
    return lambda *arguments: manage("backfill_term", "--scope", scope.key, *arguments)


def plan_and_apply(run, *selection):
    return run(*selection, "--apply", run(*selection)["digest"])


def test_a_plan_only_reads(run):
    with recorded_sql() as queries:
        plan = run("--term", "spring")

    assert {query.split()[0] for query in queries} == {"SELECT"}
    facts = [plan[name] for name in ("fence", "count", "scheduled", "occurrences", "first_id", "last_id")]
    assert facts == [1, 5, 5, 10, "8", "12"]
    assert run("--term", "spring") == plan


def test_a_plan_becomes_one_change_set_once_and_changes_no_row(scope, run, api, timetable_rows, outbox_rows):
    before, plan = timetable_rows(), run("--term", "spring")
    apply = ("--term", "spring", "--apply", plan["digest"], "--expect-count", 5, "--expect-fence", 1)

    result = run(*apply, "--operator", "operator", "--reason", "attach")

    assert result == {"outcome": "applied", "digest": plan["digest"], "count": 5, "source_sequence": 2}
    assert timetable_rows() == before
    change_set = change_sets(scope).get(sequence=2)
    members = {member.aggregate_id: member for member in change_set.envelope().members}
    assert {(m.event_type, m.event_version) for m in members.values()} == {("activity.snapshot", 1)}
    assert (members["12"].state["locations"], members["12"].state["staff"]) == (["R1"], [])
    assert change_set.size <= plan["max_bytes"]
    assert AuditEntry.objects.get(scope=scope, action="backfill.applied").reason == "attach"
    deliver(scope)
    rows = api.occupancy(resource="location:R1")
    assert len(rows) == 10
    assert {row["start"] for row in rows} == {"2027-03-22T09:00:00Z", "2027-03-29T08:00:00Z"}
    captured = outbox_rows()
    assert run(*apply) == result | {"outcome": "already_applied"}
    assert outbox_rows() == captured


@pytest.mark.parametrize(
    "drift", ["fence", "state", "identity", "term", "resource", "flags", "limit", "topic", "database"]
)
def test_any_drift_is_refused_and_leaves_the_outbox_alone(
    drift, scope, run, publish, switch, settings, monkeypatch, outbox_rows
):
    plan = run("--term", "spring")
    rows = {"scope": scope}
    {
        "fence": lambda: (write(scope, staff("unrelated")), publish()),
        "state": lambda: Activity.objects.filter(**rows, key="9").update(name="Class 0"),
        "identity": lambda: Activity.objects.filter(**rows, key="9").update(key="9b"),
        "term": lambda: Term.objects.filter(**rows).update(first_day="2027-01-18"),
        "resource": lambda: Location.objects.filter(**rows).update(capacity=3),
        "flags": lambda: switch(activation_approved=False),
        "limit": lambda: setattr(settings, "BRIDGE_MAX_ENVELOPE_BYTES", 1_000_000),
        "topic": lambda: setattr(settings, "BRIDGE_TOPICS", {"change-sets": "another"}),
        "database": lambda: monkeypatch.setattr(terms, "DATABASE_IDENTITY", "SELECT 'a restored copy'"),
    }[drift]()
    before = outbox_rows()

    with pytest.raises(CommandError, match="plan_drift"):
        run("--term", "spring", "--apply", plan["digest"])

    assert outbox_rows() == before
    assert AuditEntry.objects.get(scope=scope, action="backfill.refused").details == {"code": "plan_drift"}


@pytest.mark.parametrize("other", [("--expect-count", 45), ("--expect-fence", 0), ("--to-id", 11)])
def test_other_expectations_or_another_selection_are_refused(other, scope, run):
    with pytest.raises(CommandError, match="plan_drift"):
        run("--term", "spring", "--apply", run("--term", "spring")["digest"], *other)
    assert change_sets(scope).count() == 1


def test_a_failure_after_capture_rolls_everything_back(run, monkeypatch, outbox_rows):
    before = outbox_rows()
    monkeypatch.setattr(terms, "audit", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        plan_and_apply(run, "--term", "spring")
    assert outbox_rows() == before


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda scope: write(scope, staff("s2")), "change set 2 is pending"),
        (lambda scope: Flags.objects.filter(scope=scope).update(publication=False), "must be on"),
        (lambda scope: Flags.objects.filter(scope=scope).update(mode=Mode.PAUSED), "must be mirror-only"),
        (lambda scope: Location.objects.filter(scope=scope).update(name="New"), "Run bootstrap_resources"),
        (lambda scope: Activity.objects.filter(scope=scope).update(staff=["s9"]), "staff:s9, which does not"),
        (lambda scope: Activity.objects.filter(scope=scope).update(occurrences=[HOUR, HOUR]), "repeated"),
        (lambda scope: Activity.objects.filter(scope=scope).update(occurrences=[]), "its pattern and term"),
        (lambda scope: Term.objects.filter(scope=scope).update(weeks=2), "its pattern and term"),
    ],
)
def test_a_plan_that_proves_too_little_cannot_be_applied(fault, message, scope, run, outbox_rows):
    fault(scope)
    before = outbox_rows()
    plan = terms.plan_backfill(scope=scope, selection=terms.Selection("spring"), expected=terms.Expected())

    for arguments in ((), ("--apply", plan.digest)):
        with pytest.raises(CommandError, match=message):
            run("--term", "spring", *arguments)
    assert outbox_rows() == before


def test_a_row_that_the_adapter_would_quarantine_is_refused_by_name(scope, run):
    Activity.objects.filter(scope=scope, key="9").update(staff=["s1", "s1"])
    with pytest.raises(CommandError, match=r"activity:9: .*named twice"):
        run("--term", "spring")


@pytest.mark.parametrize(("limit", "value"), [("MEMBERS", 2), ("ENVELOPE_BYTES", 2300), ("ALLOCATIONS", 8)])
def test_following_the_refusals_mirrors_a_term_that_is_too_large(limit, value, scope, run, publish, settings):
    setattr(settings, f"BRIDGE_MAX_{limit}", value)
    counts = []
    for _ in range(2):
        with pytest.raises(CommandError, match="too_large") as refusal:
            run("--term", "spring")
        hint = re.search(r"--to-id=\w+", str(refusal.value))[0]
        counts.append(plan_and_apply(run, "--term", "spring", hint)["count"])
        publish()
    counts.append(plan_and_apply(run, "--term", "spring")["count"])

    assert counts == [2, 2, 1]
    assert run("--survey")["total"] == 0


def test_the_survey_leads_to_every_activity(scope, run, api, publish, write_uncaptured):
    write(scope, activity("gone", "R1"), activity("current", "R1"))
    write_uncaptured(activity("exam", "R1"), activity("unscheduled", at=None), deleted("activity", "gone"))
    assert run("--survey") == {"total": 8, "terms": {"spring": 5}, "no_term": 2, "deleted": 1}

    for selection in (["--term", "spring"], ["--no-term"], ["--deleted"]):
        publish()
        plan_and_apply(run, *selection)

    assert run("--survey") == {"total": 0, "terms": {}, "no_term": 0, "deleted": 0}
    deliver(scope)
    owners = {row["owner"].removeprefix("activity:") for row in api.occupancy()}
    assert owners == {"8", "9", "10", "11", "12", "exam", "current"}
    publish()
    assert plan_and_apply(run, "--term", "spring")["outcome"] == "no_op"


def test_a_changed_date_is_backfilled_with_its_class(scope, run, api, write_uncaptured):
    replaces = {"activity": "8", "date": "2027-03-22"}
    later = activity("moved", "R1", at=("2027-03-23T09:00", "2027-03-23T10:00"), replaces=replaces)
    write_uncaptured(lecture(8, skip=[replaces["date"]]), later)
    assert run("--survey") == {"total": 6, "terms": {"spring": 6}, "no_term": 0, "deleted": 0}

    assert plan_and_apply(run, "--term", "spring")["count"] == 6

    deliver(scope)
    assert "activity:moved" in {row["owner"] for row in api.occupancy()}


def test_terms_that_are_missing_stale_or_deleted_are_backfilled_too(scope, run, publish, write_uncaptured):
    write(scope, term("past"))
    write_uncaptured(term(name="Lent"), term("empty"), deleted("term", "past"))
    assert run("--survey") == {"total": 8, "terms": {"empty": 1, "spring": 6}, "no_term": 0, "deleted": 1}

    for selection, facts in [
        (["--term", "spring", "--to-id", 9], [["spring"], 3, "8"]),
        (["--term", "spring"], [[], 3, "10"]),
        (["--term", "empty"], [["empty"], 1, None]),
        (["--deleted"], [["past"], 1, None]),
    ]:
        publish()
        plan = run(*selection)
        assert [plan["terms"], plan["count"], plan["first_id"]] == facts
        outcomes = [run(*selection, "--apply", plan["digest"])["outcome"] for _ in range(2)]
        assert outcomes == ["applied", "already_applied"]

    assert run("--survey")["total"] == 0
    deliver(scope)
    mirrors = Mirror.objects.filter(scope=scope, aggregate_type="term")
    names = {mirror.aggregate_id: mirror.state and mirror.state["name"] for mirror in mirrors}
    assert names == {"spring": "Lent", "empty": "empty", "past": None}


def test_a_range_compares_numbers_by_value(run):
    plan = run("--term", "spring", "--from-id", 9, "--to-id", 11)
    assert (plan["count"], plan["first_id"], plan["last_id"]) == (3, "9", "11")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--term", "sprung"], "no term 'sprung'"),
        (["--term", "spring", "--apply", ""], "apply: "),
        (["--term", "spring", "--from-id", "10", "--to-id", "9"], "Comes after"),
        (["--survey", "--apply", "abc"], "Takes no"),
    ],
)
def test_bad_arguments_are_named(arguments, message, run):
    with pytest.raises(CommandError, match=message):
        run(*arguments)
