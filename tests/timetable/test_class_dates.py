"""`skip` and `replaces`, through the API."""

import msgspec
import pytest

from apps.core.audit import Operator
from apps.core.models import Alert
from apps.timetable.calendar import scheduled
from apps.timetable.catalogue.merges import merge_entities
from apps.timetable.models import Activity
from apps.timetable.queries import read_heads
from apps.timetable.storage import load_states
from apps.timetable.write.changed_dates import carry_over, changed_dates_of
from apps.timetable.write.changes import apply_changes
from apps.timetable.write.reemission import reemit_activities
from tests.enforcing import enforce, pump
from tests.support import (
    ALL_TIME,
    activity,
    booking,
    change,
    change_sets,
    deleted,
    deliver,
    location,
    refusal,
    request_body,
    staff,
    term,
    write,
)
from timetabler_bridge.changes import ChangeRequest
from timetabler_bridge.states import Key

FIRST, SECOND, THIRD = "2027-01-11", "2027-01-18", "2027-01-25"
BY = Operator("operator", "a test")


def weekly(*skip, days=("mon",), **state):
    pattern = {"weeks": [1, 2, 3], "days": list(days), "start": "09:00", "minutes": 60}
    return activity("A", "R", term="spring", pattern=pattern, skip=list(skip), **state)


def dated(*skip, days=(FIRST, SECOND, THIRD), **state):
    times = [{"start": f"{day}T09:00", "end": f"{day}T10:00"} for day in days]
    return activity("A", "R", occurrences=times, skip=list(skip), **state)


def moved(id="A2", day=SECOND, of="A", room="S", **state):
    state = {"name": "Class A", "replaces": {"activity": of, "date": day}, **state}
    return activity(id, room, at=(f"{day}T09:00", f"{day}T10:00"), **state)


def held(api, scope):
    deliver(scope)
    rows = api.get("occupancy", **ALL_TIME).json()["results"]
    return sorted((row["start"][:10], row["resource"].partition(":")[2]) for row in rows)


def read(api, id="A"):
    return api.get("timetable/activities", id=id).json()["results"][0]["state"]


def last_written(scope):
    return {each.aggregate_id: each.state for each in change_sets(scope).last().envelope().members}


def undone():
    return list(Alert.objects.filter(name="class_dates_undone").values_list("subject", flat=True))


@pytest.fixture(params=["mirror_only", "enforcing"])
def campus(request, scope):
    write(scope, term(), location("R"), location("S"))
    if request.param == "enforcing":
        enforce(scope)


@pytest.fixture
def rooms(scope):
    write(scope, term(), location("R"), location("S"))


@pytest.mark.parametrize("lecture", [weekly, dated])
def test_a_date_is_changed_cancelled_and_brought_back(api, scope, campus, lecture):
    write(scope, lecture())
    usual = read(api)

    write(scope, moved(), lecture(SECOND))
    assert held(api, scope) == [(FIRST, "R"), (SECOND, "S"), (THIRD, "R")]
    assert len(last_written(scope)["A"]["occurrences"]) == 2
    write(scope, deleted("activity", "A2"))
    assert held(api, scope) == [(FIRST, "R"), (THIRD, "R")]
    write(scope, change("activity", "A", read(api) | {"skip": []}))

    assert read(api) == usual
    assert held(api, scope) == [(FIRST, "R"), (SECOND, "R"), (THIRD, "R")]
    assert undone() == []


def test_a_dated_activity_keeps_the_time_of_a_skipped_date_that_a_request_leaves_out(api, scope, rooms):
    write(scope, dated())
    write(scope, dated(SECOND, days=(FIRST, THIRD)))

    assert read(api)["skipped"] == [{"start": f"{SECOND}T09:00:00Z", "end": f"{SECOND}T10:00:00Z"}]
    assert write(scope, dated(SECOND, days=(FIRST, THIRD))).outcome == "no_op"


def test_a_skipped_date_is_local(api, scope, rooms):
    write(scope, activity("A", "R", at=("2027-06-01T00:30", "2027-06-01T01:30"), skip=["2027-06-01"]))

    assert held(api, scope) == []


def test_everything_posted_back_as_it_was_read_changes_nothing(api, scope):
    closures = [{"start": "2027-08-01T00:00", "end": "2027-08-02T00:00", "reason": "Painting"}]
    nightlong = {"weeks": [11], "days": ["sat", "sun"], "start": "12:00", "minutes": 1440}
    write(
        scope,
        term(breaks=["2027-04-05"], closed=["2027-03-26"]),
        location("R", building="Main", features=["hob"], aliases=["Kitchen"], closures=closures),
        location("S", capacity=3),
        location("Hall", parts=["S"], archived=True),
        staff("T", aliases=["Tutor"], closures=closures),
        weekly(SECOND, THIRD, staff=["T"]),
        moved(),
        dated(FIRST) | {"id": "B"},
        weekly() | {"id": "C"},
        activity("D", at=None),
        activity("E", term="spring", pattern=nightlong),
    )
    lists = {"term": "terms", "staff": "staff", "location": "locations", "activity": "activities"}
    everything = [
        {"type": kind, **row}
        for kind, url in lists.items()
        for row in api.get(f"timetable/{url}").json()["results"]
    ]

    assert len(everything) == 11
    for changes in (everything, *([each] for each in everything)):
        assert api.change(*changes).json().get("outcome") == "no_op", changes


def test_a_pattern_wins_over_the_occurrences_that_were_read_but_not_over_others(api, scope, rooms):
    write(scope, weekly())
    state = read(api)
    state["pattern"]["start"] = "11:00"

    write(scope, change("activity", "A", state))

    assert read(api)["occurrences"][0]["start"] == f"{FIRST}T11:00:00Z"
    reply = api.change(change("activity", "A", state | {"occurrences": state["occurrences"][:1]}))
    assert refusal(reply) == (400, "invalid", "changes[0].state.occurrences")


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ([moved("B", of="missing")], "replaces", "There is no"),
        ([moved("B", day=THIRD)], "replaces", "and skip it"),
        ([moved("B", day="2027-01-12")], "replaces", "must have the date"),
        ([moved("B")], "replaces", "already"),
        ([moved("B", day=THIRD), moved("C", day=THIRD), weekly(SECOND)], "replaces", "and skip it"),
        ([moved("B", of="A2")], "replaces", "itself a changed date"),
        ([moved("B", of="B")], "replaces", "itself a changed date"),
        ([moved("B", of="booking:talk/2027-01-18")], "replaces", "booking"),
        ([moved(skip=[SECOND])], "replaces", "no pattern or skip"),
        ([moved(), weekly()], "replaces", "and skip it"),
        ([moved(), deleted("activity", "A")], "replaces", "There is no"),
        ([weekly(SECOND, "2027-01-12")], "skip", "does not meet on 2027-01-12"),
        ([dated(SECOND, "0001-01-01")], "skip", "does not meet"),
    ],
)
def test_an_exception_that_has_no_place_is_refused(api, scope, rooms, changes, field, words):
    write(scope, weekly(SECOND), moved())

    reply = api.change(*changes)

    assert refusal(reply) == (400, "invalid", f"changes[0].state.{field}")
    assert words in reply.json()["detail"]


def test_one_changed_date_takes_the_place_of_another_in_one_request(api, scope, campus):
    write(scope, weekly(SECOND), moved())

    write(scope, moved("B"), deleted("activity", "A2"))

    assert last_written(scope).keys() == {"A2", "B"}


def test_a_class_and_its_changed_dates_are_deleted_together(api, scope, campus):
    write(scope, weekly(SECOND), moved())

    write(scope, deleted("activity", "A"))

    assert last_written(scope) == {"A": None, "A2": None}
    assert (held(api, scope), undone()) == ([], [])


@pytest.mark.parametrize(
    ("edit", "left"),
    [
        (weekly(), [(FIRST, "R"), (SECOND, "R"), (THIRD, "R")]),
        (weekly(SECOND, days=["tue"]), [(f"2027-01-{day}", "R") for day in (12, 19, 26)]),
        (term(closed=[SECOND]), [(FIRST, "R"), (THIRD, "R")]),
    ],
)
def test_a_changed_date_goes_with_its_date_and_an_alert_says_so(api, scope, campus, edit, left):
    write(scope, weekly(SECOND), moved())

    write(scope, edit)

    assert last_written(scope)["A2"] is None
    assert (held(api, scope), undone()) == (left, ["activity:A"])


def test_a_program_that_brings_back_a_date_which_a_person_cancelled_raises_an_alert(scope, rooms):
    request = msgspec.convert(request_body(weekly(SECOND)), ChangeRequest)
    apply_changes(scope=scope, request=request, origin="admin", actor="operator")

    write(scope, weekly())

    assert undone() == ["activity:A"]


@pytest.mark.parametrize("changed", [[], [moved()]], ids=["cancelled", "changed"])
def test_a_skipped_date_is_cancelled_when_its_day_is_closed_and_opened_again(api, scope, rooms, changed):
    write(scope, weekly(SECOND), *changed)
    write(scope, term(closed=[SECOND]))
    write(scope, term())

    assert held(api, scope) == [(FIRST, "R"), (THIRD, "R")]


def test_a_changed_date_follows_a_new_name_merges_and_a_deleted_room(api, scope, campus):
    write(scope, weekly(SECOND), moved(), term("other"), location("T"))

    write(scope, weekly(SECOND, name="Algebra"))
    merge_entities(scope=scope, kind="term", dropped="spring", kept="other", form_id="1", by=BY)
    merge_entities(scope=scope, kind="location", dropped="S", kept="T", form_id="2", by=BY)
    assert held(api, scope) == [(FIRST, "R"), (SECOND, "T"), (THIRD, "R")]
    write(scope, deleted("location", "T"))

    assert (read(api, "A2")["name"], read(api, "A2")["locations"], undone()) == ("Algebra", [], [])


def test_a_date_may_keep_its_closed_and_archived_room_but_takes_no_new_time_there(api, scope, rooms):
    write(scope, weekly())
    closures = [{"start": f"{SECOND}T00:00", "end": f"{SECOND}T23:00"}]
    write(scope, location("R", closures=closures, archived=True), staff("T"))

    write(scope, weekly(SECOND), moved(room="R", staff=["T"]))
    write(scope, weekly(), deleted("activity", "A2"))
    write(scope, weekly(SECOND))

    assert api.change(weekly()).json()["code"] == "resource_closed"


def test_a_freed_date_can_be_booked_and_is_then_not_brought_back(api, scope, rooms):
    enforce(scope)
    write(scope, weekly(SECOND), moved())
    deliver(scope)
    api.put("bookings/talk", booking("location:R", at=(f"{SECOND}T09:00", f"{SECOND}T10:00")))
    pump(scope)

    assert api.change(weekly()).json()["code"] == "resource_conflict"
    assert Activity.objects.filter(key="A2").exists()


def test_a_repair_emits_a_class_or_its_changed_date_as_it_is(scope, rooms):
    enforce(scope)
    write(scope, dated(SECOND), moved())
    written = last_written(scope)

    for key, head in read_heads(scope, [Key("activity", id) for id in written]).items():
        reemit_activities(scope=scope, versions={key.id: head.version}, restore=False, by=BY)
        assert last_written(scope) == {key.id: written[key.id]}


def test_exceptions_are_carried_over_to_the_dates_that_remain(scope, rooms):
    write(scope, weekly(FIRST, SECOND, THIRD), moved(), moved("A3", THIRD))
    before, spring = (load_states(scope, [key])[key] for key in (Key("activity", "A"), Key("term", "spring")))
    shorter = msgspec.structs.replace(before.pattern, weeks=[1, 2, 4])
    new = msgspec.structs.replace(before, pattern=shorter, skip=[], occurrences=[])

    state, kept, dropped, lost = carry_over(
        new, before, changed_dates_of(scope, ["A"])["A"], spring, scope.zone
    )

    assert (list(map(str, state.skip)), list(map(str, lost))) == ([FIRST, SECOND], [THIRD])
    assert state.occurrences == scheduled(new, spring, scope.zone).occurrences[2:]
    assert ([key.id for key in kept], [key.id for key in dropped]) == (["A2"], ["A3"])
