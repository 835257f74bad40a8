"""Two ids for one real room: noticing them, and making them one."""

import pytest

from apps.booking.catalogue.merges import merge_resources
from apps.booking.catalogue.own_resources import save_resource
from apps.booking.models import Booking, Resource
from apps.core.edits import EditedSince, fingerprint
from apps.core.errors import Invalid, ResourceConflict
from apps.core.models import Alert
from apps.cutover.models import Step, StepRecord
from apps.timetable.catalogue.merges import merge_entities
from apps.timetable.catalogue.queries import resolver
from apps.timetable.models import Activity, Location, Term
from tests.catalogue.campus import MORNING, book, occupied, outcome, room
from tests.cutover.support import run
from tests.enforcing import pump
from tests.reconciliation.tools import found, report
from tests.shared_bookings.tools import WEEKLY, assert_sound, hour, meanwhile
from tests.support import OPERATOR, activity, booking, change_sets, deliver, location, staff, term, write
from timetabler_bridge.states import LocationState

MONDAYS = {"weeks": [1, 2], "days": ["mon"], "start": "09:00", "minutes": 60}


def merge(scope, dropped, kept, kind="location"):
    return merge_entities(scope=scope, kind=kind, dropped=dropped, kept=kept, form_id="f", by=OPERATOR)


def listed_twice():
    return list(
        Alert.objects.filter(name="room_listed_twice", resolved_at=None).values_list("subject", flat=True)
    )


def test_a_merge_moves_everything_in_one_change_set_and_keeps_the_old_names(enforcing, api, scope):
    twin = location("twin", capacity=30, building="Mill", features=["Sink"], aliases=["Wet lab"])
    write(scope, twin, location("wing", parts=["twin"]))
    write(scope, activity("A", "twin", at=hour(11)), activity("B", "lab", "twin", at=hour(13)))
    deliver(scope)
    book(api, "b", "twin", rrule=WEEKLY)
    pump(scope)
    write(scope, location("lab", features=["Fume hood"], closures=[MORNING]))
    before = change_sets(scope).count()

    assert merge(scope, "twin", "lab") == merge(scope, "twin", "lab")
    deliver(scope)

    kept = room(scope, "lab")
    assert change_sets(scope).count() == before + 1
    assert (kept.capacity, kept.building, kept.features) == (30, "Mill", ["Fume hood", "Sink"])
    assert {resolver(scope, "location").resolve(name) for name in ("twin", "ROOM TWIN", "wet lab")} == {"lab"}
    assert room(scope, "wing").parts == ["lab"]
    assert {resource for resource, _ in occupied(api)} == {"location:lab"}
    assert len(occupied(api)) == 5
    assert Booking.objects.get().resources == ["location:lab"]
    assert_sound(scope)
    assert found(report(scope)) == {}


def test_a_merge_that_would_show_a_double_booking_is_refused(enforcing, scope):
    write(scope, activity("A", "hall"), activity("B", "lab"))
    with pytest.raises(ResourceConflict):
        merge(scope, "lab", "east")
    assert Location.objects.filter(key="lab").exists()
    assert_sound(scope)


def test_a_class_that_arrives_during_a_merge_is_moved_too(enforcing, scope):
    write(scope, activity("A", "lab"))
    with meanwhile(lambda: write(scope, activity("B", "lab", at=hour(11)))):
        merge(scope, "lab", "3")
    assert [each.locations for each in Activity.objects.all()] == [["3"], ["3"]]
    assert_sound(scope)


def test_a_room_that_was_listed_as_its_own_part_merges_either_way(enforcing, scope):
    write(scope, activity("A", "east"))
    merge(scope, "east", "hall")
    merge(scope, "1+2", "1")
    assert (room(scope, "hall").parts, room(scope, "1").parts) == (["west"], ["2"])
    assert_sound(scope)


def test_people_and_terms_merge_but_no_class_moves_in_time(enforcing, api, scope):
    write(scope, staff("s2"), term("a"), term("b"), term("later", first_day="2027-01-18"))
    write(scope, activity("A", "lab", staff=["s2"], term="a", pattern=MONDAYS))

    merge(scope, "s2", "s1", "staff")
    with pytest.raises(Invalid, match="Class A would meet on other dates"):
        merge(scope, "a", "later", "term")
    merge(scope, "a", "b", "term")

    assert Activity.objects.values_list("staff", "term").get() == (["s1"], "b")
    assert resolver(scope, "staff").resolve("tutor s2") == "s1"
    assert not Term.objects.filter(key="a").exists()
    assert_sound(scope)


def test_an_archived_term_keeps_its_classes_and_takes_no_more(mirror_only, api, scope):
    write(scope, term(), activity("A", term="spring", pattern=MONDAYS))
    write(scope, term(archived=True))
    assert outcome(api.change(activity("A", "lab", term="spring", pattern=MONDAYS))) == "applied"
    assert outcome(api.change(activity("B", term="spring", pattern=MONDAYS))) == "invalid"


def test_resource_bookings_own_rooms_merge_with_their_bookings(api, scope):
    for id in ("den", "twin", "van"):
        api.put(f"resources/{id}", {"name": id.title()})
    api.put("resources/wing", {"name": "Wing", "parts": ["twin"]})
    book(api, "b", "local:twin", "local:van", rrule=WEEKLY)
    api.delete("bookings/b/occurrences/2027-02-08", version=2)
    book(api, "w", "local:wing", at=11)
    book(api, "in-the-way", "local:den", at=11)

    with pytest.raises(ResourceConflict):
        merge_resources(scope=scope, dropped="twin", kept="den", by=OPERATOR)
    api.delete("bookings/in-the-way", version=2)
    merge_resources(scope=scope, dropped="twin", kept="den", by=OPERATOR)

    assert Resource.objects.get(key="local:den").aliases == ["Twin", "twin"]
    assert occupied(api) == [
        *[("local:den", "booking:b")] * 2,
        *[("local:van", "booking:b")] * 2,
        ("local:wing", "booking:w"),
    ]
    assert Booking.objects.values_list("version", "resources").get(key="b") == (3, ["local:den", "local:van"])
    assert [outcome(book(api, "c", "local:den", at=at)) for at in (9, 11)] == ["resource_conflict"] * 2
    assert api.delete("bookings/b/occurrences/2027-02-08", version=2).status_code == 200  # Still a repeat.


def test_a_form_does_not_overwrite_a_resource_that_has_changed_since(api, scope):
    def save(name, seen):
        return save_resource(
            scope=scope, id="den", state=LocationState(name, archived=True), seen=seen, by=OPERATOR
        )

    save("Den", "")
    with pytest.raises(Invalid):
        save("Other", "")
    assert api.put("resources/den", {"name": "The Den"}).json()["archived"]
    with pytest.raises(EditedSince):
        save("Other", fingerprint(LocationState("Den", archived=True)))


@pytest.mark.parametrize("ours_first", [True, False])
def test_a_room_that_both_sides_list_raises_an_alert_that_names_both(api, scope, ours_first):
    steps = [
        lambda: api.put("resources/r7", {"name": "Chapel"}),
        lambda: (
            write(scope, location("C1", aliases=["CHAPEL "]), location("C2"), staff("Chapel")),
            deliver(scope),
        ),
    ]
    for step in steps if ours_first else steps[::-1]:
        step()

    assert listed_twice() == ["local:r7 and location:C1"]
    api.put("resources/r7", {"name": "Old chapel"})
    assert listed_twice() == []


def test_an_archived_twin_counts_while_it_has_bookings_ahead(api, scope):
    write(scope, location("Chapel"))
    deliver(scope)
    api.put("resources/chapel", {"name": "Chapel"})
    api.put("bookings/b", booking("local:chapel"))

    for expected in (["local:chapel and location:Chapel"], []):
        save_resource(scope=scope, id="chapel", state=LocationState("Chapel", archived=True), by=OPERATOR)
        assert listed_twice() == expected
        api.delete("bookings/b", version=2)


def test_reconciling_finds_a_pair_that_was_there_all_along(scope):
    write(scope, location("Chapel"))
    deliver(scope)
    Resource.objects.create(scope=scope, key="local:chapel", name="Chapel")
    report(scope)
    assert listed_twice() == ["local:chapel and location:Chapel"]


def test_cutover_lists_a_room_that_both_sides_list(can_cut_over, api, scope):
    api.put("resources/hall", {"name": "Our hall"})
    pair = ["local:hall and location:hall"]

    assert run(scope, "cutover run") == {"mode": "enforcing", "conflicts": [], "rooms_listed_twice": pair}
    assert StepRecord.objects.get(step=Step.VERIFY).details == {"rooms_listed_twice": pair}


def test_a_merged_room_is_still_found_after_its_own_building(mirror_only, scope):
    write(scope, location("s12", name="Seminar 12", building="Old Mill"), location("studio", building="Arts"))
    merge(scope, "s12", "studio")
    assert resolver(scope, "location").resolve("old mill seminar 12") == "studio"


@pytest.mark.parametrize("kept", [{"exclusive": False}, {"archived": True}])
def test_no_room_is_merged_into_one_that_would_not_guard_it(api, scope, kept):
    write(scope, location("R"), location("foyer", **kept))
    api.put("resources/R", {"name": "Ours"})
    save_resource(scope=scope, id="foyer", state=LocationState("Foyer", **kept), by=OPERATOR)
    for merging in (merge, lambda _, **ids: merge_resources(scope=scope, by=OPERATOR, **ids)):
        with pytest.raises(Invalid, match=r"is not exclusive|is archived"):
            merging(scope, dropped="R", kept="foyer")


def test_a_merged_id_that_a_program_sends_again_is_an_alert(mirror_only, scope):
    write(scope, staff("s2"))
    merge(scope, "lab", "3"), merge(scope, "s2", "s1", "staff")
    deliver(scope)
    assert listed_twice() == []
    write(scope, location("lab"), staff("s2"))
    deliver(scope)
    assert sorted(listed_twice()) == ["location:lab and location:3", "staff:s2 and staff:s1"]


def test_a_date_that_is_brought_back_after_a_merge_is_in_the_room_that_was_kept(enforcing, api, scope):
    book(api, "b", "lab", rrule=WEEKLY)
    api.delete("bookings/b", version=2)
    pump(scope)
    merge(scope, "lab", "3")
    deliver(scope)
    api.put("bookings/b/occurrences/2027-02-08", {"version": 3})
    assert occupied(api) == [("location:3", "booking:b")]


def test_a_program_that_clears_what_people_entered_is_an_alert_and_clearing_its_own_is_not(
    mirror_only, api, scope
):
    def alerts():
        return sorted(
            Alert.objects.filter(name="catalogue_fields_cleared").values_list("subject", "severity")
        )

    api.change(location("1+2"))
    api.put("resources/den", {"name": "Den", "closures": [MORNING]})
    api.put("resources/den", {"name": "Den"})
    assert alerts() == []

    merge(scope, "lab", "hall")
    save_resource(scope=scope, id="den", state=LocationState("Den", building="Mill"), by=OPERATOR)
    api.change(location("hall"))
    api.put("resources/den", {"name": "Den"})
    assert alerts() == [("local:den", "warning"), ("location:hall", "high")]
