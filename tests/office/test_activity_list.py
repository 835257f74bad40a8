import pytest

from tests.admin.screens import words_of
from tests.office.test_forms import ACTIVITIES
from tests.support import activity, location, recorded_sql, staff, write
from tests.timetable.test_class_dates import SECOND, THIRD, moved, weekly


@pytest.fixture
def classes(campus, make_scope):
    rooms = [
        location("r1", name="Lab 1", aliases=["Wet Lab"], building="Mill"),
        location("r10", name="Lab 10"),
    ]
    write(
        campus,
        *rooms,
        staff("t7", name="Tutor Élan", aliases=["TE"]),
        weekly(SECOND, THIRD, name="Algebra", staff=["t7"]) | {"id": "101"},
        moved(of="101", room="r10"),
        activity("B", "r1", name="Botany", at=("2027-02-02T23:00", "2027-02-03T01:00")),
        activity("C", name="Chemistry", at=None),
    )
    write(make_scope(), location("r1", name="Elsewhere"), activity("Z", "r1", name="Zoology"))


def test_the_list_shows_each_class_once_in_words(clerk, campus, classes):
    page = clerk.get(f"{ACTIVITIES}/", {"scope": campus.key})

    assert [(row.name, *row.line) for row in page.context["cl"].result_list] == [
        (
            "Algebra",
            "Mondays",
            "09:00 to 10:00",
            "Room R",
            "Tutor Élan",
            "spring",
            "2 (1 changed, 1 cancelled)",
        ),
        ("Botany", "Tue 2 Feb 2027", "23:00 to 01:00 the next day", "Lab 1", "", "", "1"),
        ("Chemistry", "", "", "", "", "", "0"),
    ]
    assert "Algebra Mondays 09:00 to 10:00 Room R Tutor Élan" in words_of(page)


def test_a_class_is_found_by_its_rooms_and_people_on_any_date(clerk, classes):
    expected = {
        "lab 1": ["Botany"],
        "Lab  10": ["Algebra"],
        "wet lab": ["Botany"],
        "mill": ["Botany"],
        "lab": ["Algebra", "Botany"],
        "r1": ["Botany", "Zoology"],
        "ÉLAN": ["Algebra"],
        "te": ["Algebra"],
        "t7": ["Algebra"],
        "alg élan spring": ["Algebra"],
        "101": ["Algebra"],
        "botany élan": [],
        "(%": [],
    }

    def found(typed):
        return [row.name for row in clerk.get(f"{ACTIVITIES}/", {"q": typed}).context["cl"].result_list]

    assert {typed: found(typed) for typed in expected} == expected


def test_the_list_takes_the_same_queries_for_many_classes(clerk, campus, classes):
    def queries():
        with recorded_sql() as statements:
            assert clerk.get(f"{ACTIVITIES}/", {"q": "a"}).status_code == 200
        return len(statements)

    few = queries()
    for id in map(str, range(10)):
        write(campus, location(id), weekly(SECOND, locations=[id]) | {"id": id}, moved(f"m{id}", of=id))

    assert queries() == few
