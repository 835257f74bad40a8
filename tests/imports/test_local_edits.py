"""What a file does to the edits that were made here, and to the ids and dates of its classes."""

from datetime import date

import pytest
from django.core.management import CommandError

from apps.timetable.catalogue.merges import merge_entities
from apps.timetable.imports.loader import plan_import
from apps.timetable.imports.preview_tables import preview_tables
from apps.timetable.imports.previews import preview_of
from apps.timetable.models import Activity, ImportedRow, Upload
from apps.timetable.queries import read_heads
from apps.timetable.storage import load_states
from apps.timetable.write.reemission import reemit_activities
from tests.enforcing import enforce, pump
from tests.imports.files import counts, draft_of, slots, table
from tests.shared_bookings.tools import assert_sound, hour
from tests.support import OPERATOR, activity, booking, change, deleted, location, write
from timetabler_bridge.states import Key, as_json

FIRST_DAY = ("--first-day", "2027-02-01")
DRAMA = Key("activity", "t/Drama")
FILLERS = [f"Class {n},Z,,Fri,1,{n + 10}:00,{n + 11}:00" for n in range(5)]


def row(name="Drama", room="A", tutor="Tutor 1", day="Mon", weeks="1-3", start=9):
    return f"{name},{room},{tutor},{day},{weeks},{start}:00,{start + 1}:00"


def file(*rows):
    return table(*rows, *FILLERS, headings="Name,Room,Staff,Day,Weeks,Start,End")


def undone(report):
    return [(each["id"], each["kind"]) for each in report["undone"]]


@pytest.fixture
def load(load_file, scope):
    write(scope, *(location(id, name=id) for id in "ABC"))
    enforce(scope)

    def run(*rows, options=FIRST_DAY):
        return load_file(file(*rows), *options)

    run(row())
    return run


@pytest.fixture
def edit(scope):
    def run(*others, **fields):
        state = as_json(load_states(scope, [DRAMA])[DRAMA]) | {"occurrences": []}
        write(scope, change(*DRAMA, state | fields), *others)

    return run


@pytest.fixture
def excepted(load, edit):
    """Drama's second date is in room B, and its third is cancelled."""
    replaces = {"activity": DRAMA.id, "date": "2027-02-08"}
    moved = activity("moved", "B", at=hour(9, day=8), name="Drama", replaces=replaces)
    edit(moved, skip=["2027-02-08", "2027-02-15"])


def test_a_class_that_was_moved_here_is_listed_first_and_once(load, edit):
    edit(locations=["B"])
    report = load(row())
    assert next(iter(report.items())) == (
        "undone",
        [
            {
                "place": "row 2",
                "id": "t/Drama",
                "name": "Drama",
                "kind": "changed_back",
                "detail": "was changed here, and the file changes it back. Here: B. In the file: A",
            }
        ],
    )
    assert load(row(room="C"))["undone"] == []


def test_a_class_that_was_renamed_and_moved_here_is_still_its_rows(load, edit):
    edit(name="Theatre", locations=["B"])
    report = load(row())
    assert (counts(report), undone(report)) == ((0, 1, 0), [("t/Drama", "changed_back")])


def test_an_edit_that_the_file_overwrites_removes_or_brings_back_is_listed(load, edit, scope):
    edit(locations=["B"])
    assert load(row(room="C"))["undone"][0]["detail"].endswith("changes it again. Here: B. In the file: C")
    write(scope, deleted(*DRAMA))
    assert undone(load(row(room="C"))) == [("t/Drama", "brought_back")]
    edit(staff=[])
    assert undone(load()) == [("t/Drama", "removed")]
    assert load(row())["undone"] == []


def test_an_edit_that_the_file_catches_up_with_is_not_undone(load, edit):
    edit(locations=["B"])
    assert load(row(room="B", start=11))["undone"] == []
    edit(name="Theatre", locations=["C"])
    assert counts(load(row("Theatre", "C", start=11))) == (0, 0, 0)
    report = load(row("Theatre"))
    assert (counts(report), report["undone"]) == ((0, 1, 0), [])


def test_a_merge_a_reemission_or_a_closed_day_is_no_edit_to_a_class(load, scope):
    merge_entities(scope=scope, kind="location", dropped="A", kept="B", form_id="f", by=OPERATOR)
    reemit_activities(
        scope=scope,
        versions={DRAMA.id: read_heads(scope, [DRAMA])[DRAMA].version},
        restore=False,
        by=OPERATOR,
    )
    term = {"name": "Spring", "first_day": "2027-02-01", "weeks": 3, "closed": ["2027-02-08"]}
    write(scope, change("term", "t/2027-02-01", term))
    report = load(row(room="C", start=11))
    assert (counts(report), report["undone"]) == ((0, 1, 0), [])


def test_an_edit_is_not_undone_while_its_row_is_skipped(load, edit, api, scope):
    edit(locations=["B"])
    api.put("bookings/b", booking("location:A"))
    pump(scope)
    report = load(row(), options=(*FIRST_DAY, "--on-clash", "skip"))
    assert (len(report["skipped"]), report["undone"]) == (1, [])
    assert undone(load(row(), options=(*FIRST_DAY, "--on-clash", "displace"))) == [
        ("t/Drama", "changed_back")
    ]


def test_a_source_from_before_rows_were_kept_finds_its_edits_in_the_change_sets(load, edit, scope):
    ImportedRow.objects.all().delete()
    assert load(row(room="B"))["undone"] == []
    edit(locations=["C"])
    write(scope, deleted("activity", "t/Class 0"))
    ImportedRow.objects.all().delete()
    report = load(row(room="B"))
    assert undone(report) == [("t/Class 0", "brought_back"), ("t/Drama", "changed_back")]
    assert report["undone"][1]["detail"].endswith("changes it back. Here: C. In the file: B")


def test_changed_dates_are_kept_while_their_dates_exist(excepted, load, scope):
    assert counts(load(row())) == (0, 0, 0)
    report = load(row(room="C", start=11), row("Art", "C", "", weeks="2-3", start=11))
    assert (counts(report), report["undone"]) == ((1, 1, 0), [])
    assert slots(scope)[:2] == ["B 2027-02-08T09:00-10:00", "C 2027-02-01T11:00-12:00"]
    [warning] = report["warnings"]
    assert "changes the time and rooms of Drama, but not for Mon 8 Feb 2027" in warning
    with pytest.raises(CommandError, match="resource_conflict"):
        load(row(), row("Art", "B", "", weeks="2"))

    report = load(row(day="Tue"), row("Art", "B", "", weeks="2"))

    assert [each["detail"].partition(". The file")[0] for each in report["undone"]] == [
        "had Mon 8 Feb 2027 changed here (Mon 8 Feb 2027, 09:00 to 10:00; B)",
        "had Mon 15 Feb 2027 cancelled here",
    ]
    assert not Activity.objects.filter(key="moved").exists()
    assert_sound(scope)


def test_a_skipped_row_keeps_its_changed_dates_and_their_rooms(excepted, load, api, scope):
    api.put("bookings/b", booking("location:A", at=hour(9, day=2)))
    pump(scope)
    report = load(row(day="Tue"), row("Art", "B", "", weeks="2"), options=(*FIRST_DAY, "--on-clash", "skip"))
    assert [each["in_the_way"] for each in report["skipped"]] == [
        ["booking:b/2027-02-02"],
        ["activity:moved"],
    ]
    assert report["undone"] == []


def test_a_class_that_goes_takes_its_changed_dates_and_says_so(excepted, load):
    report = load(row("Art", "B", "", weeks="2"))
    assert (counts(report), undone(report)) == ((1, 0, 1), [("t/Drama", "removed")])


def test_a_dated_class_keeps_a_cancelled_date(load_file, scope):
    dated = table("Drama,A,2027-02-01,09:00,10:00")
    load_file(dated)
    write(scope, activity(DRAMA.id, "A", name="Drama", skip=["2027-02-01"]))
    assert counts(load_file(dated)) == (0, 0, 0)
    assert (counts(load_file(dated.replace(",A,", ",B,"))), slots(scope)) == ((0, 1, 0), [])


@pytest.mark.parametrize(
    ("name", "tutor", "expected"),
    [
        ("Zoology", "Tutor 2", (1, 0, 1)),
        ("Zoology", "", (1, 0, 1)),
        ("Theatre Studies", "Tutor 1", (0, 1, 0)),
        ("Drama", "Tutor 2", (0, 1, 0)),
        ("DRAMA (part 1)", "Tutor 2", (0, 1, 0)),
    ],
)
def test_another_class_in_a_slot_is_no_renaming(load_file, name, tutor, expected):
    headings = "Name,Room,Staff,Day,Weeks,Start,End"
    load_file(table(row(), headings=headings), *FIRST_DAY)
    assert counts(load_file(table(row(name, tutor=tutor), headings=headings), *FIRST_DAY)) == expected


def test_another_terms_dates_give_a_warning(load, load_file):
    assert load(row(), options=("--first-day", "2028-01-31"))["warnings"] == [
        "The first day was Mon 1 Feb 2027 and is now Mon 31 Jan 2028. Classes ran from Mon 1 Feb 2027 to "
        "Mon 15 Feb 2027, and the file has them from Mon 31 Jan 2028 to Mon 14 Feb 2028. "
        "If this is another term, import it as a new source"
    ]
    for day, warnings in (("2027-05-03", 0), ("2027-05-10", 0), ("2028-05-01", 1)):
        assert len(load_file(table(f"Exam,A,{day},09:00,10:00"), "--source", "x")["warnings"]) == warnings


def test_a_preview_begins_with_what_is_undone_and_gives_calendar_dates(load, edit, api, scope):
    edit(locations=["B"])
    for id, room in (("Chess", "A"), ("Choir", "C")):
        api.put(f"bookings/{id}", booking(f"location:{room}", title=id, at=hour(9, day=22)))
    pump(scope)
    draft = draft_of(file(row(), row("Art", "C")), first_day=date(2027, 2, 8))

    tables = preview_tables(
        preview_of(plan_import(scope, "t", draft, on_clash="displace")), Upload.Kind.TIMETABLE
    )

    shown = {each.title: each.rows[0]["cols"] for each in tables}
    assert list(shown)[:3] == [
        "Edits made here that the file undoes: 1",
        "Rows that are skipped: 1",
        "Bookings that are displaced: 1",
    ]
    assert shown["Bookings that are displaced: 1"] == [
        "Chess",
        "A",
        "Mon 22 Feb 2027, 09:00 to 10:00",
        "Drama",
    ]
    assert shown["Changed: 6"] == ["Class 0", "Fri 5 Feb 2027", "Fri 12 Feb 2027", "row 4"]
