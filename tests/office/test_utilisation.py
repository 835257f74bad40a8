import csv
import io

import pytest

from tests.enforcing import enforce
from tests.office.campus import closure, hall, on
from tests.support import activity, booking, deliver, location, write

WEEK = {"first_day": "2027-02-01", "last_day": "2027-02-07", "opens": "09:00", "closes": "17:00"}


def open_page(client, **query):
    return client.get("/admin/utilisation/", WEEK | query)


def lines(client, **query):
    return list(
        csv.DictReader(io.StringIO(open_page(client, format="csv", **query).content.decode("utf-8-sig")))
    )


def figures(client, **query):
    return {
        line["Room"] or line["Building"] or line["Row"]: (
            float(line["Hours used"]),
            float(line["Hours open"]),
        )
        for line in lines(client, **query)
    }


def test_a_hall_and_its_halves_count_once_in_their_building(clerk, campus):
    write(
        campus,
        *hall(west={"building": ""}),
        activity("A", "hall"),
        activity("B", "east", at=on("02-02", "09:00", "11:00")),
        activity("C", "west", at=on("02-02", "10:00", "11:30")),
    )
    deliver(campus)
    assert figures(clerk, building="MAIN") == {
        "Room east": (3, 40),
        "Room west": (2.5, 40),
        "Room hall": (3.5, 40),
        "Main": (5.5, 80),
        "Total": (5.5, 80),
    }
    heat = dict(open_page(clerk, building="Main").context["by_hour"])
    assert [figure.percent for figure in heat["Tuesday"][:4]] == [50, 100, 25, 0]


def test_shared_slots_and_clashes_count_once_and_only_open_time_counts(clerk, campus):
    write(
        campus,
        *(activity(id, "R", share_key="exam") for id in "AB"),
        activity("C", "R", at=on("02-01", "07:00", "10:30")),
        activity("D", "R", at=on("02-06", "09:00", "10:00")),
        activity("E", "S", at=("2027-01-20T00:00", "2027-02-20T00:00")),
        location("Online", exclusive=False),
        location("Old", archived=True),
    )
    shut = [closure("02-02T00:00", "02-03T12:00"), closure("02-03T10:00", "02-03T13:00")]
    write(
        campus, location("S", closures=shut), location("T", closures=[closure("01-01T00:00", "03-01T00:00")])
    )
    deliver(campus)
    found = figures(clerk)
    assert found == {"Room R": (1.5, 40), "Room S": (28, 28), "Room T": (0, 0)} | dict.fromkeys(
        ["Building", "Total"], (29.5, 68)
    )
    assert figures(clerk, weekdays=["mon", "sat"], opens="08:30")["Room R"] == (3, 17)
    assert "Not open" in open_page(clerk).text


def test_a_request_counts_only_once_it_is_confirmed(clerk, campus, api):
    enforce(campus)
    api.put("resources/hut", {"name": "Hut", "capacity": 5})
    api.put("bookings/own", booking("local:hut"))
    api.put("bookings/pending", booking("location:R"))
    found = figures(clerk)
    assert (found["Hut"], found["Room R"]) == ((1, 40), (0, 40))


@pytest.mark.parametrize(("day", "hours"), [("2027-03-28", 23), ("2027-10-31", 25)])
def test_a_day_when_the_clocks_change_is_open_for_its_real_hours(clerk, campus, day, hours):
    write(campus, activity("A", "R", at=("2027-03-01T00:00", "2027-12-01T00:00")))
    deliver(campus)
    found = figures(clerk, first_day=day, last_day=day, weekdays="sun", opens="00:00", closes="00:00")
    assert found["Room R"] == (hours, hours)


def test_a_period_with_no_open_day_says_so(clerk):
    assert "No room is open" in open_page(clerk, first_day="2027-02-06").text


def test_names_in_the_file_are_never_formulas(clerk, campus):
    write(campus, location("X", name='=SUM(1,"2")', building="@home"))
    deliver(campus)
    room = lines(clerk, building="@home")[-1]
    assert (room["Room"], room["Building"]) == ('\'=SUM(1,"2")', "'@home")
