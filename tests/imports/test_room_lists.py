import pytest
from django.core.management import CommandError

from apps.timetable.imports.rooms.rows import read_capacity
from apps.timetable.models import Location
from tests.enforcing import enforce
from tests.imports.files import DATED, slots, table, workbook
from tests.support import activity, booking, change_sets, location, write
from timetabler_bridge.files.cells import Unreadable
from timetabler_bridge.launcher.management import sides_for

HALL = ("Room,Parts", 'Hall,"east, WEST"', "East,", "West,")


def stored(*fields):
    return {
        key: rest[0] if len(rest) == 1 else tuple(rest)
        for key, *rest in Location.objects.values_list("key", *fields)
    }


@pytest.fixture
def load(load_rooms, scope):
    """Load a list, and see that loading it again changes nothing."""

    def run(*lines, **options):
        report = load_rooms(*lines, **options)
        written, again = change_sets(scope).count(), load_rooms(*lines, **options)
        assert (again["created"], again["updated"], change_sets(scope).count()) == (0, 0, written)
        return report

    return run


def test_a_list_is_loaded_with_every_field(load, load_rooms):
    lines = (
        "id,name,capacity,building,features,aliases,parts",
        'hall,Great Hall,"1,200",Main,"Projector; stage,PROJECTOR\nPiano",Aula,east half',
        "e,East Half,30 seats,Main,,,",
    )
    assert load_rooms(*lines, options=["--dry-run"])["created"] == 2
    assert not Location.objects.exists()
    assert load(*lines) == {"created": 2, "updated": 0, "warnings": [], "new_rooms": ["e", "hall"]}
    assert stored("name", "capacity", "building", "features", "aliases", "parts") == {
        "hall": ("Great Hall", 1200, "Main", ["PROJECTOR", "Piano", "stage"], ["Aula"], ["e"]),
        "e": ("East Half", 30, "Main", [], [], []),
    }


@pytest.mark.parametrize(
    "headings",
    ["Room code,Room,Seats,Equipment", "Room,Room name,Capacity,Facilities", "Code,Name,Size,Features"],
)
def test_the_usual_headings_are_known_in_a_workbook(load, headings):
    load(
        workbook(
            ["Our rooms"], headings.split(","), ["B1", "Hall", 30.0, "Sink"], ["Total", None, 30], cover=True
        )
    )
    assert stored("name", "capacity", "features") == {"B1": ("Hall", 30, ["Sink"])}


def test_other_headings_are_mapped_and_an_unread_column_is_named(load):
    report = load("Sala;Plazas;Notas", "A;30;x", options=["--map", "name=Sala", "--map", "capacity=Plazas"])
    assert (stored("capacity"), report["warnings"]) == (
        {"A": 30},
        ["Columns that were not read (see --map): 1 ('Notas')"],
    )


def test_capacities_as_people_write_them():
    assert set(map(read_capacity, ["30", "30.0", "30,00", "30 seats", "30 People", "030"])) == {30}
    assert set(
        map(read_capacity, ["1200", "1,200", "1.200", "1 200", "1'200", "1,200.00 seats", "1.200E+03"])
    ) == {1200}
    for text in ("30-40", "30.5", "-1", "30.000", "30 m2", "1,20", "many", "30/60"):
        with pytest.raises(Unreadable):
            read_capacity(text)


def test_what_a_list_does_not_say_is_kept(load, scope):
    closures = [{"start": "2027-02-01T00:00", "end": "2027-02-02T00:00"}]
    details = {"capacity": 20, "building": "Main", "features": ["Sink"], "aliases": ["Old"], "parts": ["B"]}
    write(
        scope,
        location("A", name="Lab", exclusive=False, archived=True, closures=closures, **details),
        location("B"),
    )
    fields = ("name", "capacity", "building", "features", "parts", "exclusive", "archived", "closures")
    before = stored(*fields)
    report = load("Room,Seats,Features,Aliases", "LAB,,,New")
    assert (report["updated"], stored(*fields), stored("aliases")["A"]) == (1, before, ["New", "Old"])
    assert report["warnings"] == ["Rooms that are archived, and stay so: 1 ('Lab' in row 2)"]


def test_a_list_after_a_timetable_sizes_its_rooms_and_makes_no_twins(load, load_file):
    timetable = table(*(f"Maths,{room},2027-02-01,9:00,10:00" for room in ("b1", "Physics Lab", "Aula")))
    load_file(timetable)
    report = load("Id,Name,Seats,Aliases", "B1,Studio,10,", "P1,physics lab,20,", "H,Great Hall,30,aula")
    assert (report["created"], report["updated"]) == (0, 3)
    assert "'P1' in row 3 as 'Physics Lab'" in report["warnings"][0]
    assert stored("name", "capacity", "aliases") == {
        "b1": ("Studio", 10, []),
        "Physics Lab": ("physics lab", 20, ["P1"]),
        "Aula": ("Great Hall", 30, ["H", "aula"]),
    }
    assert load_file(timetable.replace("Physics Lab", "p1"))["updated"] == 0


@pytest.mark.parametrize("key", ["Room", "Room number"])
@pytest.mark.parametrize("list_first", [True, False])
def test_a_list_and_a_timetable_with_buildings_meet_at_one_room(load, load_file, key, list_first):
    rooms = [("12", "Mill", 10), ("12", "North", 20), ("Studio", "North", 30)]
    rows = (f"Class {seats},{room},2027-02-01,9:00,10:00,{building}" for room, building, seats in rooms)
    steps = [
        lambda: load(f"{key},Building,Seats", *(",".join(map(str, room)) for room in rooms)),
        lambda: load_file(table(*rows, headings=f"{DATED},Building")),
    ]
    first, second = (step() for step in (steps if list_first else steps[::-1]))
    assert (len(first["new_rooms"]), second["new_rooms"]) == (3, [])
    assert stored("capacity") == {
        "Mill 12": 10,
        "North 12": 20,
        "Studio" if list_first else "North Studio": 30,
    }


def test_a_namesake_in_another_building_is_another_room_and_is_pointed_out(load):
    load("Room,Building,Seats", "Studio,Mill,10")
    assert (
        "'Studio (North Studio)' and 'Studio'"
        in load("Room,Building,Seats", "Studio,North,20")["warnings"][0]
    )
    assert stored("building", "capacity") == {"Studio": ("Mill", 10), "North Studio": ("North", 20)}


def test_lists_of_two_buildings_share_numbers_and_near_names(load):
    load("Room number,Building", "101,Mill", "102,North", "102,Mill", "1.1,Mill")
    report = load("Room number,Building", "102,South", "1.10,South")
    assert (report["new_rooms"], report["warnings"]) == (["1.10", "South 102"], [])


def test_an_id_finds_its_room_in_another_building_and_under_another_name(load):
    load("Id,Name,Building", "s,Studio,Mill")
    warnings = load("Id,Name,Building", "s,Atelier,North")["warnings"]
    assert stored("name", "building") == {"s": ("Atelier", "North")}
    assert [each.split(".")[0] for each in warnings] == [
        "Rooms that move to another building",
    ]


def test_rooms_with_their_own_ids_may_share_a_name(load):
    load("Id,Name", "a,Seminar Room")
    report = load("Id,Name", "b,Seminar Room", "a,Seminar Room")
    assert report["new_rooms"] == ["b"]
    assert "'Seminar Room (a)' and 'Seminar Room (b)'" in report["warnings"][0]


def test_a_repeated_row_is_left_out_and_a_virtual_place_is_shared(load):
    report = load("Room,Seats", "Hall,30", "HALL,30", "Zoom,")
    assert stored("exclusive") == {"Hall": True, "Zoom": False}
    assert "repeat another: 1 (row 3)" in report["warnings"][0]
    assert "non-exclusive" in report["warnings"][1]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["Room,Seats", "Hall,30", "hall,40"], "row 3, column 'Room': row 2 is about 'Hall' too"),
        (["Id,Name,Seats", ",Hall,30", "h,Hall,40"], "row 2, column 'Name': row 3 is about 'h' too"),
        (["Room,Building", "Known,Mill", "Known,North"], "row 3.*'k' to the one that is known"),
        (["Id,Name,Aliases", "new,Known,Other"], r"row 2.*could be 'Known \(k\)' or 'Other \(o\)'"),
        (["Room,Parts", "Hall,Known-"], r"row 2, column 'Parts': 'Known-' is no room.*Is it 'Known \(k\)'"),
        (["Room,Parts", "A,B", "B,A"], "row 2, column 'Parts': A would be a part of itself"),
        (["Room,Seats", "A,30", "B,2000000"], "row 3, column 'Seats'"),
        (["Room,Seats", "A\0,30"], "row 2, column 'Room'"),
        (["Room,Building", ",Mill"], "row 2, column 'Room': Is empty"),
        (["Room,Features", "A,sink,hob"], "row 2.*more cells"),
        (["Seats", "30"], "No column is known to hold the name"),
        (["BEGIN:VCALENDAR"], "not a table"),
    ],
)
def test_a_list_with_an_error_stores_nothing(load_rooms, scope, lines, message):
    write(scope, location("k", name="Known"), location("o", name="Other"))
    with pytest.raises(CommandError, match=message):
        load_rooms(*lines)
    assert change_sets(scope).count() == 1


def test_a_list_too_long_for_one_change_set_is_refused(load_rooms, settings):
    settings.BRIDGE_MAX_MEMBERS = 2
    with pytest.raises(CommandError, match=r"at most 2 rows.*too_large"):
        load_rooms("Room", "A", "B", "C")


def test_new_parts_are_reserved_while_the_scope_enforces(load, api, scope):
    enforce(scope)
    write(scope, location("Hall"), activity("Exam", "Hall"))
    assert load(*HALL)["created"] == 2
    assert api.change(activity("Art", "East")).status_code == 409
    assert slots(scope) == ["Hall 2027-02-01T09:00-10:00"]


def test_parts_that_expose_a_clash_warn_or_under_enforcement_are_refused(load_rooms, scope):
    enforce(scope)
    write(scope, location("Hall"), location("East"), activity("Exam", "Hall"), activity("Art", "East"))
    clash = "Art and Exam both have location:East at 2027-02-01 09:00"
    assert clash in load_rooms(*HALL, options=["--dry-run"])["warnings"][0]
    with pytest.raises(CommandError, match=f"{clash}.*resource_conflict"):
        load_rooms(*HALL)
    assert stored("parts") == {"Hall": [], "East": []}


def test_a_pending_booking_refuses_new_parts_in_words(load_rooms, api, scope):
    write(scope, location("Hall"), location("East"))
    enforce(scope)
    write(scope, activity("Exam", "Hall"))
    assert api.put("bookings/b", booking("location:East")).status_code == 202
    with pytest.raises(
        CommandError, match=r"booking:b/2027-02-01 has 'Room East' \(location:East\) on Mon 1 Feb 2027"
    ):
        load_rooms(*HALL)
    assert stored("parts") == {"Hall": [], "East": []}


def test_a_split_stack_sends_the_command_to_timetabler():
    assert sides_for(["import_rooms", "rooms.csv"]) == ("timetabler",)
