"""The many ways in which exporters write a calendar."""

from datetime import date, datetime, timedelta

import pytest

from apps.core.imports.drafts import BadFile
from tests.imports.files import draft_of, meetings
from tests.imports.test_calendars import START, WEEKLY, calendar, event
from timetabler_bridge.states import MAX_OCCURRENCES

HOUR = ("DURATION:PT1H", "LOCATION:A")
NEW_YORK = "TZID=America/New_York"
# Each start is of a weekly series, and each of its names is for that series' instance of 31 March.
NAMES = {
    f"DTSTART;{NEW_YORK}:20270317T090000": [
        ":20270331T090000",
        ":20270331T130000Z",
        ";TZID=Europe/London:20270331T140000",
        ";VALUE=DATE:20270331",
        ":20270331",
        f";{NEW_YORK}:20270331T000000",
    ],
    "DTSTART:20270317T090000": [f";{NEW_YORK}:20270331T090000", ":20270331T090000Z", ":20270331T080000Z"],
    "DTSTART:20270317T090000Z": [":20270331T090000", ":20270331T100000", ";VALUE=DATE:20270331"],
    "DTSTART;VALUE=DATE:20270317": [":20270331T000000Z", f";{NEW_YORK}:20270331T000000", ":20270331T120000"],
}
NAMINGS = [(start, name) for start, names in NAMES.items() for name in names]


def days(draft):
    return [each[:12] for each in meetings(draft)]


@pytest.mark.parametrize(("start", "name"), NAMINGS)
def test_an_exception_names_its_instance_in_any_form(start, name):
    series, others = (start, *WEEKLY[1:]), ["A 2027-03-17", "A 2027-03-24", "A 2027-04-07"]
    excluded = draft_of(calendar(event(*series, f"EXDATE{name}")))
    edit = event(f"RECURRENCE-ID{name}", "DTSTART:20270409T120000Z", *HOUR)
    moved = draft_of(calendar(event(*series), edit))
    assert (days(excluded), excluded.warnings) == (others, [])
    assert (days(moved), moved.warnings) == ([*others, "A 2027-04-09"], [])


def test_an_exception_at_the_wrong_time_or_on_no_date_of_its_series_is_named():
    def moving(name):
        return draft_of(calendar(event(*WEEKLY), event(name, "DTSTART:20270409T120000Z", *HOUR)))

    for draft, count, words in [
        (draft_of(calendar(event(*WEEKLY, "EXDATE:20270407T090000Z"))), 4, "an EXDATE at another time"),
        (moving("RECURRENCE-ID:20270407T090000Z"), 4, "RECURRENCE-ID has another time"),
        (moving("RECURRENCE-ID:20270408T090000Z"), 5, "a date that their series lacks"),
    ]:
        assert len(meetings(draft)) == count
        assert words in draft.warnings[0]


@pytest.mark.parametrize("reach", ["thisandfuture", '"ThisAndFuture"'])
@pytest.mark.parametrize("name", [":20270324T090000Z", ";VALUE=DATE:20270324"])
def test_a_range_moves_the_later_instances_however_it_is_spelt(reach, name):
    edit = event(f"RECURRENCE-ID;RANGE={reach}{name}", "DTSTART:20270324T110000Z", *HOUR)
    times = [each[-11:] for each in meetings(draft_of(calendar(event(*WEEKLY), edit)))]
    assert times == ["09:00-10:00", *["11:00-12:00"] * 3]


@pytest.mark.parametrize("today", [date(2026, 12, 1), date(2027, 11, 30)])
def test_an_old_endless_series_runs_to_the_end_of_next_year(monkeypatch, today):
    monkeypatch.setattr("django.utils.timezone.localdate", lambda timezone: today)
    draft = draft_of(calendar(event("DTSTART:20240105T090000", "RRULE:FREQ=WEEKLY", *HOUR)))
    assert days(draft)[-1] == "A 2028-12-29"
    assert "horizon on Sun 31 Dec 2028" in draft.warnings[0]


def test_an_endless_series_that_is_too_long_for_one_activity_becomes_several():
    content = calendar(event("DTSTART:20200101T090000", "RRULE:FREQ=DAILY", *HOUR))
    lengths = [
        len(each.state["occurrences"]) for each in draft_of(content, horizon=date(2027, 12, 31)).activities
    ]
    assert lengths == [MAX_OCCURRENCES, 8 * 365 + 2 - MAX_OCCURRENCES]


@pytest.mark.parametrize(
    ("length", "hours"),
    [("PT24H", 24), ("PT1440M", 24), ("pt48h", 48), ("P1D", 23), ("P1DT24H", 47), ("P1W", 167)],
)
def test_hours_are_real_time_and_days_go_by_the_wall_clock(length, hours):
    start = "20270327T120000"
    for lines in (
        [f"DTSTART:{start}", f"DURATION:{length}"],
        [START, f"RDATE;VALUE=PERIOD:{start}/{length}"],
    ):
        [period] = draft_of(calendar(event(*lines))).activities[0].state["occurrences"]
        begins, ends = map(datetime.fromisoformat, period.values())
        assert ends - begins == timedelta(hours=hours)


@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize(
    ("name", "in_london"),
    [
        ("(UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna", "11:00"),
        ("(GMT+01.00) Sarajevo/Warsaw/Zagreb", "11:00"),
        ("(UTC+01:00) West Central Africa", "12:00"),
        ("(UTC+00:00) Dublin, Edinburgh, Lisbon, London", "12:00"),
        ("(GMT) Greenwich Mean Time : Dublin, Edinburgh, Lisbon, London", "12:00"),
        ("(UTC) Coordinated Universal Time", "13:00"),
        ("(UTC-02:00) Coordinated Universal Time-02", "15:00"),
        ("(UTC-05:00) Eastern Time (US & Canada)", "17:00"),
        ("(UTC-06:00) Central Time (US & Canada)", "18:00"),
        ("(UTC-07:00) Mountain Time (US & Canada)", "19:00"),
        ("(UTC-07:00) Arizona", "20:00"),
        ("(UTC-08:00) Pacific Time (US & Canada)", "20:00"),
        ("(UTC-03:30) Newfoundland", "15:30"),
        ("(UTC+05:30) Chennai, Kolkata, Mumbai, New Delhi", "07:30"),
        ("(UTC+08:00) Beijing, Chongqing, Hong Kong, Urumqi", "05:00"),
        ("(UTC+10:00) Canberra, Melbourne, Sydney", "03:00"),
    ],
)
def test_outlooks_display_names_are_zones(name, in_london, quote):
    content = calendar(event(f"DTSTART;TZID={quote}{name}{quote}:20270701T120000", *HOUR))
    assert meetings(draft_of(content))[0].startswith(f"A 2027-07-01 {in_london}")


@pytest.mark.parametrize("name", ["(UTC+01:00) Nowhere", "(UTC+09:00) Amsterdam"])
def test_an_offset_alone_does_not_tell_when_the_clocks_change(name):
    with pytest.raises(BadFile, match="is no IANA or Windows zone"):
        draft_of(calendar(event(f'DTSTART;TZID="{name}":20270701T120000', *HOUR)))


def test_a_calendars_own_zone_is_that_of_its_floating_times():
    floating = event("DTSTART:20270317T090000", "DTEND:20270317T100000", "LOCATION:A")
    draft = draft_of(calendar("X-WR-TIMEZONE:America/New_York", floating, event(START, *HOUR, uid="v")))
    assert meetings(draft) == ["A 2027-03-17 09:00-10:00", "A 2027-03-17 13:00-14:00"]
    with pytest.raises(BadFile, match="X-WR-TIMEZONE: 'Nowhere'"):
        draft_of(calendar("X-WR-TIMEZONE:Nowhere", floating))
    assert len(meetings(draft_of(calendar("X-WR-TIMEZONE:Nowhere", event(*WEEKLY))))) == 4


def test_a_cancellation_holds_nothing_and_withdraws_what_it_names():
    alone = draft_of(calendar("METHOD:cancel", event(*WEEKLY)))
    assert alone.activities == []
    assert alone.warnings == ["Cancelled events (METHOD:CANCEL), left out: 1 (event 1 (Algebra))"]
    invitation = calendar("METHOD:REQUEST", event(*WEEKLY))
    assert meetings(draft_of(invitation + calendar("METHOD:CANCEL", event()))) == []
    one_date = calendar("METHOD:CANCEL", event("RECURRENCE-ID:20270324T090000Z"))
    assert days(draft_of(invitation + one_date)) == ["A 2027-03-17", "A 2027-03-31", "A 2027-04-07"]


@pytest.mark.parametrize(
    ("line", "count", "words"),
    [
        ("TRANSP:transparent", 1, "TRANSP:TRANSPARENT"),
        ("X-MICROSOFT-CDO-BUSYSTATUS:FREE", 1, "marked as free time"),
        ("RRULE:FREQ=WEEKLY;BYDAY=TU;COUNT=3", 3, "DTSTART does not fit their RRULE"),
        ("RRULE:FREQ=MONTHLY;BYMONTHDAY=1;UNTIL=20270318", 1, "DTSTART does not fit their RRULE"),
        ("RRULE:FREQ=WEEKLY;UNTIL=20270101T000000Z", 1, "UNTIL is before their start"),
        ("RDATE:", 1, "an empty RDATE"),
        ("RDATE;TZID=Europe/London: ", 1, "an empty RDATE"),
        ("EXDATE:", 1, "an empty EXDATE"),
        ("RDATE;TZID=Europe/Paris:20270601T090000Z", 2, "both a TZID and a Z"),
        ("RRULE:", 1, "an empty RRULE"),
        ("EXDATE:20270317T090000Z,", 0, "every date is excluded"),
    ],
)
def test_an_odd_event_is_read_and_named(line, count, words):
    draft = draft_of(calendar(event(START, *HOUR, line)))
    [warning] = draft.warnings
    assert len(meetings(draft)) == count
    assert words in warning
    assert warning.endswith(": 1 (event 1 (Algebra))")


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ([event(START, "DURATION:PT1H", "LOCATION:")], "No event names a room in its LOCATION"),
        ([event(*WEEKLY), "BEGIN:VTODO\nSUMMARY:Mark\nEND:VTODO"], "not events, left out: 1 (VTODO Mark)"),
        (["METHOD:COUNTER", event(*WEEKLY)], "a proposal or a reply"),
    ],
)
def test_an_odd_calendar_is_read_and_its_cause_is_named(parts, words):
    [warning] = draft_of(calendar(*parts)).warnings
    assert words in warning


def test_a_location_is_a_known_room_or_is_split_with_a_word_on_buildings():
    def in_mill(room, start=START):
        return event(start, "DURATION:PT1H", rf"LOCATION:North Campus\, Mill Hall\, {room}", uid=room)

    content, whole = calendar(in_mill(12), in_mill(14)), [f"North Campus, Mill Hall, {n}" for n in (12, 14)]
    [warning] = draft_of(content).warnings
    assert "looks like a building: 'Mill Hall', 'North Campus'" in warning
    assert "--separator" in warning
    for draft in (draft_of(content, known=whole), draft_of(content, separator=";")):
        assert (sorted(draft.locations), draft.warnings) == (whole, [])
    assert draft_of(calendar(in_mill(12), in_mill(14, "DTSTART:20270317T100000"))).warnings == []


@pytest.mark.parametrize(
    ("rule", "dates"),
    [
        ("FREQ=MONTHLY;BYDAY=1WE,FR", ["01-06", "01-08", "01-15", "01-22", "01-29", "02-03"]),
        ("FREQ=MONTHLY;BYDAY=1WE,FR;BYSETPOS=2,-1", ["01-06", "01-29", "02-05", "02-26"]),
        ("FREQ=YEARLY;BYDAY=1WE,FR", ["01-06", "01-08", "01-15", "01-22", "01-29", "02-05", "02-12"]),
        ("FREQ=WEEKLY;BYDAY=MO,WE,FR;BYSETPOS=2", ["01-06", "01-13", "01-20"]),
        ("FREQ=WEEKLY;INTERVAL=2;WKST=SU;BYDAY=SU,WE,FR;BYSETPOS=2", ["01-06", "01-20", "02-03"]),
        ("FREQ=WEEKLY;BYSETPOS=1", ["01-06", "01-13"]),
    ],
)
def test_rules_that_dateutil_misreads_give_the_standards_dates(rule, dates):
    draft = draft_of(calendar(event("DTSTART:20270106T090000", f"RRULE:{rule};COUNT={len(dates)}", *HOUR)))
    assert (days(draft), draft.warnings) == ([f"A 2027-{each}" for each in dates], [])
