import pytest
from django.core.management import CommandError

from apps.timetable.imports import loader
from apps.timetable.models import Activity, Location, Term
from tests.enforcing import enforce
from tests.imports.files import counts
from tests.support import activity, change_sets, deliver, location, manage, write
from timetabler_bridge.paths import data_dir

DOCTYPE = '<!DOCTYPE problem PUBLIC "-//ITC 2019//DTD Problem Format/EN" "competition-format.dtd">'


def placed(id, room="1", days="0010000", start=120, weeks="11", length=22):
    return {"id": id, "room": room, "days": days, "start": start, "weeks": weeks, "length": length}


def documents(classes, slots=288):
    time = 'days="{days}" start="{start}" weeks="{weeks}"'
    unchosen = '<time days="1" start="0" weeks="1" length="1"/>'
    offered = f'<class id="{{id}}">{unchosen}<time {time} length="{{length}}"/></class>'
    problem = (
        f'{DOCTYPE}<problem nrDays="7" slotsPerDay="{slots}" nrWeeks="2">'
        '<rooms><room id=" 1" capacity="20"/><room id="2" capacity="30"/>'
        '<room id="1 " capacity="20"/></rooms>'
        f'<courses><course id="C"><config><subpart>{"".join(offered.format(**c) for c in classes)}'
        "</subpart></config></course></courses></problem>"
    )
    chosen = "".join(f'<class id="{{id}}" {time} room="{{room}}"/>'.format(**c) for c in classes)
    return problem, f"<solution>{chosen}</solution>"


@pytest.fixture
def load(scope, tmp_path):
    def run(classes, *options, edit=lambda text: text, encoding="utf-8", slots=288):
        problem, solution = tmp_path / "term.xml", tmp_path / "solution.xml"
        for path, text in zip((problem, solution), documents(classes, slots), strict=True):
            path.write_text(edit(text), encoding=encoding)
        common = ("--scope", scope.key, "--solution", solution, "--first-day", "2027-03-22")
        return manage("import_timetable", problem, *common, *options)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_class_keeps_its_wall_clock_time_across_a_clock_change(load, scope, api, encoding):
    report = load([placed("1", room=" 1"), placed("2", room="")], encoding=encoding)

    assert report == {
        "activities": 2,
        "occurrences": 4,
        "created": 2,
        "updated": 0,
        "removed": 0,
        "warnings": ["Activities with no room: 1 (class '2')"],
        "new_rooms": ["1", "2"],
        "new_staff": [],
        "undone": [],
        "skipped": [],
        "displaced": [],
        "remembered": {},
    }
    deliver(scope)
    assert [(row["resource"], row["start"], row["end"]) for row in api.occupancy()] == [
        ("location:1", "2027-03-24T10:00:00Z", "2027-03-24T11:50:00Z"),
        ("location:1", "2027-03-31T09:00:00Z", "2027-03-31T10:50:00Z"),
    ]


def test_a_rerun_changes_nothing_in_any_order(load, scope):
    load([placed("1"), placed("2", room="2")])
    assert counts(load([placed("2", room="2"), placed("1")])) == (0, 0, 0)
    assert change_sets(scope).count() == 1


def test_a_new_version_applies_only_its_difference_and_touches_no_other_source(load, scope):
    classes = [placed(str(number), start=number) for number in range(1, 6)]
    load(classes)
    load(classes, "--source", "other")

    report = load([*classes[2:], placed("2", room="2"), placed("9")])

    assert counts(report) == (1, 1, 1)
    assert {m.aggregate_id for m in change_sets(scope).last().envelope().members} == {
        f"term.xml/{id}" for id in "129"
    }
    assert Activity.objects.filter(scope=scope, source="other").count() == 5


def test_a_new_first_day_moves_every_class_and_leaves_one_term(load, scope):
    load([placed("1")])
    assert counts(load([placed("1")], "--first-day", "2027-09-06")) == (0, 1, 0)
    assert [str(term.first_day) for term in Term.objects.filter(scope=scope)] == ["2027-09-06"]


def test_an_import_keeps_what_an_operator_said_of_a_room(load, scope):
    write(scope, location("1", exclusive=False, capacity=99))
    assert "stored capacity" in load([placed("1")])["warnings"][0]
    room = Location.objects.get(scope=scope, key="1")
    assert (room.name, room.exclusive, room.capacity) == ("Room 1", False, 99)


@pytest.mark.parametrize("limit", [{"MEMBERS": 4}, {"ENVELOPE_BYTES": 3000}, {"ALLOCATIONS": 6}])
def test_a_big_file_goes_in_bounded_change_sets(load, scope, settings, limit):
    for name, value in limit.items():
        setattr(settings, f"BRIDGE_MAX_{name}", value)
    assert load([placed(str(number)) for number in range(12)])["created"] == 12
    assert change_sets(scope).count() >= 4
    assert Activity.objects.filter(scope=scope).count() == 12


def test_under_enforcement_the_difference_is_one_change_set_so_classes_can_swap(load, scope, monkeypatch):
    monkeypatch.setattr(loader, "CHUNK_BUDGET", (1, 10**6, 10**6))
    enforce(scope)
    load([placed("1", room="1"), placed("2", room="2")])

    assert counts(load([placed("1", room="2"), placed("2", room="1")], "--chunks")) == (0, 2, 0)

    assert change_sets(scope).count() == 2
    assert Activity.objects.get(scope=scope, key="term.xml/1").locations == ["2"]


def test_under_enforcement_a_difference_that_is_too_large_needs_leave_to_go_in_chunks(load, scope, settings):
    settings.BRIDGE_MAX_MEMBERS = 4
    enforce(scope)
    classes = [placed(str(number), start=30 * number) for number in range(6)]

    with pytest.raises(CommandError, match=r"too large for one.*--chunks.*too_large"):
        load(classes)
    assert not change_sets(scope).exists()

    assert load(classes, "--chunks")["created"] == 6
    assert change_sets(scope).count() == 3


def test_an_interrupted_import_is_finished_by_running_it_again(load, scope, settings, monkeypatch):
    settings.BRIDGE_MAX_MEMBERS = 4
    classes, real = [placed(str(number)) for number in range(9)], loader.apply_changes

    def fail_third(**arguments):
        if change_sets(scope).count() == 2:
            raise KeyboardInterrupt
        return real(**arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loader, "apply_changes", fail_third)
        with pytest.raises(KeyboardInterrupt):
            load(classes)
    assert counts(load(classes)) == (4, 0, 0)


def test_a_dry_run_stores_nothing(load, scope):
    assert counts(load([placed("1")], "--dry-run")) == (1, 0, 0)
    assert not Location.objects.filter(scope=scope).exists()


def test_removing_over_a_fifth_needs_confirming(load, scope):
    load([placed("1"), placed("2")])
    with pytest.raises(CommandError, match="remove 2 of the 2"):
        load([])
    assert counts(load([], "--confirm-removals")) == (0, 0, 2)


def test_other_slot_grids_must_be_described(load, scope):
    with pytest.raises(CommandError, match="--day-start and --slot-minutes"):
        load([placed("1", start=3, length=2)], slots=26)
    load([placed("1", start=3, length=2)], "--day-start", "8:00", "--slot-minutes", "30", slots=26)
    pattern = Activity.objects.get(scope=scope).pattern
    assert (pattern["start"], pattern["minutes"]) == ("09:30", 60)


@pytest.mark.parametrize("start", ["8.30", "08,30", "08:30+05", "0830", "24:00"])
def test_a_day_start_is_never_guessed_at(start, load):
    with pytest.raises(CommandError, match="--day-start: Write it as HH:MM"):
        load([placed("1", start=3, length=2)], "--day-start", start, "--slot-minutes", "30", slots=26)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (placed("9", room="7"), "class '9': room: The problem has no room '7'"),
        (placed("9", days="00x"), "class '9': days"),
        (placed("9", weeks="111"), "class '9': weeks"),
        (placed("9", start=288), "class '9': start: Slot 288 is past midnight"),
        (placed("9", start="9" * 30), "class '9': start"),
        (placed("9", length=0), "class '9': pattern.minutes"),
        (placed("1"), "class '1': id: Is listed twice"),
        (placed("x" * 201), "id: Must have at most 200 characters"),
    ],
)
def test_one_bad_class_at_the_end_stores_nothing(load, scope, settings, last, message):
    settings.BRIDGE_MAX_MEMBERS = 2
    with pytest.raises(CommandError, match=message):
        load([placed("1"), placed("2"), last])
    assert not change_sets(scope).exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-5], "not well-formed"),
        (lambda text: text.replace("problem", "schedule"), "root element is <schedule>"),
        (lambda text: text.replace(DOCTYPE, '<!DOCTYPE problem [<!ENTITY a "b">]>'), "entities"),
        (lambda text: text.replace('<solution><class id="1"', '<solution><class id="5"'), "no such class"),
        (lambda text: text.replace('weeks="11" room', 'weeks="10" room'), "no <time>"),
    ],
)
def test_a_file_of_the_wrong_kind_is_named_as_such(load, edit, message):
    with pytest.raises(CommandError, match=message):
        load([placed("1")], edit=edit)


@pytest.mark.parametrize(
    ("change", "message"),
    [(location("2", archived=True), "location:2 is archived"), (activity("term.xml/2"), "did not come from")],
)
def test_what_is_stored_is_checked_before_the_first_write(load, scope, settings, change, message):
    write(scope, change)
    settings.BRIDGE_MAX_MEMBERS = 1
    with pytest.raises(CommandError, match=message):
        load([placed("1"), placed("2", room="2")])
    assert change_sets(scope).count() == 1


@pytest.mark.parametrize("day", ["2027-03-23", "01/02/2027", "0001-01-01"])
def test_the_first_day_is_a_monday_spelt_one_way(load, day):
    with pytest.raises(CommandError, match="--first-day"):
        load([placed("1")], "--first-day", day)


def test_the_sample_term_loads_whole(scope):
    files = (
        data_dir("fixtures") / "sample-term.xml",
        "--solution",
        data_dir("fixtures") / "sample-term.solution.xml",
    )
    report = manage("import_timetable", *files, "--scope", scope.key, "--first-day", "2027-01-11")
    assert (report["activities"], report["occurrences"], report["warnings"]) == (48, 12 * 22 + 36 * 10, [])
