"""References are stored and sent as text, so each must print exactly as it always has."""

from datetime import date

import pytest

from timetabler_bridge.references import (
    ActivityRef,
    LocalRef,
    LocationRef,
    OccurrenceRef,
    StaffRef,
    occurrence_of,
    occurrence_owner,
    owner_of,
    resource_kind,
)

PREFIXES = {
    LocationRef: "location:",
    StaffRef: "staff:",
    LocalRef: "local:",
    ActivityRef: "activity:",
    OccurrenceRef: "booking:",
}
IDS = ["B1", "a:b", "a/b", ":", "/", "Salle é 1", "b/2027-03-01", *(f"{each}x" for each in PREFIXES.values())]


@pytest.mark.parametrize(("kind", "prefix"), PREFIXES.items())
def test_a_reference_prints_its_stored_text_and_only_its_own_kind_parses_it(kind, prefix):
    for id in IDS:
        assert str(kind(id)) == f"{kind(id)}" == prefix + id
        assert kind.parse(prefix + id) == kind(id)
        assert [each for each in PREFIXES if each.parse(prefix + id)] == [kind]
        assert [each for each in PREFIXES if each.matches(prefix + id)] == [kind]


@pytest.mark.parametrize("text", ["", "B1", "location", "Location:B1", " staff:s1", "share:k"])
def test_text_with_no_known_prefix_is_no_reference(text):
    assert [kind for kind in PREFIXES if kind.parse(text)] == []
    assert resource_kind(text) is None


def test_references_of_two_kinds_differ_although_their_ids_are_equal():
    assert len({kind("1") for kind in [*PREFIXES, *PREFIXES]}) == len(PREFIXES)


def test_rooms_staff_and_local_resources_are_resources_and_owners_are_not():
    kinds = [resource_kind(f"{prefix}staff:1") for prefix in PREFIXES.values()]
    assert kinds == [LocationRef, StaffRef, LocalRef, None, None]


def test_an_activity_is_its_own_owner_unless_it_stands_for_a_booking():
    assert owner_of("A1") == "activity:A1"
    assert owner_of("activity:A1") == "activity:activity:A1"
    assert owner_of("booking:b/2027-02-01") == "booking:b/2027-02-01"


def test_an_occurrence_gives_back_its_booking_and_its_date():
    for id in IDS:
        owner = occurrence_owner(id, date(2027, 2, 1))
        assert owner == f"booking:{id}/2027-02-01"
        assert occurrence_of(owner) == (id, date(2027, 2, 1))


@pytest.mark.parametrize(
    "owner",
    ["", "b/2027-02-01", "activity:b/2027-02-01", "booking:b", "booking:b/", "booking:b/2027-02-30"],
)
def test_any_other_owner_is_no_occurrence(owner):
    assert occurrence_of(owner) is None
