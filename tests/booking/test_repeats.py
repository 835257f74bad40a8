"""Rules in words, and the repeats that a form can give."""

from datetime import datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import pytest

from apps.booking.series.recurrence import expand_series
from apps.booking.series.repeat_words import rule_in_words
from apps.booking.series.repeats import repeat_of
from timetabler_bridge.states import Period

LONDON = ZoneInfo("Europe/London")
START = datetime(2027, 1, 12, 9, tzinfo=LONDON)  # The month's second Tuesday.
WORDS = {
    "": "Once",
    "FREQ=DAILY;COUNT=2": "Daily, twice",
    "rrule:freq=weekly;count=12": "Weekly on Tuesdays, 12 times",
    "FREQ=WEEKLY;INTERVAL=2;BYDAY=TH,TU;UNTIL=20270330": (
        "Every 2 weeks on Tuesdays and Thursdays, until Tue 30 Mar 2027"
    ),
    "FREQ=WEEKLY;UNTIL=20270330T070000Z": "Weekly on Tuesdays, until Mon 29 Mar 2027",
    "FREQ=MONTHLY;COUNT=3": "Monthly on the 12th, 3 times",
    "FREQ=MONTHLY;BYDAY=1MO,-2TU,FR;COUNT=3": (
        "Monthly on the first Monday, the second last Tuesday and Fridays, 3 times"
    ),
    "FREQ=MONTHLY;BYMONTHDAY=-1,21;COUNT=3": "Monthly on the 21st and last day of the month, 3 times",
    "FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13;COUNT=3": (
        "Monthly on Fridays that fall on the 13th day of the month, 3 times"
    ),
    "FREQ=MONTHLY;BYDAY=MO,TU;BYSETPOS=-1;COUNT=3": (
        "Monthly on Mondays and Tuesdays, only the last of those each month, 3 times"
    ),
    "FREQ=YEARLY;COUNT=3": "Yearly on the 12th in January, 3 times",
    "FREQ=YEARLY;BYWEEKNO=2;BYDAY=WE;WKST=SU;BYHOUR=7;BYMINUTE=5;COUNT=3": (
        "Yearly on Wednesdays in the 2nd week of the year, with weeks that start on Sunday, at 07:05, 3 times"
    ),
}


@pytest.mark.parametrize(("rule", "words"), WORDS.items())
def test_a_rule_is_said_in_words(rule, words):
    assert rule_in_words(rule, START, LONDON) == words


def test_a_rule_is_read_as_a_repeat_only_if_that_gives_the_same_dates():
    def dates(rule):
        return expand_series(Period(START, START + timedelta(hours=1)), rule, LONDON, written=START)

    days = ("", ";BYDAY=TU", ";BYDAY=SU,TU", ";BYDAY=2TU", ";BYDAY=-1TU", ";BYMONTHDAY=12", ";BYMONTH=1,3")
    rules = [
        "FREQ=" + "".join(parts)
        for parts in product(
            ("DAILY", "WEEKLY", "MONTHLY", "YEARLY"),
            ("", ";INTERVAL=2", ";INTERVAL=2;WKST=SU"),
            days,
            (";COUNT=6", ";UNTIL=20270608T070000Z"),
        )
    ]
    repeats = {rule: repeat for rule in rules if (repeat := repeat_of(rule, START, LONDON))}
    assert {repeat.frequency for repeat in repeats.values()} == set(type(repeats[rules[0]].frequency))
    for rule, repeat in repeats.items():
        assert dates(repeat.rule(START.date())) == dates(rule), rule
