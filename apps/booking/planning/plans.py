"""What a request would do to a booking's dates. Planning only reads, so a preview and a write share it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from apps.booking.aggregate import BookingAggregate
from apps.booking.bodies import BookingBody, OccurrenceBody
from apps.booking.catalogue.queries import current_keys
from apps.booking.planning.retiming import counterparts, timed
from apps.booking.queries import archived_flags
from apps.booking.slots import Series, Skipped, Slot, Wanted
from apps.booking.storage import cancelled_dates
from apps.core.errors import BridgeError, Invalid, NotFound
from apps.core.models import Scope
from timetabler_bridge.references import LocalRef
from timetabler_bridge.states import LONGEST_OCCURRENCE, MAX_OCCURRENCE_DAYS, Period

PATCH = "patch"


class MixedResources(BridgeError):
    """A booking uses only Timetabler's resources or only Resource Booking's own, for life."""

    code = "mixed_resources"


@dataclass
class Plan:
    action: str
    wanted: Wanted
    series: Series | None = None
    by_date: bool = False
    was: dict[date, date] = field(default_factory=dict)  # The old date that a new one stands for.
    stays_cancelled: list[date] = field(default_factory=list)  # New dates that take over a cancellation.


def series_of(scope: Scope, body: BookingBody) -> Series:
    untimed = Series(body.title, sorted(body.resources), datetime.min, datetime.min, "", {})  # noqa: DTZ901
    series = timed(untimed, body.start, body.end, body.rrule or "", scope.zone)
    series.setup_minutes, series.clear_minutes = body.setup_minutes, body.clear_minutes
    series.skipped = {day: Skipped() for day in body.skip if day in series.periods}
    if len(series.skipped) == len(series.periods):
        raise Invalid("skip", "Leaves no date to book")
    return series


def plan_placing(scope: Scope, aggregate: BookingAggregate, series: Series, named: Sequence[str]) -> Plan:
    """Replace every date. `named` is the resources in the request's order."""
    booking, days = aggregate.booking, series.periods.keys() - series.skipped.keys()
    check_resources(scope, aggregate, named, booking.resources)
    cancelled = cancelled_dates(booking) if booking.version else set()
    # With nothing else left to hold, the request can only mean to bring those dates back.
    revives = days <= cancelled
    wanted: Wanted = dict.fromkeys(aggregate.possibly_held() - days)
    wanted |= {day: series.slot(day) for day in sorted(days) if revives or day not in cancelled}
    action = "change" if aggregate.expected() else "reactivate" if booking.version else "create"
    return finished(aggregate, Plan(action, wanted, series, by_date=revives))


def plan_cancelling(scope: Scope, aggregate: BookingAggregate, from_: date | None) -> Plan:
    held, since = aggregate.possibly_held(), first_affected(scope, aggregate, from_)
    if since <= min(held | aggregate.series.periods.keys()):
        return Plan("cancel", dict.fromkeys(held))
    return Plan("cancel_from", dict.fromkeys(day for day in held if day >= since), by_date=True)


def plan_placing_date(
    scope: Scope, aggregate: BookingAggregate, day: date, body: OccurrenceBody, event: Period | None
) -> Plan:
    _check_day(aggregate, day)
    series, live = aggregate.series, aggregate.expected().get(day)
    base = live or aggregate.unheld(day)
    resources = body.resources or (live.resources if live else current_keys(scope, base.resources))
    if resources:  # A date whose room was deleted has none, and may still be given another title or time.
        check_resources(scope, aggregate, resources, {*aggregate.booking.resources, *base.resources})
    times = series.margins_on(day).around(event) if event else base
    slot = Slot(body.title or base.title, sorted(resources), times.start, times.end)
    plan = Plan("change_date" if live else "reactivate_date", {day: slot}, by_date=True)
    if aggregate.margins_held(day) != series.margins_on(day):
        # Its time rests on an open request's minutes, so those must hold even if that is turned down.
        expected = aggregate.expected()
        wanted = {each: expected.get(each) for each in aggregate.being_redefined()} | plan.wanted
        plan = Plan(PATCH, wanted, series, by_date=True)
    return finished(aggregate, plan)


def plan_cancelling_date(aggregate: BookingAggregate, day: date) -> Plan:
    _check_day(aggregate, day)
    return Plan("cancel_date", {day: None}, by_date=True)


def first_affected(
    scope: Scope, aggregate: BookingAggregate, from_: date | None, *, extends: bool = False
) -> date:
    """Give the first date that a request bears on. Only one that `extends` may begin after the last."""
    if from_ is None:
        return date.min
    series, held = aggregate.series, aggregate.expected()
    if series.rrule:
        is_in_time = extends or from_ <= max(series.periods.keys() | held.keys())
    else:
        # A single booking keeps its first date as its id when it is moved in Timetabler.
        [(day, period)] = series.periods.items()
        is_in_time = from_ <= scope.day_of(
            series.event(day, held[day]).start if day in held else period.start
        )
    if not is_in_time:
        raise Invalid("from", "The booking has no date on or after that day")
    return from_ if series.rrule else date.min


def check_resources(
    scope: Scope, aggregate: BookingAggregate, keys: Sequence[str], in_use: Collection[str]
) -> None:
    """Check a request's resources. A new booking learns here whose resources it uses."""
    booking = aggregate.booking
    archived = archived_flags(scope, keys)
    for index, key in enumerate(keys):
        if key not in archived:
            raise Invalid(f"resources[{index}]", f"There is no resource {key}")
        if key in keys[:index]:
            raise Invalid(f"resources[{index}]", f"{key} is named twice")
        if archived[key] and key not in in_use:
            raise Invalid(f"resources[{index}]", f"{key} is archived")
    if not booking.version:
        booking.shared = not LocalRef.matches(keys[0])
    if any(LocalRef.matches(key) == booking.shared for key in keys):
        raise MixedResources()


def finished(aggregate: BookingAggregate, plan: Plan) -> Plan:
    """Only Timetabler sets a share key. A date keeps the one acknowledged, unless it is cancelled first."""
    expected = aggregate.expected()
    for day, slot in plan.wanted.items():
        if slot and slot.end - slot.start > LONGEST_OCCURRENCE:
            message = f"With set-up and clear-down, must be within {MAX_OCCURRENCE_DAYS} days of the start"
            raise Invalid("end", message)
        if slot:
            slot.share_key = expected[day].share_key if day in expected else ""
    if plan.series and aggregate.booking.version:
        plan.series.identities = _identities(aggregate, plan.series)
    return plan


def _identities(aggregate: BookingAggregate, new: Series) -> dict[date, str]:
    """A new date takes over from the one that it stands for. Any other must not be mistaken for that one."""
    old, days = aggregate.series, new.periods.keys()
    was = counterparts(old.periods.keys() - days, days - old.periods.keys(), old.rrule or new.rrule)
    known = {day: old.identity(day) for day in aggregate.possibly_held() | (days & old.periods.keys())}
    known |= {day: old.identity(source) for day, source in was.items()}
    taken = set(known.values())
    known |= {day: f"{day}/{aggregate.booking.version}" for day in days - known.keys() if str(day) in taken}
    return {day: identity for day, identity in known.items() if identity != str(day)}


def _check_day(aggregate: BookingAggregate, day: date) -> None:
    if day not in aggregate.series.periods and day not in aggregate.expected():
        raise NotFound(f"The booking has no occurrence on {day}.")
