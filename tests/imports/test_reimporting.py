import random

import pytest
from django.core.management import CommandError

from apps.timetable.models import Activity
from tests.enforcing import enforce
from tests.imports.files import DATED, counts, slots, table
from tests.support import change_sets


def row(name="Maths", room="A", day=1, hour=9):
    return f"{name},{room},2027-02-{day:02},{hour}:00,{hour + 1}:00"


def identities():
    return {each.key: (each.name, each.locations, each.occurrences) for each in Activity.objects.all()}


WEEK = [row(day=day) for day in range(1, 6)] + [row("Art", "B", day) for day in range(1, 6)]


@pytest.mark.parametrize("id", [None, "same"])
def test_the_order_of_rows_changes_no_identity(load_file, scope, id):
    def load(rows, *options):
        if id:
            return load_file(table(*(f"{each},{id}" for each in rows), headings=f"{DATED},Id"), *options)
        return load_file(table(*rows), *options)

    load(WEEK)
    first, shuffled = identities(), random.Random(1).sample(WEEK, len(WEEK))
    assert counts(load(shuffled)) == (0, 0, 0)
    assert counts(load(WEEK[1:])) == (0, 0, 1)
    assert identities().items() <= first.items()
    load([], "--confirm-removals")
    load(shuffled)
    assert identities() == first


@pytest.mark.parametrize("edit", [{"room": "C"}, {"hour": 14}, {"day": 20}, {"name": "Algebra"}])
def test_a_moved_or_renamed_class_with_no_id_is_updated(load_file, edit):
    load_file(table(*WEEK))
    before, edited = identities(), table(row(**{"day": 3} | edit), *WEEK[:2], *WEEK[3:])
    assert counts(load_file(edited)) == (0, 1, 0)
    assert [id for id, state in identities().items() if state != before[id]] == ["t/Maths~3"]
    assert counts(load_file(edited)) == (0, 0, 0)


def test_a_files_own_ids_are_kept_whatever_else_changes(load_file):
    headings = f"Id,{DATED}"
    load_file(table(f"x,{row()}", f"x~2,{row(day=2)}", headings=headings))
    report = load_file(
        table(f"x,{row('Art', 'B', 9)}", f"x~2,{row()}", f"x,{row(day=20)}", headings=headings)
    )
    assert counts(report) == (1, 2, 0)
    assert identities().keys() == {"t/x", "t/x~2", "t/x~3"}
    assert identities()["t/x~2"][2][0]["start"] == "2027-02-01T09:00:00Z"


@pytest.mark.parametrize("empty", ["", table(), "BEGIN:VCALENDAR\nEND:VCALENDAR"])
def test_an_empty_file_removes_nothing_unless_that_is_confirmed(load_file, empty):
    load_file(table(row()))
    assert "--confirm-removals" in load_file(empty, "--dry-run")["warnings"][-1]
    with pytest.raises(CommandError, match="removals_not_confirmed"):
        load_file(empty)
    assert counts(load_file(empty, "--confirm-removals")) == (0, 0, 1)


def test_a_fifth_may_go_unconfirmed_but_no_more(load_file):
    load_file(table(*WEEK))
    with pytest.raises(CommandError, match="remove 3 of the 10"):
        load_file(table(*WEEK[3:]))
    assert counts(load_file(table(*WEEK[2:]))) == (0, 0, 2)


def test_a_preview_lists_changes_and_clashes_with_other_sources_too(load_file):
    load_file(table(row("Exam", "C"), row("Resit", "C")), "--source", "exams")
    load_file(table(row(), row("Old", day=2)))

    report = load_file(
        table(row(room="C", hour=9), row("New", day=3), row("Twin", day=3)), "--dry-run", "--list"
    )

    assert report["changes"] == [
        "removed t/Old: Tue 2 Feb 2027, 09:00 to 10:00; A",
        "changed t/Maths: A -> C",
        "created t/New: Wed 3 Feb 2027, 09:00 to 10:00; A",
        "created t/Twin: Wed 3 Feb 2027, 09:00 to 10:00; A",
    ]
    assert sorted(report["clashes"]) == [
        "exams/Exam and t/Maths both have location:C at 2027-02-01 09:00",
        "exams/Resit and t/Maths both have location:C at 2027-02-01 09:00",
        "t/New and t/Twin both have location:A at 2027-02-03 09:00",
    ]
    assert report["warnings"][0].startswith("Pairs of activities that clash: 3 (row 3 with row 4, exams/")


def test_classes_with_one_share_key_do_not_clash(load_file):
    assert load_file(table(row(), row("Art")), "--map", "share_key=Room")["warnings"] == []


def test_under_enforcement_rows_swap_rooms_and_a_clash_stores_nothing(load_file, scope):
    enforce(scope)
    load_file(table(row(), row("Art", "B")))
    assert counts(load_file(table(row("Art", "A"), row(room="B")))) == (0, 2, 0)
    with pytest.raises(CommandError, match=r"t/Art and t/Maths both have location:B.*resource_conflict"):
        load_file(table(row("Art", "B"), row(room="B")))
    assert change_sets(scope).count() == 2
    assert slots(scope) == ["A 2027-02-01T09:00-10:00", "B 2027-02-01T09:00-10:00"]
