import pytest
from django.db import OperationalError, transaction

from apps.adapter.inbox import receive_records
from apps.adapter.queries import applied_sequence
from apps.booking.models import Mirror, Resource
from apps.core.flags import set_flags
from apps.core.models import AuditEntry, Side
from apps.core.ports import PortUnavailable
from apps.reconciliation import runs
from apps.reconciliation.reconciler import seed_mirror
from tests.reconciliation.tools import (
    HOUR,
    found,
    holdings,
    invent_mirror,
    mirror,
    on_each_page,
    open_alerts,
    repair,
    report,
)
from tests.support import OPERATOR, activity, change_sets, deliver, manage, record, write


class Crash(BaseException):
    pass


def seed(scope, *options):
    return manage(
        "seed_mirror", *options, "--scope", scope.key, "--operator", "operator", "--reason", "New adapter"
    )


def send(scope, *sequences):
    receive_records([record(scope.key, c.payload) for c in change_sets(scope).filter(sequence__in=sequences)])


@pytest.fixture
def streamed(taught):
    """What the stream would make of the term, found in a transaction that is then undone."""
    savepoint = transaction.savepoint()
    deliver(taught)
    expected = holdings(taught)
    transaction.savepoint_rollback(savepoint)
    assert not Mirror.objects.exists()
    return expected


def test_a_new_adapter_is_seeded_to_what_the_stream_would_give_and_then_follows_it(taught, streamed):
    counts = {"watermark": 7, "missing": 54, "stale": 0, "orphaned": 0}
    assert seed(taught) == counts | {"remaining": 0, "applied_sequence": 7, "held_records": 0}
    entry = AuditEntry.objects.get(action="mirror.seed")
    assert (entry.actor, entry.reason, entry.details) == ("operator", "New adapter", counts | {"previous": 0})

    send(taught, *range(1, 8))
    assert seed(taught)["missing"] == 0
    assert holdings(taught) == streamed

    write(taught, activity("A1", "R7"))
    deliver(taught)
    assert mirror(taught, "A1").get().sequence == 8


def test_a_seed_closes_a_gap_and_drains_what_waited_behind_it(taught, monkeypatch):
    def one_more_arrives(page):
        if (page.watermark, page.next_after) == (7, None):
            write(taught, activity("A1", "R7"))
            send(taught, 8)

    send(taught, 1, 2, 6, 7)
    assert (applied_sequence(taught), list(open_alerts(taught))) == (2, ["record_quarantined"])
    on_each_page(monkeypatch, one_more_arrives)

    result = seed(taught)

    assert [result[name] for name in ("watermark", "applied_sequence", "held_records", "remaining")] == [
        7,
        8,
        0,
        0,
    ]
    assert open_alerts(taught) == {}


def test_a_seed_whose_snapshot_fails_changes_nothing(taught, monkeypatch):
    def fail(page):
        if page.next_after == 4:
            raise OperationalError

    invent_mirror(taught, "ghost")
    before = holdings(taught)
    on_each_page(monkeypatch, fail)
    with pytest.raises(PortUnavailable):
        seed_mirror(scope=taught, by=OPERATOR)
    assert (holdings(taught), applied_sequence(taught)) == (before, 0)


def seed_half_way(scope, monkeypatch):
    rewrite, batches = runs.repair_mirrors, []

    def die_in_the_second_batch(scope, facts):
        if batches:
            raise Crash
        batches.append(rewrite(scope, facts))

    with monkeypatch.context() as patch:
        patch.setattr("apps.reconciliation.comparison.BATCH_AGGREGATES", 20)
        patch.setattr(runs, "repair_mirrors", die_in_the_second_batch)
        with pytest.raises(Crash):
            seed(scope)


@pytest.mark.parametrize("applied", [0, 2])
def test_a_half_seeded_mirror_can_be_cleaned_up_and_then_follows_the_stream(
    taught, streamed, monkeypatch, applied
):
    send(taught, *range(1, applied + 1))
    before = holdings(taught)
    seed_half_way(taught, monkeypatch)
    assert found(repair(taught).last) == {"seed": ("stuck", "unfinished_seed")}

    assert seed(taught, "--undo")["remaining"] == 0

    assert (holdings(taught), applied_sequence(taught), open_alerts(taught)) == (before, applied, {})
    deliver(taught)
    seed(taught, "--undo")
    assert holdings(taught) == streamed


@pytest.mark.parametrize("resume", [seed, deliver], ids=["by another seed", "by the stream"])
def test_a_rollout_stopped_half_seeded_stays_mirror_only_and_can_resume(
    taught, streamed, api, monkeypatch, resume
):
    history = list(change_sets(taught).values_list("transaction_hash"))
    seed_half_way(taught, monkeypatch)
    set_flags(scope=taught, side=Side.BOOKING, by=OPERATOR, application=False)

    assert (Mirror.objects.count(), applied_sequence(taught)) == (20, 0)
    assert {resource.source for resource in Resource.objects.all()} == {"timetabler"}
    talk = {"version": 1, "title": "Talk", "resources": ["location:R1"], **HOUR}
    assert api.put("bookings/talk", talk).json()["code"] == "mirror_only"
    assert list(change_sets(taught).values_list("transaction_hash")) == history
    run = report(taught)
    assert (run.watermark, run.source_sequence, found(run)) == (0, 7, {"seed": ("stuck", "unfinished_seed")})

    set_flags(scope=taught, side=Side.BOOKING, by=OPERATOR, application=True)
    resume(taught)
    assert (holdings(taught), applied_sequence(taught)) == (streamed, 7)
    assert found(report(taught)) == {}
