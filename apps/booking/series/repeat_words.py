"""Any rule that a booking can store, in words."""

import calendar
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from zoneinfo import ZoneInfo

from apps.booking.series.repeats import DAY_OF, last_day_of, repeat_of, within_term
from apps.booking.series.terms import Term, terms_of
from apps.booking.slots import Series
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import day_in_words, weekdays_in_words
from timetabler_bridge.rrule import read_rule
from timetabler_bridge.states import WEEKDAYS
from timetabler_bridge.words import listed

UNITS = {"DAILY": "day", "WEEKLY": "week", "MONTHLY": "month", "YEARLY": "year"}
ORDINALS = ("first", "second", "third", "fourth", "fifth")
DAY_PARTS = {"BYDAY", "BYMONTHDAY", "BYYEARDAY", "BYWEEKNO"}


def rule_in_words(rule: str, start: datetime, zone: ZoneInfo, term: Term | None = None) -> str:
    """Give "Every 2 weeks on Mondays and Wednesdays, 10 times". With a term, that is how it ends."""
    if not rule:
        return "Once"
    parts = read_rule(rule)
    interval, frequency = int(parts.get("INTERVAL", 1)), parts["FREQ"]
    often = f"Every {interval} {UNITS[frequency]}s" if interval > 1 else frequency.capitalize()
    clauses = [" ".join([often, *_days(parts, start.astimezone(zone).date())]), *_refinements(parts)]
    if term:
        clauses.append(f"in the teaching weeks of {term.name}")
    elif last := last_day_of(parts, start, zone):
        clauses.append(f"until {day_in_words(last)}")
    elif "COUNT" in parts:
        clauses.append({"1": "once", "2": "twice"}.get(parts["COUNT"], f"{parts['COUNT']} times"))
    return ", ".join(clauses)


def series_in_words(scope: Scope, series: Series) -> str:
    """Describe a stored series. Unlike its rule alone, it can show that it follows a term."""
    first = scope.day_of(series.start)
    words = rule_in_words(series.rrule, series.start, scope.zone, term_of(scope, series))
    earlier = sum(day < first for day in series.periods) if series.rrule else 0
    return f"{words}, after {earlier} earlier date{'s' * (earlier > 1)}" if earlier else words


def term_of(scope: Scope, series: Series) -> Term | None:
    """Give the term in whose teaching weeks a series meets, if it follows one."""
    if not (series.rrule and (repeat := repeat_of(series.rrule, series.start, scope.zone))):
        return None
    return within_term(repeat, scope.day_of(series.start), series.skipped, terms_of(scope)).term


def _days(parts: Mapping[str, str], first: date) -> Iterator[str]:
    frequency, months = parts["FREQ"], _numbers(parts, "BYMONTH")
    limits = []
    if "BYDAY" in parts:
        limits.append(_weekdays(parts["BYDAY"].split(","), numbered=frequency in ("MONTHLY", "YEARLY")))
    if days := _numbers(parts, "BYMONTHDAY"):
        limits.append(f"the {listed(map(_nth, days))} day of the month")
    if days := _numbers(parts, "BYYEARDAY"):
        limits.append(f"the {listed(map(_nth, days))} day of the year")
    if not parts.keys() & DAY_PARTS:  # The start then says which day.
        if frequency == "WEEKLY":
            limits.append(weekdays_in_words([WEEKDAYS[first.weekday()]]))
        elif frequency != "DAILY":
            limits.append(f"the {_nth(first.day)}")
            months = months or ([first.month] if frequency == "YEARLY" else [])
    if limits:
        yield f"on {' that fall on '.join(limits)}"
    if weeks := _numbers(parts, "BYWEEKNO"):
        yield f"in the {listed(map(_nth, weeks))} week of the year"
    if months:
        yield f"in {listed(calendar.month_name[month] for month in months)}"


def _weekdays(codes: list[str], *, numbered: bool) -> str:
    """A number before a weekday counts only in a monthly or yearly rule."""
    counted = [code for code in codes if numbered and code[:-2]]
    words = [f"the {_spelt(int(code[:-2]))} {_day_name(code[-2:])}" for code in counted]
    every = {code[-2:] for code in codes if code not in counted}
    return listed([*words, *(f"{_day_name(code)}s" for code in DAY_OF if code in every)])


def _refinements(parts: Mapping[str, str]) -> Iterator[str]:
    if positions := _numbers(parts, "BYSETPOS"):
        yield f"only the {listed(map(_spelt, positions))} of those each {UNITS[parts['FREQ']]}"
    if parts.get("WKST", "MO") != "MO" and parts.keys() & {"INTERVAL", "BYWEEKNO", "BYSETPOS"}:
        yield f"with weeks that start on {_day_name(parts['WKST'])}"
    if "BYHOUR" in parts and "BYMINUTE" in parts:
        yield f"at {int(parts['BYHOUR']):02}:{int(parts['BYMINUTE']):02}"
    elif "BYHOUR" in parts:
        yield f"in the hour from {int(parts['BYHOUR']):02}:00"
    elif "BYMINUTE" in parts:
        yield f"at {int(parts['BYMINUTE'])} minutes past the hour"


def _numbers(parts: Mapping[str, str], name: str) -> list[int]:
    numbers = {int(each) for each in parts[name].split(",")} if name in parts else ()
    return sorted(numbers, key=lambda number: (number < 0, number))


def _day_name(code: str) -> str:
    return calendar.day_name[list(DAY_OF).index(code)]


def _spelt(number: int) -> str:
    return ORDINALS[number - 1] if 0 < number <= len(ORDINALS) else _nth(number)


def _nth(number: int) -> str:
    if number < 0:
        return "last" if number == -1 else f"{_spelt(-number)} last"
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
