from datetime import UTC, date, datetime

import pytest
import recurring_ical_events
from django.core.management import CommandError
from icalendar import Calendar

from apps.timetable.models import Activity
from tests.imports.files import counts, slots

START = "DTSTART;TZID=Europe/London:20270317T090000"
WEEKLY = (START, "DURATION:PT1H", "RRULE:FREQ=WEEKLY;COUNT=4", "LOCATION:A")
SECOND = "RECURRENCE-ID:20270324T090000Z"
WEEKS = [
    f"A 2027-{day}"
    for day in ("03-17T09:00-10:00", "03-24T09:00-10:00", "03-31T08:00-09:00", "04-07T08:00-09:00")
]


def event(*lines, uid="u"):
    return "\r\n".join(["BEGIN:VEVENT", f"UID:{uid}", "SUMMARY:Algebra", *lines, "END:VEVENT"])


def calendar(*parts):
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *parts, "END:VCALENDAR", ""])


def own_zone(offset, rule=""):
    offsets = f"TZOFFSETFROM:{offset}\nTZOFFSETTO:{offset}"
    part = f"BEGIN:STANDARD\nDTSTART:19700101T000000\n{offsets}\n{rule}END:STANDARD"
    return f"BEGIN:VTIMEZONE\nTZID:Ours\n{part}\nEND:VTIMEZONE"


@pytest.mark.parametrize(
    "start", [START, "DTSTART:20270317T090000", 'DTSTART;TZID="GMT Standard Time":20270317T090000']
)
@pytest.mark.parametrize(
    "excluded",
    [":20270331T080000Z", ";TZID=Asia/Tokyo:20270331T170000", ":20270331T090000", ";VALUE=DATE:20270331"],
)
def test_a_series_keeps_its_wall_clock_time_and_loses_its_exdate_in_any_zone(
    load_file, scope, start, excluded
):
    assert load_file(calendar(event(start, *WEEKLY[1:], f"EXDATE{excluded}")))["warnings"] == []
    assert slots(scope) == [*WEEKS[:2], WEEKS[3]]


def test_instances_are_moved_and_cancelled_and_the_series_keeps_its_id(load_file, scope):
    load_file(calendar(event(*WEEKLY)))
    moved = event(SECOND, "DTSTART:20270325T120000Z", "DTEND:20270325T140000Z", "LOCATION:B\\, C")
    cancelled = event("RECURRENCE-ID;TZID=Europe/London:20270331T090000", "STATUS:CANCELLED")

    report = load_file(
        calendar(moved, event(*WEEKLY), cancelled, event(*WEEKLY, "STATUS:CANCELLED", uid="v"))
    )

    assert (counts(report), report["warnings"]) == (
        (1, 1, 0),
        ["Cancelled events, left out: 1 (event 4 (Algebra))"],
    )
    assert slots(scope) == [WEEKS[0], WEEKS[3], "B+C 2027-03-25T12:00-14:00"]
    assert Activity.objects.get(key="t/u").locations == ["A"]


def test_a_move_can_hold_for_the_rest_of_a_series(load_file, scope):
    onward = SECOND.replace(":", ";RANGE=THISANDFUTURE:")
    load_file(
        calendar(event(*WEEKLY), event(onward, "DTSTART:20270324T110000Z", "DURATION:PT2H", "LOCATION:A"))
    )
    later = ["A 2027-03-24T11:00-13:00", "A 2027-03-31T10:00-12:00", "A 2027-04-07T10:00-12:00"]
    assert slots(scope) == [WEEKS[0], *later]


@pytest.mark.parametrize(
    "lines",
    [
        ["RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,WE;UNTIL=20270512T080000Z"],
        ["RRULE:FREQ=MONTHLY;BYDAY=3WE;COUNT=9", "RDATE:20270601T120000Z"],
        ["RRULE:FREQ=DAILY;COUNT=20", "EXDATE:20270318T090000Z,20270329T080000Z"],
        ["RDATE;VALUE=PERIOD:20270601T120000Z/PT3H,20270602T120000Z/20270602T123000Z"],
    ],
)
def test_an_independent_library_finds_the_same_occurrences(load_file, scope, lines):
    text = calendar(event(START, "DURATION:PT1H", *lines))
    found = recurring_ical_events.of(Calendar.from_ical(text)).between(2027, 2028)
    load_file(text)
    assert slots(scope) == sorted(
        f"{each.start.astimezone(UTC):%Y-%m-%dT%H:%M}-{each.end.astimezone(UTC):%H:%M}" for each in found
    )


def test_an_endless_rule_stops_at_a_stated_horizon(load_file, monkeypatch):
    monkeypatch.setattr("django.utils.timezone.localdate", lambda timezone: date(2026, 12, 1))
    endless = calendar(event(START, "DURATION:PT1H", "RRULE:FREQ=WEEKLY", "LOCATION:A"))
    report = load_file(endless)
    assert report["occurrences"] == 53
    assert report["warnings"] == [
        "Endless series, stopped at a horizon on Thu 16 Mar 2028 (see --horizon): 1 (event 1 (Algebra))"
    ]
    assert load_file(endless, "--horizon", "2027-03-31")["occurrences"] == 3


def test_a_day_that_ends_as_it_starts_is_a_whole_day_and_an_instant_takes_no_time(load_file):
    day = event("DTSTART;VALUE=DATE:20270328", "DTEND;VALUE=DATE:20270328", "LOCATION:A")
    report = load_file(calendar(day, event(START, "LOCATION:A", uid="v")))
    assert report["warnings"] == ["Activities with no time: 1 (event 2 (Algebra))"]
    [period] = Activity.objects.get(key="t/u").occurrences
    assert period == {"start": "2027-03-28T00:00:00Z", "end": "2027-03-28T23:00:00Z"}


def test_a_files_own_zone_is_not_remembered_for_the_next_file(load_file):
    for offset, hour in (("+0100", 8), ("+0300", 6)):
        load_file(calendar(own_zone(offset), event("DTSTART;TZID=Ours:20270317T090000", "DURATION:PT1H")))
        assert datetime.fromisoformat(Activity.objects.get().occurrences[0]["start"]).hour == hour


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([START, "RRULE:FREQ=SECONDLY"], "more than one occurrence a day"),
        ([START, "RRULE:FREQ=DAILY;COUNT=999999999"], "within 2000 occurrences"),
        ([START, "RRULE:FREQ=DAILY;UNTIL=20900101T000000Z"], "within 2000 occurrences"),
        ([START, "RRULE:FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30"], "days that never come"),
        ([START, "RRULE:FREQ=WEEKLY;INTERVAL=0"], "INTERVAL is not valid"),
        ([START, "DTEND:20270317T080000Z"], "DTEND: The end must be after the start"),
        ([START, "EXDATE:soon"], "EXDATE"),
        (["DTSTART;TZID=Nowhere:20270317T090000"], "'Nowhere' is no IANA or Windows zone"),
        (["DTSTART;TZID=Ours:20270317T090000"], "must be yearly"),
        (["DTSTART:tomorrow"], "DTSTART"),
        ([], "DTSTART: Is missing"),
    ],
)
def test_a_bad_or_absurd_event_is_named_and_nothing_is_stored(load_file, lines, message):
    restless = own_zone("+0100", "RRULE:FREQ=DAILY\n")
    with pytest.raises(CommandError, match=rf"event 2 \(Algebra\): .*{message}"):
        load_file(calendar(restless, event(*WEEKLY), event(*lines, uid="v")))
    assert not Activity.objects.exists()


def test_spaces_at_the_ends_of_lines_lose_no_event(load_file, scope):
    load_file(calendar(event(*WEEKLY)).replace("\r\n", "  \n"))
    assert slots(scope) == WEEKS


def test_a_calendar_that_is_cut_short_is_refused(load_file):
    with pytest.raises(CommandError, match="cut short"):
        load_file(calendar(event(*WEEKLY)).removesuffix("END:VCALENDAR\r\n"))
