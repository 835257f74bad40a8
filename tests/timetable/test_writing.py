import pytest
from django.db import DatabaseError, connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.core.db.sql import run_sql
from apps.core.models import Alert, Flags, Mode
from apps.timetable.models import Activity
from tests.support import activity, change_sets, deleted, location, refusal, staff, stored_rows, term, write

TOO_LARGE = (413, "too_large", "changes")


def weekly(id="A", *rooms, weeks=(1,), days=("mon",), start="09:00", minutes=60):
    pattern = {"weeks": list(weeks), "days": list(days), "start": start, "minutes": minutes}
    return activity(id, *rooms, term="spring", pattern=pattern)


def emitted(scope):
    return {member.aggregate_id: member for member in change_sets(scope).last().envelope().members}


def starts(scope, id="A"):
    return [period["start"] for period in emitted(scope)[id].state["occurrences"]]


def test_a_request_is_judged_on_its_final_state_in_any_order(api, scope):
    reply = api.change(weekly("A", "R"), deleted("activity", "never"), location("R"), term(), request_id="r")

    assert reply.json() == {"request_id": "r", "outcome": "applied", "source_sequence": 1}
    assert set(emitted(scope)) == {"A", "R", "spring"}
    assert api.change(deleted("term", "spring"), deleted("activity", "A")).json()["source_sequence"] == 2


def test_one_bad_change_undoes_all_and_does_not_use_up_the_id(api):
    before = stored_rows()

    reply = api.change(location("R"), activity("A", "missing"), request_id="r")

    assert refusal(reply) == (400, "invalid", "changes[1].state.locations")
    assert stored_rows() == before
    assert api.change(location("R"), request_id="r").json()["source_sequence"] == 1


def test_a_state_replaces_the_whole(scope):
    write(scope, location("R", capacity=80, exclusive=False))
    write(scope, location("R"))

    assert emitted(scope)["R"].state == {
        "name": "Room R",
        "capacity": None,
        "exclusive": True,
        "archived": False,
    }


def test_the_same_state_spelt_otherwise_is_a_no_op(api, scope):
    summer = ("2027-06-01T09:00", "2027-06-01T10:00")
    api.change(
        term(), location("R"), location("S"), activity("A", "R", "S", at=summer), weekly("B", weeks=[1, 2])
    )

    reply = api.change(
        location("R", exclusive=True),
        activity("A", "S", "R", at=("2027-06-01T08:00:00Z", "2027-06-01T11:00+02:00")),
        weekly("B", weeks=[2, 1, 1]),
        deleted("staff", "never"),
        request_id="again",
    )

    assert reply.json() == {"request_id": "again", "outcome": "no_op", "source_sequence": None}
    assert change_sets(scope).count() == 1
    assert refusal(api.change(staff("s"), request_id="again"))[1] == "request_id_reused"


def test_a_repeat_gets_the_same_reply_and_undoes_no_later_change(api, scope):
    first = api.change(staff("s", name="One"), request_id="a/b c")
    api.change(staff("s", name="Two"))
    before = stored_rows()

    assert api.change(staff("s", name="One"), request_id="a/b c").content == first.content
    assert stored_rows() == before
    assert api.get("timetable/receipts/a%2Fb%20c").json().items() >= first.json().items()


def test_an_id_reused_for_other_content_is_refused_with_an_alert(api, scope):
    api.change(staff("s"), request_id="r")

    assert refusal(api.change(staff("t"), request_id="r")) == (409, "request_id_reused", None)
    assert change_sets(scope).count() == 1
    assert Alert.objects.get(name="receipt_hash_mismatch").details["request_id"] == "r"


def test_a_paused_scope_refuses_writes_and_still_answers_repeats(api):
    first = api.change(staff("s"), request_id="r")
    Flags.objects.update(mode=Mode.PAUSED)

    assert refusal(api.change(staff("t"))) == (503, "paused", None)
    assert api.change(staff("s"), request_id="r").content == first.content


def test_versions_go_on_through_a_deletion(scope):
    for step in (staff("s"), deleted("staff", "s"), staff("s")):
        write(scope, step)

    members = [change_set.envelope().members[0] for change_set in change_sets(scope)]
    assert [(m.event_type, m.event_version, m.state is None) for m in members] == [
        ("staff.snapshot", 1, False),
        ("staff.deleted", 2, True),
        ("staff.snapshot", 3, False),
    ]


def test_a_deletion_re_emits_only_the_activities_that_lose_that_resource(scope):
    write(scope, location("x"), staff("x"), activity("A", "x", staff=["x"]), activity("B", "x"))

    write(scope, deleted("staff", "x"))

    members = emitted(scope)
    assert set(members) == {"A", "x"}
    assert (members["A"].state["locations"], members["A"].state["staff"]) == (["x"], [])


def test_a_term_edit_re_emits_only_the_activities_that_move(scope):
    write(
        scope, term(), weekly("early", weeks=[1]), weekly("late", weeks=[3]), activity("dated", term="spring")
    )

    write(scope, term(breaks=["2027-01-18"]))

    assert set(emitted(scope)) == {"spring", "late"}
    assert starts(scope, "late") == ["2027-02-01T09:00:00Z"]


@pytest.mark.parametrize("edit", [term(weeks=2), deleted("term", "spring")])
def test_a_term_cannot_strand_its_activities(api, edit):
    api.change(term(), weekly(weeks=[3]))

    reply = api.change(edit)

    assert refusal(reply) == (400, "invalid", "changes")
    assert "activity:A" in reply.json()["detail"]


def test_an_archived_room_keeps_its_activities_and_takes_no_new_one(api):
    api.change(location("R"), activity("A", "R"))
    api.change(location("R", archived=True))

    assert api.change(activity("A", "R", name="Renamed")).status_code == 200
    assert refusal(api.change(activity("B", "R"))) == (400, "invalid", "changes[0].state.locations")


def test_clashes_among_activities_are_accepted_while_mirror_only(api):
    assert api.change(location("R"), activity("A", "R"), activity("B", "R")).json()["outcome"] == "applied"


def test_breaks_have_no_number_and_closed_days_no_teaching(scope):
    calendar = term(breaks=["2027-01-18", "2027-01-25"], closed=["2027-02-05"])

    write(scope, calendar, weekly(weeks=[1, 2], days=["fri", "mon"]))

    assert [start[:10] for start in starts(scope)] == ["2027-01-11", "2027-01-15", "2027-02-01"]


def test_a_week_runs_from_the_terms_first_day(scope):
    write(scope, term(first_day="2027-01-13"), weekly(days=["mon", "wed"]))

    assert [start[:10] for start in starts(scope)] == ["2027-01-13", "2027-01-18"]


@pytest.mark.parametrize(
    ("zone", "first_day", "clock", "expected"),
    [
        ("Europe/London", "2027-03-15", "09:00", ["03-21T09:00", "03-28T08:00", "04-04T08:00"]),
        ("Europe/London", "2027-03-15", "01:30", ["03-21T01:30", "03-28T01:30", "04-04T00:30"]),  # Skipped.
        ("Europe/London", "2027-10-18", "01:30", ["10-24T00:30", "10-31T00:30", "11-07T01:30"]),  # Twice.
        ("Australia/Lord_Howe", "2027-03-22", "12:00", ["03-28T01:00", "04-04T01:30", "04-11T01:30"]),
    ],
)
def test_a_pattern_follows_the_wall_clock(make_scope, zone, first_day, clock, expected):
    scope = make_scope(zone)

    write(scope, term(first_day=first_day), weekly(weeks=[1, 2, 3], days=["sun"], start=clock))

    assert starts(scope) == [f"2027-{start}:00Z" for start in expected]


def test_the_member_limit_counts_indirect_changes_too(api, settings):
    settings.BRIDGE_MAX_MEMBERS = 3
    assert api.change(location("R"), activity("A", "R"), activity("B", "R")).status_code == 200
    api.change(activity("C", "R"))
    before = stored_rows()

    assert refusal(api.change(*map(staff, "abcd"))) == TOO_LARGE
    assert refusal(api.change(deleted("location", "R"))) == TOO_LARGE
    assert stored_rows() == before


def test_the_default_member_limit_is_five_thousand(api):
    people = [staff(str(number)) for number in range(5001)]

    assert refusal(api.change(*people)) == TOO_LARGE
    assert api.change(*people[1:]).json()["source_sequence"] == 1


def test_an_envelope_one_byte_over_is_refused_and_takes_no_sequence(api, scope, settings, monkeypatch):
    moment = timezone.now()  # An instant's length in JSON depends on its microseconds.
    monkeypatch.setattr(timezone, "now", lambda: moment)
    api.change(staff("a", name="x" * 100))
    settings.BRIDGE_MAX_ENVELOPE_BYTES = change_sets(scope).get().size

    assert refusal(api.change(staff("b", name="x" * 101))) == TOO_LARGE
    assert api.change(staff("b", name="x" * 100)).json()["source_sequence"] == 2


def test_allocations_are_limited_however_short_the_pattern(api, settings):
    settings.BRIDGE_MAX_ALLOCATIONS = 6
    api.change(term(), location("R"), location("S"))

    assert refusal(api.change(weekly("A", "R", "S", weeks=[1, 2, 3]), weekly("B", "R"))) == TOO_LARGE
    assert api.change(weekly("A", "R", "S", weeks=[1, 2, 3])).status_code == 200


def test_the_query_count_does_not_grow_with_the_members(make_scope):
    def queries(count):
        scope, ids = make_scope(), [str(number) for number in range(count)]
        with CaptureQueriesContext(connection) as captured:
            write(scope, term(), *map(location, ids), *map(staff, ids), *(weekly(id, id) for id in ids))
            write(scope, term(first_day="2027-01-18"), *(deleted("location", id) for id in ids))
        assert change_sets(scope).last().member_count == 2 * count + 1
        return len(captured)

    assert queries(1) == queries(300)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE outbox_changeset SET payload = 'x'",
        "UPDATE outbox_changeset SET sequence = 9",
        "DELETE FROM outbox_changeset",
        "UPDATE outbox_memberentry SET version = 9",
        "DELETE FROM outbox_memberentry",
        "UPDATE core_auditentry SET actor = 'x'",
        "DELETE FROM core_auditentry",
        "UPDATE core_scope SET sandbox = false",
    ],
)
def test_the_database_refuses_to_rewrite_history(scope, statement):
    write(scope, staff("s"))

    with pytest.raises(DatabaseError) as refused, transaction.atomic():
        run_sql(statement)

    assert "refuse_rewrite" in str(refused.value)


def test_listing_pages_through_every_entity(api):
    api.change(*map(activity, "ABCDE"))

    page, ids = {"next": "/api/v1/timetable/activities?limit=2"}, []
    while page["next"]:
        page = api.client.get(page["next"]).json()
        ids += [row["id"] for row in page["results"]]

    assert ids == list("ABCDE") == sorted(Activity.objects.values_list("key", flat=True))
