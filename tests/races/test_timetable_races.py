from apps.core.db.sql import run_sql
from apps.core.flags import read_flags, set_flags
from apps.core.models import Side
from apps.timetable.models import Activity, Location, Receipt
from apps.timetable.write import pipeline
from tests.support import OPERATOR, activity, change_sets, deleted, location, term, write


def last_state(scope, id):
    [member] = [m for m in change_sets(scope).last().envelope().members if m.aggregate_id == id]
    return member.state


def test_one_request_sent_twice_at_once_is_applied_once(race, scope):
    def send():
        return write(scope, activity("A"), request_id="r")

    first, second = race(send, send)

    assert race.waited
    assert (first.pk, first.outcome, first.source_sequence) == (second.pk, second.outcome, 1)
    assert change_sets(scope).count() == Receipt.objects.count() == 1


def test_one_id_with_two_contents_at_once_refuses_the_second(race, scope):
    _, second = race(
        lambda: write(scope, activity("A"), request_id="r"),
        lambda: write(scope, activity("B"), request_id="r"),
    )

    assert second.code == "request_id_reused"
    assert [row.key for row in Activity.objects.all()] == ["A"]


def test_two_edits_of_one_activity_take_successive_versions(race, scope):
    race(lambda: write(scope, activity("A", name="One")), lambda: write(scope, activity("A", name="Two")))

    members = [change_set.envelope().members[0] for change_set in change_sets(scope)]
    assert [(m.event_version, m.state["name"]) for m in members] == [(1, "One"), (2, "Two")]
    assert Activity.objects.get().name == "Two"


def test_a_later_sequence_cannot_commit_before_an_earlier_one(race, scope):
    first, second = race(lambda: write(scope, activity("A")), lambda: write(scope, activity("B")))

    assert race.waited
    assert (first.source_sequence, second.source_sequence) == (1, 2)


def test_a_deletion_takes_the_room_from_an_activity_in_flight(race, scope):
    write(scope, location("R"))

    race(lambda: write(scope, activity("A", "R")), lambda: write(scope, deleted("location", "R")))

    assert Activity.objects.get().locations == last_state(scope, "A")["locations"] == []


def test_an_activity_cannot_take_a_room_that_is_being_deleted(race, scope):
    write(scope, location("R"))

    _, second = race(lambda: write(scope, deleted("location", "R")), lambda: write(scope, activity("A", "R")))

    assert second.field == "changes[0].state.locations"
    assert not Activity.objects.exists()


def test_control_without_the_flags_lock_an_activity_keeps_a_deleted_room(race, scope, monkeypatch):
    write(scope, location("R"))
    monkeypatch.setattr(pipeline, "lock_flags", lambda scope, side, **_: read_flags(scope, side))

    race(lambda: write(scope, activity("A", "R")), lambda: write(scope, deleted("location", "R")))

    assert Activity.objects.get().locations == ["R"]
    assert not Location.objects.exists()


def test_a_term_edit_moves_an_activity_in_flight(race, scope):
    write(scope, term())
    pattern = {"weeks": [1], "days": ["mon"], "start": "09:00", "minutes": 60}

    race(
        lambda: write(scope, activity("A", term="spring", pattern=pattern)),
        lambda: write(scope, term(first_day="2027-01-18")),
    )

    assert last_state(scope, "A")["occurrences"][0]["start"] == "2027-01-18T09:00:00Z"


def test_opposite_orders_of_the_same_activities_do_not_deadlock(race, scope):
    outcomes = race(
        lambda: write(scope, activity("A"), activity("B")),
        lambda: write(scope, activity("B", name="b"), activity("A", name="a")),
        pause_after="INSERT INTO outbox_aggregate",
    )

    assert race.waited
    assert [receipt.source_sequence for receipt in outcomes] == [1, 2]


def test_a_flag_change_waits_for_the_write_in_flight(race, scope):
    receipt, flags = race(
        lambda: write(scope, activity("A")),
        lambda: set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, capture=False, publication=False),
    )

    assert race.waited
    assert (receipt.source_sequence, flags.capture) == (1, False)


def test_scopes_do_not_wait_for_each_other(race, make_scope):
    one, other = make_scope(), make_scope()

    race(lambda: write(one, location("R")), lambda: write(other, location("R")))

    assert not race.waited
    assert run_sql("SELECT last_sequence FROM outbox_stream") == [(1,), (1,)]
