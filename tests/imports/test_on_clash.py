"""An import that skips the rows which cannot apply, or displaces the bookings in their way."""

import io
import random
from datetime import date

import pytest
from django.core.management import CommandError

from apps.core.errors import ResourceConflict
from apps.timetable.imports import loader
from apps.timetable.imports.admission import PreviewOutdated
from apps.timetable.imports.loader import apply_plan, plan_import
from apps.timetable.management.commands.import_timetable import Command
from apps.timetable.models import Activity, Term
from tests.enforcing import enforce, pump
from tests.imports.files import counts, draft_of, table
from tests.shared_bookings.tools import assert_sound, go_mirror_only, hour
from tests.support import OPERATOR, activity, booking, change_sets, location, stored_rows, write

SKIP, DISPLACE = ("--on-clash", "skip"), ("--on-clash", "displace")


def file(**rooms):
    """Each class in its room, or rooms, at nine on one day."""
    return table(*(f"{name},{room},2027-02-01,09:00,10:00" for name, room in rooms.items()))


def rooms(scope):
    return {each.name: "".join(each.locations) for each in Activity.objects.filter(scope=scope)}


def causes(report):
    return {each["name"]: each["cause"] for each in report["skipped"]}


@pytest.fixture
def term(scope, load_file):
    write(scope, *map(location, "ABCDEFGH"))
    enforce(scope)
    load_file(file(Art="A", Biology="B", Chemistry="C"))


@pytest.fixture
def book(api, scope):
    def place(id, *rooms, confirmed=True, **fields):
        reply = api.put(
            f"bookings/{id}", booking(*(f"location:{each}" for each in rooms), title=id, **fields)
        )
        assert reply.status_code == 202
        if confirmed:
            pump(scope)

    return place


def test_a_row_that_meets_a_booking_keeps_its_slot_and_so_blocks_the_next(term, load_file, book, scope):
    book("Chess", "D")
    changed = file(Art="D", Biology="A", Chemistry="E", Drama="C", English="B")
    with pytest.raises(CommandError, match="add --on-clash skip"):
        load_file(changed)
    untouched = stored_rows()
    dry_run = load_file(changed, *SKIP, "--dry-run")
    assert stored_rows() == untouched

    report = load_file(changed, *SKIP)

    assert report == dry_run
    assert (counts(report), report["activities"], report["warnings"]) == ((1, 1, 0), 5, [])
    assert rooms(scope) == {"Art": "A", "Biology": "B", "Chemistry": "E", "Drama": "C", "Chess": "D"}
    art, biology, english = report["skipped"]
    assert art == {
        "place": "row 2",
        "id": "t/Art",
        "name": "Art",
        "cause": "booking",
        "reason": "Room D is taken on Mon 1 Feb 2027, 09:00 to 10:00 by the booking 'Chess'.",
        "in_the_way": ["booking:Chess/2027-02-01"],
        "stays": True,
    }
    assert biology["reason"].endswith("by the class 'Art' (row 2, which is skipped too).")
    assert (english["in_the_way"], english["stays"]) == (["activity:t/Biology"], False)
    assert_sound(scope)


def test_other_dates_of_one_booking_are_not_called_other_bookings(term, load_file, book):
    book("Chess", "D", rrule="FREQ=WEEKLY;COUNT=2")
    weekly = table("Drama,D,2027-02-01;2027-02-08,09:00,10:00")
    [skipped] = load_file(weekly, *SKIP, "--confirm-removals")["skipped"]
    assert skipped["reason"].endswith("'Chess'. Other dates of that booking are in its way too.")


def test_skipped_rows_apply_once_their_obstacle_has_gone(term, load_file, book, api, scope):
    book("Chess", "D")
    changed = file(Art="D", Biology="A", Chemistry="C")
    assert len(load_file(changed, *SKIP)["skipped"]) == 2
    api.delete("bookings/Chess", version=2)
    pump(scope)
    report = load_file(changed, *SKIP)
    assert (counts(report), report["skipped"], report["undone"]) == ((0, 2, 0), [], [])


def test_the_order_of_rows_does_not_choose_between_rivals(term, load_file):
    wanted = {"Art": "B", "Biology": "A", "Chemistry": "C", "Ab": "C", "Ac": "A", "Yoga": "F", "Zoology": "F"}
    for seed in range(4):
        shuffled = dict(random.Random(seed).sample(sorted(wanted.items()), len(wanted)))
        report = load_file(file(**shuffled), *SKIP, "--dry-run")
        assert (counts(report), causes(report)) == (
            (1, 2, 0),
            dict.fromkeys(["Ab", "Ac", "Zoology"], "class"),
        )


@pytest.mark.parametrize("choice", [SKIP, DISPLACE])
def test_what_cannot_be_displaced_is_skipped(term, load_file, book, scope, choice):
    closure = {"start": "2027-02-01T00:00", "end": "2027-02-02T00:00"}
    write(scope, location("D", closures=[closure]), location("E", archived=True), activity("exam", "F"))
    book("Chess", "G", confirmed=False)

    report = load_file(file(Art="D", Biology="E", Chemistry="F", Drama="G", English="H"), *choice)

    assert causes(report) == {
        "Art": "closure",
        "Biology": "archived",
        "Chemistry": "class",
        "Drama": "pending",
    }
    assert report["skipped"][0]["reason"] == "Room D is closed, Mon 1 Feb 2027."
    assert (counts(report), report["displaced"]) == ((1, 0, 0), [])
    pump(scope)
    assert_sound(scope)


def test_a_hall_is_in_the_way_of_its_parts_and_a_shared_place_of_nothing(term, load_file, book, scope):
    write(scope, location("Hall", parts=["D", "E"]), location("Online", exclusive=False))
    pump(scope)
    book("Fair", "Hall")
    report = load_file(file(Art="D", Biology="Online", Chemistry="Online"), *SKIP)
    assert (counts(report), causes(report)) == ((0, 2, 0), {"Art": "booking"})
    assert report["skipped"][0]["reason"].startswith("Room D is taken")

    report = load_file(file(Art="Hall", Biology="Online", Chemistry="Online"), *SKIP)
    assert report["skipped"][0]["reason"].startswith("Room Hall is taken")


def test_a_booking_is_displaced_only_for_a_row_that_applies(term, load_file, book, api, scope):
    book("Chess", "D", rrule="FREQ=WEEKLY;COUNT=2")
    book("Choir", "E")
    changed = file(Art="D", Biology='"E,C"', Chemistry="C")
    dry_run = load_file(changed, *DISPLACE, "--dry-run")

    report = load_file(changed, *DISPLACE)

    assert (report, causes(report)) == (dry_run, {"Biology": "class"})
    assert report["displaced"] == [
        {
            "owner": "booking:Chess/2027-02-01",
            "title": "Chess",
            "room": "Room D",
            "start": "2027-02-01T09:00:00Z",
            "end": "2027-02-01T10:00:00Z",
            "when": "Mon 1 Feb 2027, 09:00 to 10:00",
            "taken_by": "t/Art",
            "taken_by_name": "Art",
        }
    ]
    pump(scope)
    owners = [row["owner"] for row in api.occupancy() if row["owner"].startswith("booking:")]
    assert sorted(owners) == ["booking:Chess/2027-02-08", "booking:Choir/2027-02-01"]
    assert_sound(scope)


def test_a_booking_that_is_being_changed_is_not_displaced(term, load_file, book, scope):
    book("Chess", "D")
    book("Chess", "D", version=2, at=hour(14), confirmed=False)
    report = load_file(file(Art="D", Biology="E", Chemistry="C"), *DISPLACE)
    assert (counts(report), causes(report), report["displaced"]) == ((0, 1, 0), {"Art": "pending"}, [])


@pytest.mark.parametrize(
    ("on_clash", "as_previewed", "skipped", "displaced"),
    [
        ("skip", False, ["Art", "Biology"], []),
        ("displace", False, [], ["Chess", "Choir"]),
        ("displace", True, ["Biology"], ["Chess"]),
    ],
)
def test_a_booking_that_comes_after_the_plan(term, book, scope, on_clash, as_previewed, skipped, displaced):
    book("Chess", "D")
    plan = plan_import(scope, "t", draft_of(file(Art="D", Biology="E", Chemistry="F")), on_clash=on_clash)
    book("Choir", "E")

    done = apply_plan(plan=plan, by=OPERATOR, as_previewed=as_previewed)

    assert ([each.name for each in done.skipped], [each.title for each in done.displaced]) == (
        skipped,
        displaced,
    )
    assert done.updated == 3 - len(skipped)
    assert_sound(scope)


def test_a_booking_that_goes_after_the_plan_is_not_reported_as_displaced(term, book, api, scope):
    book("Chess", "D")
    plan = plan_import(scope, "t", draft_of(file(Art="D", Biology="B", Chemistry="C")), on_clash="displace")
    api.delete("bookings/Chess", version=2)
    pump(scope)
    assert (len(plan.comparison.summary.displaced), apply_plan(plan=plan, by=OPERATOR).displaced) == (1, [])


def test_an_edit_that_comes_after_the_plan_is_not_overwritten_unreported(term, scope):
    draft = draft_of(file(Art="D", Biology="B", Chemistry="C"))
    plan = plan_import(scope, "t", draft, on_clash="skip")
    write(scope, activity("t/Art", "E", name="Art"))
    with pytest.raises(PreviewOutdated, match="The class 'Art' has been changed"):
        apply_plan(plan=plan, by=OPERATOR, as_previewed=True)
    assert [each.name for each in apply_plan(plan=plan, by=OPERATOR).undone] == ["Art"]


def test_a_report_is_printed_in_an_ascii_locale(term, scope, tmp_path, monkeypatch):
    (path := tmp_path / "t").write_bytes(file(Art="A", Biology="B", Chemistry="C", Café="A").encode())
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    monkeypatch.setattr("django.db.connections.close_all", lambda: None)
    Command().run_from_argv(["manage.py", "import_timetable", str(path), "--scope", scope.key, *SKIP])
    assert "row 5: 'Café' is not created. Room A is taken on" in output.buffer.getvalue().decode()


def test_planning_again_has_a_bound(term, book, monkeypatch, scope):
    monkeypatch.setattr(loader, "MAX_PLANS", 1)
    book("Chess", "D", confirmed=False)
    plan = plan_import(scope, "t", draft_of(file(Art="D", Biology="E", Chemistry="C")), on_clash="skip")
    with pytest.raises(ResourceConflict):
        apply_plan(plan=plan, by=OPERATOR)


def test_a_big_change_goes_in_change_sets_that_split_no_swap(term, load_file, book, scope, settings):
    settings.BRIDGE_MAX_MEMBERS = 2
    book("Chess", "G", confirmed=False)
    written = change_sets(scope).count()

    report = load_file(file(Art="D", Biology="C", Chemistry="B", Drama="A", English="G", French="H"), *SKIP)

    assert (counts(report), causes(report)) == ((2, 3, 0), {"English": "pending"})
    assert change_sets(scope).count() == written + 3
    assert rooms(scope) == {"Art": "D", "Biology": "C", "Chemistry": "B", "Drama": "A", "French": "H"}
    with pytest.raises(CommandError, match="with the 2 that it changes places with is too large"):
        load_file(file(Art="C", Biology="B", Chemistry="D", Drama="A", French="H"), *SKIP)


def test_a_skipped_class_keeps_its_term_when_the_first_day_changes(term, load_file, book, scope):
    weekly = table(
        "Yoga,D,Mon,1,09:00,10:00", "Zoology,E,Mon,1,09:00,10:00", headings="Name,Room,Day,Weeks,Start,End"
    )
    load_file(weekly, "--source", "w", "--first-day", "2027-02-01")
    book("Chess", "D", at=hour(9, day=8))
    assert causes(load_file(weekly, "--source", "w", "--first-day", "2027-02-08", *SKIP)) == {
        "Yoga": "booking"
    }
    assert Term.objects.count() == 2
    load_file(weekly, "--source", "w", "--first-day", "2027-02-08", *DISPLACE)
    assert Term.objects.get().first_day == date(2027, 2, 8)


@pytest.mark.parametrize(("choice", "room"), [(SKIP, "A"), (DISPLACE, "D")])
def test_a_mirror_follows_classes_that_clash_but_minds_its_bookings(
    term, load_file, book, scope, choice, room
):
    book("Chess", "D")
    go_mirror_only(scope)

    report = load_file(file(Art="D", Biology="C", Chemistry="C"), *choice)

    assert rooms(scope).items() >= {"Art": room, "Biology": "C", "Chemistry": "C"}.items()
    assert len(report["skipped"] + report["displaced"]) == 1
    assert report["warnings"] == ["Pairs of activities that clash: 1 (row 3 with row 4)"]
