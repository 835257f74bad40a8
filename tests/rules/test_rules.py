"""The rules that bind self-service users, and whose bookings they may touch."""

from datetime import UTC, date, datetime

import pytest

from apps.booking.catalogue.merges import merge_resources
from apps.booking.models import Booking
from apps.booking.rules.rulebook import Rulebook, RuleBroken
from apps.core.errors import NotAllowedNow, NotFound
from apps.core.models import AuditEntry
from tests.booking.campus import at
from tests.rules.people import WEEKLY, Person, group
from tests.support import OPERATOR, recorded_sql
from timetabler_bridge.states import Period

WEEKDAYS = {day: [8 * 60, 18 * 60] for day in ("mon", "tue", "wed", "thu", "fri")}


def times(start, end):
    return {"start": start, "end": end}


def refusal(call, *rooms, **fields):
    with pytest.raises(RuleBroken) as caught:
        call(*rooms, **fields)
    return caught.value


def broken(call, *rooms, **fields):
    return refusal(call, *rooms, **fields).details["rule"]


def test_the_standard_rules_bind_a_room_in_no_group_but_never_a_key(rooms, asker, api):
    api.put("resources/van", {"name": "Van"})
    absurd = {
        "opening_hours": at("02-07", 3),
        "past": times("2019-02-04T09:00", "2019-02-04T10:00"),
        "longest": times("2026-12-01T09:00", "2027-11-30T09:00"),
        "horizon": at("12-02"),
    }
    for rule, when in absurd.items():
        assert broken(asker.book, rooms.A, **when) == rule
    assert broken(asker.book, rooms.A, "local:van") == "rooms_only"
    assert not Booking.objects.exists()
    assert asker.book(rooms.A, **at("12-01")).status == "confirmed"
    for rule, when in absurd.items():
        rooms.book(rooms.B if rule == "longest" else rooms.C, key=rule, rrule=None, **when)


@pytest.mark.parametrize(
    ("rules", "refused", "allowed", "words"),
    [
        ({"hours": WEEKDAYS}, at("02-04", 17, 2), at("02-04", 17), "Open Monday to Friday 08:00 to 18:00"),
        ({"hours": WEEKDAYS}, at("02-06"), at("06-03", 8), "“Opening hours”"),
        ({"hours": WEEKDAYS}, at("02-04", 8) | {"setup_minutes": 5}, at("02-04", 8), "“Opening hours”"),
        (
            {"hours": {"sat": [18 * 60, 26 * 60]}},
            times("2027-03-27T22:00", "2027-03-28T02:01"),
            times("2027-03-27T22:00", "2027-03-28T02:00"),  # The clocks go forward at 01:00.
            "Saturday 18:00 to 02:00 the next day",
        ),
        (
            {"notice_hours": 33},
            times("2026-12-02T08:59", "2026-12-02T10:00"),
            times("2026-12-02T09:00", "2026-12-02T10:00"),
            "at least 1 day 9 hours before the start (“Notice”",
        ),
        ({"horizon_days": 65}, {"rrule": WEEKLY}, {}, "at most 65 days ahead"),
        ({"horizon_days": 400}, times("2028-01-06T09:00", "2028-01-06T10:00"), at("12-02"), "400 days"),
        ({"longest_minutes": 90}, {"clear_minutes": 31}, {"clear_minutes": 30}, "at most 1 hour 30 minutes"),
        (
            {"later_dates_from": date(2027, 2, 5), "later_dates_open_on": date(2026, 12, 2)},
            at("02-05"),
            {},
            "Dates from Fri 5 Feb 2027 can be booked only from Wed 2 Dec 2026",
        ),
    ],
)
def test_a_refusal_names_the_rule_the_group_and_the_limit(rooms, asker, rules, refused, allowed, words):
    halls = group(rooms.scope, rooms.A, **rules)
    error = refusal(asker.book, rooms.A, **refused)
    assert (error.code, error.details["group"]) == ("rule_broken", halls.pk)
    for part in ("Room A cannot be booked for", words, "a rule of Halls"):
        assert part in str(error)
    assert asker.book(rooms.A, **allowed).status == "confirmed"


def test_later_dates_open_on_their_day(rooms, asker, calendar_clock):
    group(rooms.scope, rooms.A, later_dates_from=date(2027, 2, 1), later_dates_open_on=date(2026, 12, 2))
    assert "Dates from Mon 1 Feb 2027" in " ".join(Rulebook(rooms.scope).in_words(rooms.A))
    calendar_clock.time = datetime(2026, 12, 2, tzinfo=UTC)
    assert "Dates from" not in " ".join(Rulebook(rooms.scope).in_words(rooms.A))
    assert asker.book(rooms.A).status == "confirmed"


def test_only_new_time_is_judged(campus, asker):
    asker.book(campus.A, rrule=WEEKLY, **at("02-04", 9, 3))
    group(campus.scope, campus.A, campus.B, hours={})
    asker.patch(title="Go")
    asker.patch(**at("02-04", 10))
    asker.change("02-11", title="Final")
    asker.cancel("02-18")
    asker.cancel(**{"from": "2027-02-25"})
    assert campus.held() == ["02-04 10:00 A", "02-11 10:00 A"]
    assert refusal(asker.patch, clear_minutes=5).details["dates"] == [date(2027, 2, 4), date(2027, 2, 11)]
    assert broken(asker.patch, resources=[campus.B]) == "opening_hours"
    assert broken(asker.change, "02-11", **at("02-11", 11)) == "opening_hours"
    assert broken(asker.change, "02-18") == "opening_hours"
    asker.change("02-18", resources=[campus.C])
    asker.cancel()
    assert broken(asker.patch, bring_back=True) == "opening_hours"


def test_a_date_that_is_over_stays_as_it_was(rooms, asker, calendar_clock):
    asker.book(rooms.A, rrule=WEEKLY)
    asker.change("02-25", **at("02-05"))
    calendar_clock.time = datetime(2027, 2, 6, tzinfo=UTC)
    attempts = (
        lambda: asker.cancel("02-04"),
        lambda: asker.cancel("02-25"),
        lambda: asker.change("02-04", **at("02-09")),
        lambda: asker.patch(title="Go"),
        asker.cancel,
    )
    for attempt in attempts:
        with pytest.raises(NotAllowedNow, match="That date is over"):
            attempt()
    asker.cancel(**{"from": "2027-02-11"})
    assert rooms.held() == ["02-04 09:00 A"]


def test_a_room_is_bound_by_its_building_its_parts_its_wholes_and_what_was_merged_into_it(rooms, asker):
    scope = rooms.scope
    rooms.set_room("hall", parts=["A", "B"])
    rooms.set_room("D", building="Old  library")
    rooms.set_room("E")
    group(scope, rooms.A, name="East")
    group(scope, "local:hall", name="Whole")
    group(scope, rooms.C, name="Library", buildings=["old Library"], longest_minutes=30)
    group(scope, "local:E", name="Strict", longest_minutes=15)
    merge_resources(scope=scope, dropped="C", kept="E", by=OPERATOR)
    rulebook = Rulebook(scope)
    bound = {id: [each.name for each in rulebook.groups_of(f"local:{id}")] for id in ("hall", *"ABDE")}
    assert bound == {
        "hall": ["East", "Whole"],
        "A": ["East", "Whole"],
        "B": ["Whole"],
        "D": ["Library"],
        "E": ["Library", "Strict"],
    }
    assert "Strict" in str(refusal(asker.book, "local:E", end="2027-02-04T09:20"))


def test_many_rooms_are_judged_in_three_queries(rooms, approver):
    group(rooms.scope, rooms.A, hours={})
    group(rooms.scope, rooms.B, name="Theatres", approvers=[approver])
    periods = [Period(*(datetime(2027, 2, day, hour, tzinfo=UTC) for hour in (9, 10))) for day in (4, 11)]
    rulebook = Rulebook(rooms.scope)
    with recorded_sql() as statements:
        rulings = rulebook.rulings([rooms.A, rooms.B, rooms.C], periods)
    assert len(statements) == 3
    told = [(each.breach and each.breach.rule, each.needs_approval) for each in rulings.values()]
    assert told == [("opening_hours", False), (None, True), (None, False)]
    assert rulebook.in_words(rooms.B)[-2:] == [
        "Open every day 07:00 to 23:00.",
        "A booking needs approval (Theatres).",
    ]


def test_a_booking_is_its_makers_alone(rooms, asker):
    booking = asker.book(rooms.A, rrule=WEEKLY, organiser={"name": "Chess Society"})
    asker.patch(title="Go", organiser=None)
    booking.refresh_from_db()
    assert booking.organiser.account == asker.user
    assert AuditEntry.objects.get(action="booking.create").actor == f"Account {asker.user.pk}"
    other = Person(rooms.scope)
    attempts = (
        lambda: other.book(rooms.B),
        lambda: other.book(rooms.B, version=1),
        lambda: other.patch(title="Mine", version=9),
        lambda: other.change("02-11", title="Mine"),
        lambda: other.cancel("02-11"),
        other.cancel,
    )
    for attempt in attempts:
        with pytest.raises(NotFound):
            attempt()
    assert rooms.status()["version"] == 2


def test_a_booking_made_for_somebody_is_theirs_and_naming_them_again_keeps_their_account(rooms):
    named = {"name": "Organiser 1", "email": "one@example.org"}
    person = Person(rooms.scope, first_name="Organiser 1", email="one@example.org")
    rooms.book(organiser=named | {"name": "Chess Society"})
    assert person.patch(title="Go").organiser.name == "Chess Society"
    person.book(rooms.B, key="own")
    rooms.api.patch("bookings/own", {"version": 2, "organiser": named})
    assert Booking.objects.get(key="own", version=2).organiser.account == person.user
