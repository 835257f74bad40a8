import pytest

from timetabler_bridge.resolver import MAX_NEAR, AmbiguousName, Named, Resolver, in_building

LAB = Named("lab", "Physics Lab", ["Salle Ampère"])


def knowing(*names):
    return Resolver(Named(name, name) for name in names)


@pytest.mark.parametrize(
    "text",
    ["lab", "LAB", "physics  lab", " Physics\xa0Lab", "Phy\u200bsics Lab", "salle ampe\u0300re", "\uff4cab"],
)
def test_an_id_name_or_alias_is_known_in_any_case_spacing_or_unicode_form(text):
    assert Resolver([LAB]).resolve(text) == "lab"


def test_an_exact_id_wins_and_two_other_candidates_are_an_error_that_names_both():
    rooms = Resolver([LAB, Named("Physics Lab", "Physics Lab")])
    assert rooms.resolve("Physics Lab") == "Physics Lab"
    assert len(rooms.namesakes("Physics Lab")) == 2
    with pytest.raises(AmbiguousName, match=r"could be Physics Lab or Physics Lab \(lab\)"):
        rooms.resolve("physics lab")


@pytest.mark.parametrize(
    "pair",
    [
        ("1.1", "1.10"),
        ("1", "1.00"),
        ("7", "007"),
        ("B1-01", "B1.01"),
        ("B101", "B1.01"),
        ("B1.1", "B1.01"),
        ("Room 12", "12"),
        ("B1.03", "Auditorium B1.03"),
        ("Mill 2.14", "Mill 2.14 - Teaching Studio"),
        ("Great Hall", "Graet Hall"),
        ("Great Hall", "The Great Hall"),
        ("Auditorio 1", "Auditório 1"),
        ("Smith, Jane", "Dr Jane Smith"),
    ],
)
def test_a_likely_slip_is_near_and_does_not_resolve(pair):
    for known, typed in (pair, pair[::-1]):
        assert knowing(known).resolve(typed) is None
        assert [each.id for each in knowing(known).near(typed)] == [known]


@pytest.mark.parametrize(
    "pair",
    [
        ("1", "10"),
        ("B1.01", "B1.02"),
        ("1.11", "11.1"),
        ("Lab A", "Lab B"),
        ("Lab 1 - East", "Lab 1 - West"),
        ("Mill B1.03", "North B1.03"),
        ("12", "Seminar Room 12"),
        ("Tutor 1", "Tutor 11"),
        ("Lecture Theatre 1", "Lecture Theatre 2"),
        ("North Hall", "South Hall"),
    ],
)
def test_neighbours_are_not_near(pair):
    assert knowing(pair[0]).near(pair[1]) == []


def test_near_matches_are_few_and_include_what_was_learnt_later():
    rooms = knowing("A")
    assert rooms.near("B 1") == []
    for sign in "-._/:":
        rooms.add(Named(f"B{sign}1", f"B{sign}1"))
    assert len(rooms.near("B 1")) == MAX_NEAR


def test_a_building_goes_before_a_name_once():
    names = [
        in_building(*each) for each in (("Mill", "12"), ("mill", "Mill 12"), ("Mill", "Miller"), ("", "12"))
    ]
    assert names == ["Mill 12", "Mill 12", "Mill Miller", "12"]
