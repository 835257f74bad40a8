"""The checker on real tables with displaced bookings and changed dates: whole, and once falsified."""

import msgspec
import pytest

from apps.core.db.sql import run_sql
from tests.acceptance.sites import JUDGED, NINE, Site
from tests.enforcing import pump
from tests.support import activity, change, deleted, location, term
from timetabler_bridge.acceptance.checker import enforcement
from timetabler_bridge.acceptance.checker.facts import Facts, members_of

ALL = (*JUDGED, "lost_acknowledgement", "echo_loop", "token_order", "wrongful_displacement", "split_class")
CHOIR, CHESS = "booking:choir/2027-06-01", "booking:chess/2027-06-01"
SECOND = ("2027-06-08T09:00", "2027-06-08T10:00")
TIMES = {
    "dated": {"occurrences": [dict(zip(("start", "end"), at, strict=True)) for at in (NINE, SECOND)]},
    "weekly": {
        "term": "spring",
        "pattern": {"weeks": [1, 2], "days": ["tue"], "start": "09:00", "minutes": 60},
    },
}


def algebra(times="weekly", **state):
    return change("activity", "algebra", {"name": "Algebra", "locations": ["1"], **TIMES[times], **state})


def moved(room="2"):
    return activity(
        "moved", room, at=NINE, name="Algebra", replaces={"activity": "algebra", "date": "2027-06-01"}
    )


@pytest.fixture
def site(transactional_db, scope, api):
    site = Site(scope, api)
    site.write(term(first_day="2027-05-31", breaks=[], closed=[]))
    site.book("choir", "location:2", rrule="FREQ=WEEKLY;COUNT=2")
    site.book("chess", "location:3")
    pump(scope)
    return site


@pytest.mark.parametrize("times", TIMES)
def test_a_sound_history_of_changed_dates_and_displacement_breaks_nothing(site, times):
    site.write(algebra(times))
    site.write(algebra(times, skip=["2027-06-01"]), moved(), displace=True)
    site.write(algebra(times, skip=["2027-06-08", "2027-06-01"], name="Linear algebra"))
    assert site.broken(ALL) == {}
    assert site.facts().booking.displaced == {CHOIR: "activity:moved"}
    site.write(algebra(times, skip=["2027-06-08"]))
    pump(site.scope)
    site.book("choir", "location:2", day="2027-06-01", version=3)
    pump(site.scope)
    site.write(algebra(times, skip=["2027-06-01"]), moved("hall"), displace=True)
    site.write(deleted("activity", "algebra"))
    assert site.broken(ALL) == {}
    assert sorted(site.facts().booking.displacement_notices) == [CHESS, CHOIR, CHOIR]


def test_new_parts_that_displace_a_booking_break_nothing(site):
    site.write(algebra())
    site.write(location("1", parts=["3"]), displace=True)
    assert site.broken(ALL) == {}
    assert site.facts().booking.displaced == {CHESS: "activity:algebra"}


def last(facts, key):
    return members_of(facts.delivered[-1].envelope)[key]


def also_displace_chess(facts):
    extra = last(facts, f"activity:{CHOIR}") | {"aggregate_id": CHESS}
    facts.delivered[-1].envelope["members"].append(extra)


def replace_twice(facts):
    facts.delivered[-1].envelope["members"].append(last(facts, "activity:moved") | {"aggregate_id": "twin"})


FAULTS = [
    ("wrongful_displacement", "nobody asked", lambda f: f.told[-1].body.pop("displace")),
    ("lost_acknowledgement", "is not what request", lambda f: f.told[-1].body.pop("displace")),
    (
        "wrongful_displacement",
        f"{CHESS} is displaced at 6, and was no booking in the way",
        also_displace_chess,
    ),
    ("lost_acknowledgement", "is not what request", also_displace_chess),
    (
        "wrongful_displacement",
        "in the way of activity:algebra",
        lambda f: last(f, f"activity:{CHOIR}").update(displaced_by="activity:algebra"),
    ),
    (
        "wrongful_displacement",
        "activity:algebra is displaced",
        lambda f: last(f, "activity:algebra").update(displaced_by="activity:moved", state=None),
    ),
    ("wrongful_displacement", "was not told", lambda f: f.told[-1].reply.update(displaced=[])),
    ("wrongful_displacement", "has 0 notices", lambda f: f.booking.displacement_notices.clear()),
    ("wrongful_displacement", "has 2 notices", lambda f: f.booking.displacement_notices.append(CHOIR)),
    ("split_class", "does not skip", lambda f: last(f, "activity:algebra")["state"].pop("skip")),
    ("split_class", "does not skip", lambda f: last(f, "activity:algebra").update(state=None)),
    (
        "split_class",
        "holds a date that it skips",
        lambda f: last(f, "activity:algebra")["state"]["skip"].append("2027-06-08"),
    ),
    ("split_class", "replace one date", replace_twice),
]


def test_each_invariant_fails_when_it_is_broken(site):
    site.write(algebra())
    site.write(algebra(skip=["2027-06-01"]), moved(), displace=True)
    sound = msgspec.json.encode(site.facts())
    for name, message, falsify in FAULTS:
        falsify(facts := msgspec.json.decode(sound, type=Facts))
        assert message in "; ".join(getattr(enforcement, name)(facts))


def test_a_displaced_date_that_is_shown_as_merely_cancelled_is_caught(site):
    site.write(activity("exam", "3", at=NINE), displace=True)
    pump(site.scope)
    run_sql("UPDATE booking_occurrence SET reason = ''")
    assert site.broken(ALL) == {
        "wrongful_displacement": [f"{CHESS} is not shown as displaced by what took it in Kafka"]
    }


def test_a_change_of_one_date_that_moves_another_is_caught(site):
    site.book("choir", "location:1", day="2027-06-01", version=2)
    assert site.broken(ALL) == {}
    site.told[-1].route = "bookings/choir/occurrences/2027-06-08"
    assert site.broken(ALL) == {
        "lost_acknowledgement": ["version 2 of booking choir was not applied as asked"]
    }
