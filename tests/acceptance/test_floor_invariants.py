"""The checker on real tables with divisible rooms and closures: whole, and after the product has failed."""

import pytest

from apps.core.db.sql import run_sql
from apps.timetable.catalogue.merges import merge_entities
from tests.acceptance.sites import JUDGED, NINE, ROOMS, Site
from tests.enforcing import pump
from tests.protocol import protections
from tests.support import (
    OPERATOR,
    activity,
    deleted,
    location,
    staff,
    term,
)
from timetabler_bridge.acceptance.checker import invariants


def hours(start, end):
    return f"2027-06-01T{start}", f"2027-06-01T{end}"


def closed(start, end, **more):
    return [dict(zip(("start", "end"), hours(start, end), strict=True), **more)]


@pytest.fixture
def site(transactional_db, scope, api):
    return Site(scope, api)


def test_a_sound_history_of_parts_and_closures_breaks_nothing(site):
    site.write(activity("a", "1+2", at=NINE), activity("b", "hall", "3", at=hours("11:00", "12:00")))
    site.book("beside", "location:3")
    pump(site.scope)
    site.write(
        location("2", closures=closed("08:00", "10:00", reason="Paint") * 2, features=["b", "a", "b"]),
        location("1", building="North", aliases=["One"], parts=[], closures=[]),
        staff("t", aliases=["Dr T"], closures=closed("14:00+02:00", "15:00")),
        term(archived=True),
        term("autumn", archived=False),
    )
    site.write(activity("a", "2", at=hours("09:30", "10:30")))  # It gains only what is after the closure.
    site.write(location("4"), location("3", parts=["4"]))
    site.write(deleted("location", "1+2"))
    site.write(deleted("location", "4"))
    assert site.broken() == {}
    assert site.facts().timetabler.states["location:hall"]["parts"] == ["1", "2", "3"]


def test_a_class_that_a_merge_moves_into_a_closure_takes_no_new_time(site):
    site.write(
        location("twin"), activity("a", "twin", at=NINE), location("3", closures=closed("08:00", "12:00"))
    )
    merge_entities(scope=site.scope, kind="location", dropped="twin", kept="3", form_id="f", by=OPERATOR)
    assert site.broken(JUDGED) == {}


def test_closed_time_that_passes_between_a_class_and_its_changed_date_is_not_new(site):
    whole = activity("a", "3", at=NINE)
    skipping = whole | {"state": whole["state"] | {"skip": ["2027-06-01"]}}
    changed = activity("a-moved", "3", at=hours("09:30", "10:00"))
    changed["state"]["replaces"] = {"activity": "a", "date": "2027-06-01"}
    site.write(whole)
    site.write(location("3", closures=closed("09:30", "12:00")))
    site.write(skipping, changed)
    site.write(whole, deleted("activity", "a-moved"))
    assert site.broken() == {}


@pytest.mark.parametrize(("taken", "booked", "shared"), [("1", "hall", "1"), ("2+3", "1+2", "2")])
def test_a_hall_booked_over_its_half_is_caught_though_it_was_mended(site, monkeypatch, taken, booked, shared):
    protections.claims_stop_at_the_room_named(monkeypatch)
    site.write(activity("a", taken, at=NINE))
    site.book("over", f"location:{booked}")
    pump(site.scope)
    site.write(deleted("activity", "a"), deleted("activity", "booking:over/2027-06-01"))
    assert site.broken() == {
        "double_booking": [f"booking:over/2027-06-01 is over activity:a on location:{shared} at 3"]
    }


def test_a_clash_is_judged_by_the_parts_that_rooms_had_at_the_time(site, monkeypatch):
    site.write(activity("a", "1+2", at=NINE), activity("b", "3", at=NINE))
    protections.new_parts_reserve_nothing(monkeypatch)
    site.write(location("1+2", parts=["1", "2", "3"]))
    site.write(location("1+2", parts=["1", "2"]))
    assert site.broken() == {
        "double_booking": ["activity:a is over activity:b on location:3 at 3"],
        "unclaimed_allocation": [
            f"change set {n} has no confirmed reservation for its owners" for n in (3, 4)
        ],
    }


def test_a_lost_claim_on_a_part_is_caught(site):
    site.write(activity("a", "hall", at=NINE))
    pump(site.scope)
    part = "SELECT id FROM ledger_claimable WHERE scope_id = %s AND key = 'location:2'"
    run_sql(f"DELETE FROM ledger_claim WHERE resource_id = ({part})", [site.scope.pk])
    assert site.broken() == {"unclaimed_allocation": ["activity:a has location:2 with no claim"]}


def test_a_claim_on_what_is_no_longer_a_part_is_caught(site, monkeypatch):
    site.write(activity("a", "1+2", at=NINE))
    protections.new_parts_reserve_nothing(monkeypatch)
    site.write(location("1+2", parts=["1"]))
    assert site.broken()["orphaned_claim"] == ["activity:a claims location:2 with no allocation"]


@pytest.mark.parametrize(("shut", "booked"), [("2", "2"), ("2", "hall"), ("hall", "2"), ("2+3", "1+2")])
def test_a_command_that_enters_a_closure_is_caught(site, monkeypatch, shut, booked):
    protections.commands_ignore_closures(monkeypatch)
    site.book("late", f"location:{booked}")
    [room] = (each for each in ROOMS if each["id"] == shut)
    site.write(room | {"state": room["state"] | {"closures": closed("09:59", "11:00")}})
    pump(site.scope)
    site.write(room)
    assert site.broken() == {
        "closed_time": [f"booking:late/2027-06-01 takes new time in a closure of location:{shut} at 3"]
    }


def test_a_class_that_grows_within_a_closure_is_caught(site, monkeypatch):
    site.write(staff("t"), activity("a", staff=["t"], at=NINE))
    site.write(staff("t", closures=closed("08:00", "12:00")))
    protections.writes_ignore_closures(monkeypatch)
    site.write(activity("a", staff=["t"], at=hours("09:00", "10:01")))
    assert site.broken() == {"closed_time": ["activity:a takes new time in a closure of staff:t at 4"]}


@pytest.mark.parametrize("table", ["timetable_location", "booking_resource"])
@pytest.mark.parametrize("column", ["parts = '{}'", "closures = '[]'", "building = 'South'"])
def test_a_damaged_catalogue_is_drift(site, table, column):
    site.write(location("2+3", parts=["2", "3"], closures=closed("08:00", "09:00")))
    pump(site.scope)
    run_sql(f"UPDATE {table} SET {column} WHERE scope_id = %s AND name = 'Room 2+3'", [site.scope.pk])
    assert site.broken().keys() == {"unexplained_drift"}


def test_resource_bookings_own_hall_is_caught_over_its_half(site):
    for id, more in (("half", {}), ("other", {}), ("whole", {"parts": ["half"]})):
        assert site.api.put(f"resources/{id}", {"name": id, **more}).status_code == 200
    site.book("small", "local:other")
    site.book("large", "local:whole")
    assert (site.broken(), list(invariants.accepted_conflict(site.facts()))) == ({}, [])
    damage = "UPDATE booking_resource SET parts = '{half,other}' WHERE scope_id = %s AND key = 'local:whole'"
    run_sql(damage, [site.scope.pk])
    assert site.broken() == {
        "unclaimed_allocation": ["booking:large/2027-06-01 has local:other with no claim"]
    }
    assert "is stored over booking:large/2027-06-01 on local:other" in "; ".join(
        invariants.accepted_conflict(site.facts())
    )
