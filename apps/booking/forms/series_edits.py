"""Where a form's change to a series begins, and the patch that says only what its user changed."""

from dataclasses import replace
from datetime import date, datetime
from itertools import islice
from typing import Any

from apps.booking.aggregate import BookingAggregate
from apps.booking.series.repeats import Recurrence
from apps.booking.slots import Series
from apps.core.models import Scope
from timetabler_bridge.rrule import read_rule


def coming_days(aggregate: BookingAggregate, now: datetime) -> list[date]:
    """List the dates that have not begun, either as they stand or where the rule put them.

    A change from a date that was postponed would take in the past dates that it has overtaken.
    """
    series = aggregate.series
    starts = [(day, period.start) for day, period in series.periods.items()]
    starts += [(day, series.event(day, slot).start) for day, slot in aggregate.expected().items()]
    return sorted({day for day, _ in starts} - {day for day, start in starts if start <= now})


def goes_on(aggregate: BookingAggregate, now: datetime) -> bool:
    """Say whether any date that has not begun is booked."""
    return not aggregate.expected().keys().isdisjoint(coming_days(aggregate, now))


def timing_patch(
    scope: Scope, series: Series, old: Recurrence, new: Recurrence, times: dict[str, str], *, is_retimed: bool
) -> dict[str, Any]:
    """Give a patch's `rrule`, `start` and `end`, where they change. `times` are those of `new.first`."""
    if new.first == old.first and not is_retimed:
        if new.rule == old.rule and new.repeat == old.repeat:
            return {}
        if rule := _with_new_ending(scope, series, old, new):
            return {"rrule": rule}
    if new.rule == old.rule and new.repeat == old.repeat:
        return times
    repeat, remaining = new.repeat, sum(day >= old.first for day in series.periods)
    stored_count = int(read_rule(old.rule).get("COUNT", 0)) if old.rule else 0
    if repeat and repeat.count == stored_count != remaining:
        # A patch takes the stored count to mean "as many as are left", so this one is given as a last day.
        *_, last = islice(repeat.endless_days(new.first), repeat.count)
        return {**times, "rrule": replace(repeat, count=None, until=last).rule(new.first)}
    return {**times, "rrule": new.rule or None}


def _with_new_ending(scope: Scope, series: Series, old: Recurrence, new: Recurrence) -> str:
    """A rule that only ends sooner or later keeps its own start, which need not be the form's first date."""
    if not (old.repeat and new.repeat and new.repeat.differs_only_in_ending(old.repeat)):
        return ""
    repeat, begins = new.repeat, scope.day_of(series.start)
    if repeat.count:
        count = repeat.count + sum((day >= begins) - (day >= old.first) for day in series.periods)
        return replace(repeat, count=count).rule(begins) if count > 0 else ""
    last = repeat.term.last_day if repeat.term else repeat.until
    return repeat.rule(begins) if last and last >= begins else ""
