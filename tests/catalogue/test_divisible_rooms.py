"""An allocation claims its room and every part beneath it."""

import json
from itertools import product

import pytest

from apps.booking.models import Resource
from apps.core.db.sql import run_sql
from apps.ledger.models import Claim
from apps.timetable.catalogue import queries
from tests.catalogue.campus import book, conflicts, occupied, outcome, room
from tests.cutover.support import is_fully_claimed, refused, run
from tests.enforcing import pump, send
from tests.reconciliation.tools import found, repair, report
from tests.shared_bookings.tools import FIRST, assert_sound, claims, go_mirror_only, hour, meanwhile, outcomes
from tests.support import activity, change_sets, deleted, deliver, location, refusal, rolled_back, write
from timetabler_bridge.states import MAX_PARTS

FLOOR = {"hall": "ew", "east": "e", "west": "w", "1": "1", "2": "2", "3": "3", "1+2": "12", "2+3": "23"}


def test_two_rooms_conflict_exactly_when_they_share_some_floor(enforcing, api, scope):
    for first, second in product(FLOOR, repeat=2):
        shared = bool(set(FLOOR[first]) & set(FLOOR[second]))
        with rolled_back():
            write(scope, activity("A", first))
            answers = outcome(api.change(activity("B", second))), outcome(book(api, "b", second, at=9))
            # Where the class was let in, the booking meets that class.
            assert answers == ("resource_conflict" if shared else "applied", "resource_conflict"), (
                first,
                second,
            )
        with rolled_back():
            assert outcome(book(api, "a", first)) == "pending"
            expected = "resource_conflict" if shared else "pending"
            assert outcome(book(api, "b", second)) == expected, (first, second)


def test_a_hall_and_its_half_cannot_be_had_at_once(enforcing, api, scope):
    book(api, "b", "hall")
    pump(scope)
    write(scope, activity("A", "east", at=hour(11)), activity("B", "west", at=hour(11)))
    deliver(scope)

    assert conflicts(api.change(activity("C", "east"))) == [("location:hall", FIRST)]
    assert conflicts(api.change(activity("C", "hall"))) == [("location:hall", FIRST)]
    halves = [("location:east", "activity:A"), ("location:west", "activity:B")]
    assert conflicts(book(api, "c", "hall", at=11)) == halves
    assert occupied(api) == [halves[0], ("location:hall", "booking:b"), halves[1]]
    assert_sound(scope)


def test_one_owner_or_one_share_key_may_have_a_hall_and_its_half(enforcing, scope):
    write(scope, activity("A", "hall", "east"))
    write(scope, *(activity(id, id, at=hour(11), share_key="exam") for id in ("hall", "west")))
    assert_sound(scope)


def test_a_part_that_is_not_exclusive_is_shared(enforcing, api, scope):
    write(scope, location("foyer", exclusive=False), location("hall", parts=["east", "west", "foyer"]))
    write(scope, activity("A", "hall"), activity("B", "foyer"))

    assert outcome(api.change(deleted("activity", "B"))) == "applied"
    assert outcome(api.change(location("foyer"))) == "not_allowed_now"  # The hall's claim on it would change.
    assert_sound(scope)


def test_new_parts_are_claimed_for_all_that_is_in_the_rooms_above(enforcing, api, scope):
    write(scope, activity("A", "hall"), activity("B", "west", at=hour(13)))
    book(api, "b", "east", at=11)
    pump(scope)

    write(scope, location("east", parts=["lab"]))
    members = json.loads(bytes(change_sets(scope).last().payload))["members"]
    deliver(scope)

    assert sorted(each["aggregate_id"] for each in members) == ["A", FIRST, "east"]
    assert [outcome(book(api, f"c{at}", "lab", at=at)) for at in (9, 11)] == ["resource_conflict"] * 2
    assert api.get("bookings/b").json()["version"] == 1
    assert_sound(scope)
    assert found(report(scope)) == {}

    write(scope, location("east"))
    deliver(scope)
    assert outcome(book(api, "c", "lab")) == "pending"


def test_parts_that_would_show_a_double_booking_are_refused_with_it(enforcing, api, scope):
    write(scope, activity("A", "hall"))
    book(api, "b", "lab")

    assert conflicts(api.change(location("east", parts=["lab"]))) == [("location:lab", FIRST)]
    assert room(scope, "east").parts == []
    pump(scope)
    assert_sound(scope)


def test_a_booking_that_was_reserved_by_the_old_floor_plan_is_rejected(enforcing, api, scope):
    write(scope, location("east", parts=["lab"]), activity("A", "lab"))
    assert outcome(book(api, "b", "hall")) == "pending"  # The mirror has not heard.
    pump(scope)

    assert outcomes(scope)[-1] == "claims_differ"
    assert occupied(api) == [("location:lab", "activity:A")]
    assert_sound(scope)


def test_a_booking_that_commits_during_a_change_of_parts_gets_the_new_claims_too(enforcing, api, scope):
    write(scope, activity("A", "hall", at=hour(11)))
    book(api, "b", "hall")
    with meanwhile(lambda: send(scope)):
        write(scope, location("east", parts=["lab"]))
    deliver(scope)

    assert (FIRST, "lab", 9, "confirmed") in claims(scope)
    assert_sound(scope)


def test_a_class_that_was_reserved_by_the_old_floor_plan_reserves_again(enforcing, api, scope):
    with meanwhile(lambda: write(scope, location("east", parts=["lab"]), activity("B", "lab"))):
        reply = api.change(activity("A", "hall"))

    assert conflicts(reply) == [("location:lab", "activity:B")]
    assert_sound(scope)


def test_the_parts_of_a_deleted_room_stay_parts_of_the_room_above(enforcing, api, scope):
    write(scope, location("east", parts=["lab"]), activity("A", "hall"))
    write(scope, deleted("location", "east"))

    assert room(scope, "hall").parts == ["lab", "west"]
    assert outcome(api.change(activity("B", "lab"))) == "resource_conflict"
    assert_sound(scope)


@pytest.mark.parametrize(
    "changes",
    [
        [location("lab", parts=["lab"])],
        [location("east", parts=["hall"])],
        [location("1", parts=["2+3"]), location("3", parts=["1+2"])],
        [location("lab", parts=["nowhere"])],
        [location("lab", parts=["east"]), deleted("location", "east")],
        [
            location("east", parts=[f"p{n}" for n in range(MAX_PARTS)]),
            *(location(f"p{n}") for n in range(MAX_PARTS)),
        ],
    ],
    ids=["itself", "its whole", "a long cycle", "unknown", "deleted", "too many beneath the hall"],
)
def test_parts_that_make_no_floor_plan_are_refused(mirror_only, api, changes):
    assert refusal(api.change(*changes)) == (400, "invalid", "changes[0].state.parts")


def test_empty_and_reordered_fields_are_no_change(mirror_only, api):
    empty = {"building": "", "features": [], "aliases": [], "parts": [], "closures": []}
    assert outcome(api.change(location("lab", **empty), location("east", building=None))) == "no_op"
    assert outcome(api.change(location("hall", parts=["west", "east", "west"]))) == "no_op"


def test_a_hold_made_through_the_api_claims_the_parts(enforcing, api, scope):
    def hold(id, **wish):
        periods = [{"start": "2027-02-01T09:00:00Z", "end": "2027-02-01T10:00:00Z"}]
        return api.put(f"reservations/{id}", {"wishes": {f"activity:{id}": {"periods": periods, **wish}}})

    assert hold("A", resources=["location:hall"]).status_code == 200
    assert conflicts(hold("B", resources=["location:west"])) == [("location:hall", "activity:A")]
    assert refusal(hold("C", resources=["location:1"], parts=["location:2"]))[2] == "wishes[activity:C].parts"


def test_a_cutover_is_blocked_by_a_hall_over_its_half_and_then_seeds_the_parts(can_cut_over, api, scope):
    write(scope, activity("A", "hall"), activity("B", "hall"), activity("C", "1+2"), activity("D", "2+3"))
    write(scope, activity("E", "east", at=hour(11)), activity("F", "west", at=hour(11)))

    _, blocked = refused(scope, "cutover run")
    assert [(each["owners"], each["resource"], each["count"]) for each in blocked["conflicts"]] == [
        (["activity:C", "activity:D"], "location:2", 1),
        (["activity:A", "activity:B"], "location:hall", 1),
    ]

    write(scope, deleted("activity", "B"), activity("D", "3"))
    assert run(scope, "cutover run")["mode"] == "enforcing"
    assert is_fully_claimed(scope)
    assert_sound(scope)
    assert outcome(book(api, "b", "west")) == "resource_conflict"


def test_repair_brings_back_a_lost_claim_on_a_part_and_a_lost_floor_plan(enforcing, api, scope):
    book(api, "b", "hall")
    pump(scope)
    assert found(report(scope)) == {}
    Claim.objects.filter(resource__key="location:west").delete()
    Resource.objects.filter(key="location:hall").update(parts=[])

    assert {cause for _, cause in found(repair(scope).first).values()} == {"no_claim", "projection"}
    deliver(scope)
    assert found(report(scope)) == {}
    assert_sound(scope)


def test_while_mirror_only_nothing_comes_to_overlap_a_booking_through_parts(enforcing, api, scope):
    book(api, "b", "east")
    pump(scope)
    go_mirror_only(scope)
    write(scope, activity("A", "west"), activity("B", "lab"))

    for change in (activity("C", "hall"), location("lab", parts=["east"]), location("east", parts=["lab"])):
        assert outcome(api.change(change)) == "resource_conflict"
    assert outcome(api.change(location("west", parts=["lab"]))) == "applied"  # Only classes clash.


def test_resource_bookings_own_rooms_divide_too(api):
    for id in ("left", "right", "den"):
        api.put(f"resources/{id}", {"name": id})
    api.put("resources/barn", {"name": "Barn", "parts": ["left", "local:right"]})
    assert [outcome(book(api, id, f"local:{id}")) for id in ("barn", "den")] == ["confirmed"] * 2
    assert conflicts(book(api, "c", "local:left")) == [("local:barn", "booking:barn/2027-02-01")]

    wider = {"name": "Left", "parts": ["den"]}
    assert outcome(api.put("resources/left", wider)) == "resource_conflict"
    api.delete("bookings/den", version=2)
    assert api.put("resources/left", wider).json()["parts"] == ["den"]
    assert outcome(book(api, "c", "local:den")) == "resource_conflict"
    assert refusal(api.put("resources/den", {"name": "Den", "parts": ["barn"]})) == (400, "invalid", "parts")
    assert refusal(api.put("resources/den", {"name": "Den", "parts": ["hall"]})) == (400, "invalid", "parts")

    api.put("resources/barn", {"name": "Barn"})
    assert outcome(book(api, "c", "local:den")) == "confirmed"


def test_the_floor_plan_is_read_from_its_own_index(mirror_only, scope):
    write(scope, *(location(f"plain-{number}") for number in range(800)))
    run_sql("ANALYZE timetable_location")
    assert "location_floor_plan" in str(run_sql(f"EXPLAIN {queries.FLOOR_PLAN}", [scope.pk]))


def test_a_part_that_is_all_that_two_rooms_share_cannot_be_deleted(mirror_only, api):
    assert (
        "is all that location:1+2 and location:2+3 share"
        in api.change(deleted("location", "2")).json()["detail"]
    )
    assert outcome(api.change(deleted("location", "2"), deleted("location", "2+3"))) == "applied"


def test_a_change_of_parts_is_no_edit_of_the_bookings_in_the_hall(enforcing, api, scope):
    book(api, "b", "hall")
    pump(scope)
    write(scope, location("east", parts=["1"]))
    book(api, "b", "lab", version=2)  # The mirror has not heard.
    pump(scope)
    assert occupied(api) == [("location:lab", "booking:b")]


def test_parts_count_towards_the_limit_on_claims(api, settings):
    api.put("resources/left", {"name": "Left"})
    api.put("resources/barn", {"name": "Barn", "parts": ["left"]})
    settings.BRIDGE_MAX_ALLOCATIONS = 1
    assert [outcome(book(api, id, f"local:{id}")) for id in ("barn", "left")] == ["too_large", "confirmed"]
