from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from apps.booking.series.recurrence import expand_series
from apps.core.errors import Invalid
from timetabler_bridge.parsers import parse_instant, parse_moment, parse_period
from timetabler_bridge.states import Period

LONDON = ZoneInfo("Europe/London")
HOUR = timedelta(hours=1)


def expand(rule, start="2027-02-01T09:00"):
    first = parse_instant(start, LONDON, "start")
    return expand_series(Period(first, first + HOUR), rule, LONDON, written=parse_moment(start, "start"))


@pytest.mark.parametrize(
    ("start", "rule", "expected"),
    [
        ("2027-03-22T09:00", "FREQ=WEEKLY;COUNT=2", ["03-22 09:00", "03-29 08:00"]),
        ("2027-03-22T10:00+01:00", "FREQ=WEEKLY;COUNT=2", ["03-22 09:00", "03-29 08:00"]),
        ("2027-03-27T01:30", "FREQ=DAILY;COUNT=3", ["03-27 01:30", "03-28 01:30", "03-29 00:30"]),
        ("2027-03-28T01:30", "FREQ=DAILY;COUNT=2", ["03-28 01:30", "03-29 00:30"]),
        ("2027-10-30T01:30", "FREQ=DAILY;COUNT=3", ["10-30 00:30", "10-31 00:30", "11-01 01:30"]),
        ("2027-10-31T01:30Z", "FREQ=DAILY;COUNT=2", ["10-31 01:30", "11-01 01:30"]),
        ("2027-02-01T09:00", " rrule:freq=weekly;byday=mo,we;count=2; ", ["02-01 09:00", "02-03 09:00"]),
        ("2027-01-31T09:00", "FREQ=MONTHLY;COUNT=2", ["01-31 09:00", "03-31 08:00"]),
        ("2027-01-29T09:00", "FREQ=MONTHLY;BYDAY=-1FR;COUNT=2", ["01-29 09:00", "02-26 09:00"]),
        ("2027-02-01T09:00", "FREQ=WEEKLY;INTERVAL=2;COUNT=2", ["02-01 09:00", "02-15 09:00"]),
    ],
)
def test_a_series_keeps_its_wall_clock_start(start, rule, expected):
    periods = expand(rule, start).values()

    assert [f"{period.start:%m-%d %H:%M}" for period in periods] == expected


@pytest.mark.parametrize(
    ("start", "end", "rule", "ends"),
    [
        ("10-24T00:00", "10-25T00:00", "WEEKLY", ["10-25 00:00", "11-01 00:00", "11-08 00:00"]),
        ("03-27T00:00", "03-28T00:00", "DAILY", ["03-28 00:00", "03-29 00:00", "03-30 00:00"]),
        ("03-28T00:00", "03-29T00:00", "DAILY", ["03-29 00:00", "03-30 00:00", "03-31 00:00"]),
        ("10-22T18:00", "10-25T08:00", "WEEKLY", ["10-25 08:00", "11-01 08:00", "11-08 08:00"]),
        ("03-28T00:00", "03-28T01:30", "DAILY", ["03-28 02:30", "03-29 01:30", "03-30 01:30"]),
        ("03-27T01:15", "03-27T02:00", "DAILY", ["03-27 02:00", "03-28 03:00", "03-29 02:00"]),
    ],
)
def test_ends_keep_their_wall_clock_time_when_the_clocks_change(start, end, rule, ends):
    start, end = f"2027-{start}", f"2027-{end}"
    written = {"written": parse_moment(start, "start"), "written_end": parse_moment(end, "end")}

    series = expand_series(parse_period(start, end, LONDON), f"FREQ={rule};COUNT=3", LONDON, **written)

    assert [f"{period.end.astimezone(LONDON):%m-%d %H:%M}" for period in series.values()] == ends


@pytest.mark.parametrize(
    ("start", "rule", "days"),
    [
        (
            "2027-02-01",
            "FREQ=MONTHLY;BYDAY=1MO,FR;COUNT=6",
            ["02-01", "02-05", "02-12", "02-19", "02-26", "03-01"],
        ),
        ("2027-01-06", "FREQ=WEEKLY;BYDAY=MO,WE,FR;BYSETPOS=2;COUNT=2", ["01-06", "01-13"]),
    ],
)
def test_rules_that_dateutil_misreads_give_the_dates_of_rfc_5545(start, rule, days):
    assert [f"{day:%m-%d}" for day in expand(rule, f"{start}T09:00")] == days


@pytest.mark.parametrize(
    ("until", "count"),
    [
        ("20270603", 3),
        ("20270603T090000", 3),
        ("20270603T085959", 2),
        ("20270603T080000Z", 3),
        ("20270603T075959Z", 2),
    ],
)
def test_until_is_inclusive_as_a_date_a_local_time_or_utc(until, count):
    assert len(expand(f"FREQ=DAILY;UNTIL={until}", "2027-06-01T09:00")) == count


def test_an_occurrence_is_known_by_its_local_date():
    assert list(map(str, expand("FREQ=DAILY;COUNT=2", "2027-05-31T23:30Z"))) == ["2027-06-01", "2027-06-02"]


@pytest.mark.parametrize("rule", ["FREQ=DAILY;COUNT=1000", "FREQ=DAILY;UNTIL=20291027"])
def test_a_thousand_occurrences_are_allowed(rule):
    assert len(expand(rule)) == 1000


@pytest.mark.parametrize(
    "rule",
    [
        "FREQ=DAILY",
        "COUNT=3",
        "every week",
        "FREQ=DAILY;COUNT=0",
        "FREQ=DAILY;COUNT=1001",
        "FREQ=DAILY;COUNT=" + "9" * 150,
        "FREQ=DAILY;UNTIL=20291028",
        "FREQ=DAILY;UNTIL=20200101",
        "FREQ=DAILY;UNTIL=20270230",
        "FREQ=DAILY;UNTIL=99991231",
        "FREQ=DAILY;COUNT=2;UNTIL=20270301",
        "FREQ=DAILY;COUNT=2;COUNT=3",
        "FREQ=DAILY;INTERVAL=0;COUNT=2",
        "FREQ=HOURLY;COUNT=2",
        "FREQ=DAILY;BYHOUR=9,14;COUNT=2",
        "FREQ=YEARLY;COUNT=500",
        "FREQ=YEARLY;INTERVAL=9999;COUNT=2",
        "FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30;COUNT=2",
        "FREQ=WEEKLY;BYSETPOS=9;COUNT=2",
        "FREQ=MONTHLY;BYDAY=53MO;COUNT=2",
        "FREQ=DAILY;COUNT=2\nEXDATE:20270202",
    ],
)
def test_an_absurd_rule_is_refused(rule):
    with pytest.raises(Invalid) as refused:
        expand(rule)

    assert refused.value.field == "rrule"
