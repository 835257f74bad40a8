"""Imports that planned while another write was still uncommitted."""

import pytest

from apps.timetable.models import Location
from tests.imports.files import table
from tests.support import location, manage, write

CREATING = "INSERT INTO timetable_location"


@pytest.fixture
def load(scope, tmp_path):
    """Give a call that imports a timetable or a room list with one room."""

    def prepare(command, room, source):
        path = tmp_path / source
        timetable = table(f"Maths,{room},2027-02-01,09:00,10:00")
        path.write_text(timetable if command == "import_timetable" else f"Room,Seats\n{room},30")
        return lambda: manage(command, path, "--scope", scope.key)

    return prepare


def rooms():
    return sorted(Location.objects.values_list("key", flat=True))


@pytest.mark.parametrize("command", ["import_timetable", "import_rooms"])
def test_two_imports_at_once_do_not_create_one_room_twice(race, load, command):
    late = load(command, "GREAT HALL", "second")

    _, refused = race(load("import_timetable", "Great Hall", "first"), late, pause_after=CREATING)

    assert "'GREAT HALL' is no longer new: 'Great Hall'" in str(refused)
    assert late()["new_rooms"] == []
    assert rooms() == ["Great Hall"]


def test_without_the_second_check_the_room_gets_a_twin(race, load, monkeypatch):
    monkeypatch.setattr("apps.timetable.imports.loader.check_resources", lambda *_: None)

    first, second = (load("import_timetable", room, room) for room in ("Great Hall", "GREAT  HALL"))
    race(first, second, pause_after=CREATING)

    assert rooms() == ["GREAT  HALL", "Great Hall"]


def test_a_room_list_does_not_overwrite_an_edit_that_commits_after_it_was_checked(race, load, scope):
    write(scope, location("A"))

    _, refused = race(lambda: write(scope, location("A", building="Mill")), load("import_rooms", "A", "list"))

    assert "'A' has been changed" in str(refused)
    assert Location.objects.get().building == "Mill"


def test_a_room_list_gives_no_second_id_to_a_room_that_is_being_made(race, load, scope, tmp_path):
    (path := tmp_path / "list").write_text("Id,Name\nGH,Great Hall")

    _, refused = race(
        load("import_timetable", "Great Hall", "first"),
        lambda: manage("import_rooms", path, "--scope", scope.key),
        pause_after=CREATING,
    )

    assert "'GH' may not be new: 'Great Hall'" in str(refused)
    assert rooms() == ["Great Hall"]
