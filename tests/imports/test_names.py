"""The names of rooms and staff in a timetable, in every format."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from apps.core.imports.virtual_places import is_virtual
from apps.timetable.models import Activity, Location, Staff
from tests.enforcing import enforce
from tests.imports.files import DATED, counts, slots, table
from tests.support import activity, change_sets, location, staff, write

CLOSED = [{"start": "2027-02-02T00:00", "end": "2027-02-04T00:00"}]


def classes(*rooms, day=None, teacher=""):
    """A class in each room, on a day of its own unless one is given."""
    rows = (
        f'Class {number},"{room}",2027-02-{day or number:02},9:00,10:00,{teacher}'
        for number, room in enumerate(rooms, 1)
    )
    return table(*rows, headings=f"{DATED},Staff")


def rooms_used():
    return list(Activity.objects.order_by("key").values_list("locations", flat=True))


def test_rooms_and_staff_are_found_by_id_name_or_alias_and_a_repeat_changes_nothing(load_file, scope):
    write(scope, location("lab", name="Physics Lab", aliases=["P1, Mill Hall"]), staff("s1", name="Tutor 1"))
    file = classes("LAB", "physics  lab", "p1, mill hall", "Lab; Physics Lab", teacher="TUTOR 1")
    report = load_file(file, "--list")
    assert (report["new_rooms"], report["new_staff"], report["warnings"]) == ([], [], [])
    assert "LAB -> Physics Lab (lab)" in report["read_as"]
    assert rooms_used() == [["lab"]] * 4
    assert Activity.objects.filter(staff=["s1"]).count() == 4
    assert counts(load_file(file)) == (0, 0, 0)


def test_a_known_person_is_not_split_at_the_comma_in_their_name(load_file, scope):
    write(scope, staff("s1", name="Smith, John"))
    assert load_file(classes("A", teacher='"smith, john"'))["new_staff"] == []
    assert Activity.objects.get().staff == ["s1"]


def test_a_calendars_location_is_tried_whole_as_a_known_room(load_file, scope):
    write(scope, location("m12", name="Mill Hall, 12"))
    event = "UID:1\nSUMMARY:Art\nDTSTART:20270201T090000Z\nDTEND:20270201T100000Z\nLOCATION:MILL HALL\\, 12"
    load_file(f"BEGIN:VCALENDAR\nBEGIN:VEVENT\n{event}\nEND:VEVENT\nEND:VCALENDAR\n")
    assert rooms_used() == [["m12"]]


def test_an_itc_number_finds_a_room_by_its_alias_and_gives_it_a_size(load_file, scope, tmp_path):
    write(scope, location("hall", aliases=["1"], closures=CLOSED))
    time = 'days="1000000" start="108" weeks="1"'
    (solution := tmp_path / "s").write_text(f'<solution><class id="1" room="1" {time}/></solution>')
    rooms = "".join(f'<room id="{id}" capacity="40"/>' for id in (1, 10, 11, 100))
    course = f'<config><subpart><class id="1"><time {time} length="12"/></class></subpart></config>'
    problem = f'<problem nrWeeks="1" slotsPerDay="288"><rooms>{rooms}</rooms><courses><course id="1">{course}'
    report = load_file(
        f"{problem}</course></courses></problem>", "--solution", solution, "--first-day", "2027-02-01"
    )
    assert (report["new_rooms"], report["warnings"]) == (["10", "100", "11"], [])
    hall = Location.objects.get(key="hall")
    assert (rooms_used(), hall.capacity, len(hall.closures)) == ([["hall"]], 40, 1)


def test_two_candidates_are_an_error_that_names_both_and_the_row(load_file, scope):
    write(scope, location("a", name="Studio"), location("b", name="Annexe", aliases=["studio"]))
    with pytest.raises(CommandError, match=r"row 3, column 'Room': 'Studio' could be Studio \(a\) or Annexe"):
        load_file(classes("a", "Studio"))


def test_two_spellings_of_a_new_name_are_one_room(load_file):
    report = load_file(classes("Great Hall", "GREAT HALL", "great hall; Great  Hall", teacher="Ann; ANN"))
    assert (report["new_rooms"], len(report["new_staff"])) == (["Great Hall"], 1)
    assert (rooms_used(), Staff.objects.count()) == ([["Great Hall"]] * 3, 1)


def test_a_row_repeated_in_another_spelling_does_not_clash_with_itself(load_file):
    report = load_file(table(*(f"Maths,{room},2027-02-01,9:00,10:00" for room in ("Hall", "HALL"))))
    assert report["activities"] == 1
    assert report["warnings"] == [
        "Rows left out, as they repeat another but for the spelling of a name: 1 (row 3)"
    ]


def test_twins_that_an_earlier_release_made_are_kept_and_pointed_out(load_file, scope):
    write(scope, *(location(id, name=id) for id in ("Great Hall", "Great hall", "Zoom")))
    file = classes("Great Hall", "Great hall", "Zoom")
    load_file(file)
    report = load_file(file)
    assert (counts(report), change_sets(scope).count()) == ((0, 0, 0), 2)
    assert rooms_used() == [["Great Hall"], ["Great hall"], ["Zoom"]]
    assert Location.objects.get(key="Zoom").exclusive
    assert "merge them: 1 ('Great Hall' and 'Great hall')" in report["warnings"][0]


def test_a_file_whose_buildings_once_went_unread_keeps_its_rooms(load_file):
    file = table("Maths,12,2027-02-01,9:00,10:00,Mill Hall", headings=f"{DATED},Building")
    load_file(file, "--map", "building=")
    report = load_file(file, "--forget", "map")
    assert (counts(report), report["new_rooms"]) == ((0, 0, 0), [])
    assert "'Mill Hall 12' as '12'" in report["warnings"][-1]
    assert load_file(f"{file}Art,12,2027-02-01,9:00,10:00,North")["new_rooms"] == ["North 12"]


def test_an_archived_room_keeps_its_classes_and_takes_no_more_under_any_name(load_file, scope):
    load_file(classes("Old Lab"))
    write(scope, location("Old Lab", name="Old Lab", archived=True))
    assert counts(load_file(classes("old lab"))) == (0, 0, 0)
    with pytest.raises(CommandError, match=r"row 3, column 'Room': location:Old Lab is archived.*\n.*row 4"):
        load_file(classes("Old Lab", "OLD LAB", "old lab"))


def test_a_warning_names_both_of_each_near_pair_once(load_file, scope):
    write(scope, location("1.10", name="1.10"), staff("s1", name="Jane Smith"))
    report = load_file(classes("1.1", "B1-01", "B1.01", "B1.02", teacher="Dr Jane Smith"), "--dry-run")
    assert report["new_rooms"] == ["1.1", "B1-01", "B1.01", "B1.02"]
    assert [warning.partition(". If")[0] for warning in report["warnings"]] == [
        "The new room '1.1' (row 2) is close to '1.10', which is known already",
        "The new room 'B1-01' (row 3) is close to 'B1.01', which is also new (row 4)",
        "The new person 'Dr Jane Smith' (row 2) is close to 'Jane Smith (s1)', which is known already",
    ]


def test_the_commands_text_has_near_matches_beside_each_new_room(scope, tmp_path):
    write(scope, location("1.10", name="1.10"))
    (path := tmp_path / "t").write_text(classes("1.1", "Hall"))
    call_command("import_timetable", path, "--scope", scope.key, "--dry-run", stdout=(output := StringIO()))
    assert "new_rooms:\n  1.1: close to 1.10\n  Hall\n" in output.getvalue()


def test_no_new_rooms_refuses_a_room_but_not_a_person(load_file, scope):
    write(scope, location("1.10", name="1.10"))
    with pytest.raises(CommandError, match=r"row 3: 1.1: close to 1.10 \[unknown_rooms"):
        load_file(classes("1.10", "1.1"), "--no-new-rooms")
    assert "row 2: 1.1" in load_file(classes("1.1"), "--no-new-rooms", "--dry-run")["warnings"][-1]
    assert not Activity.objects.exists()
    assert load_file(classes("1.10", teacher="Ann"), "--no-new-rooms")["new_staff"] == ["Ann"]


@pytest.mark.parametrize(
    "name",
    [
        "Online",
        "On-line",
        "ONLINE CLASS",
        "Microsoft Teams Meeting",
        "MS Teams",
        "Zoom",
        "Online (via Zoom)",
        "Cisco Webex",
        "Google Meet",
        "Virtual Classroom",
        "Remote",
        "Distance Learning",
        "Off-site",
        "Off campus",
        "https://example.zoom.us/j/123?pwd=x",
        "meet.google.com/abc-defg-hij",
        "Zoom meeting ID 123 4567 8901",
        "Microsoft Teams-Besprechung",
    ],
)
def test_a_place_that_is_no_room_is_known_as_such(name):
    assert is_virtual(name)


@pytest.mark.parametrize(
    "name",
    [
        "Online Learning Lab",
        "Remote Sensing Lab",
        "Virtual Reality Suite",
        "Zoom Room",
        "Teams Room 2",
        "B1.01 (and Zoom)",
        "Meeting",
        "Webb Hall",
        "Online 2",
        "Hall https://example.org/hall",
        "https://maps.example.org/hall",
    ],
)
def test_a_real_room_is_not_taken_for_a_virtual_one(name):
    assert not is_virtual(name)


def test_classes_share_a_new_virtual_place_and_the_report_says_so(load_file, scope):
    enforce(scope)
    report = load_file(classes(*["Microsoft Teams Meeting", "Online Class"] * 2, day=1))
    [warning] = report["warnings"]
    assert warning.endswith("never clash: 2 ('Microsoft Teams Meeting', 'Online Class')")
    assert len(slots(scope)) == 4


def test_a_clash_says_how_to_share_a_place_unless_it_is_plainly_a_room(load_file, scope):
    write(scope, location("Zoom", name="Zoom"), location("Hall", capacity=80))
    assert "make it non-exclusive" in load_file(classes("Zoom", "Zoom", day=1), "--dry-run")["warnings"][-1]
    enforce(scope)
    for place in ("Zoom", "Playing fields"):
        with pytest.raises(CommandError, match=f"If '{place}' is no real room.*make it non-exclusive"):
            load_file(classes(place, place, day=1))
    with pytest.raises(CommandError, match=r"location:Hall at 2027-02-01 09:00\)\. \[resource_conflict"):
        load_file(classes("Hall", "Hall", day=1))


def test_new_time_in_a_closure_is_refused_before_the_first_write(load_file, scope, monkeypatch):
    monkeypatch.setattr("apps.timetable.imports.loader.CHUNK_BUDGET", (1, 10**6, 10**6))
    write(scope, location("half"), location("hall", name="Hall", parts=["half"], closures=CLOSED))
    file, rows = classes("New", "half", "hall", "hall"), r"row 3: Hall is closed, .*\n  row 4: [^\n]*"
    assert "row 3: Hall is closed" in load_file(file, "--dry-run")["warnings"][-1]
    with pytest.raises(CommandError, match=rows + r"\[resource_closed"):
        load_file(file)
    assert change_sets(scope).count() == 1


def test_a_class_that_already_lies_in_a_closure_is_imported_again(load_file, scope):
    load_file(classes("A", day=2))
    write(scope, location("A", closures=CLOSED))
    assert counts(load_file(classes("A", day=2, teacher="Ann"))) == (0, 1, 0)


def test_a_previews_clashes_see_through_parts(load_file, scope):
    halves = ["east", "west"]
    write(scope, *map(location, halves), location("hall", parts=halves), activity("Exam", "hall"))
    clashes = load_file(classes(*halves, day=1), "--dry-run", "--list")["clashes"]
    assert sorted(clashes) == [
        "Exam and t/Class 1 both have location:east at 2027-02-01 09:00",
        "Exam and t/Class 2 both have location:west at 2027-02-01 09:00",
    ]
