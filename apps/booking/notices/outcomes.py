"""Notices of what became of a booking's requests."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date

import msgspec
from msgspec.structs import replace

from apps.booking.accounts import OwnOrganiser
from apps.booking.aggregate import BookingAggregate, wanted_by
from apps.booking.models import BookingRequest
from apps.booking.notices.models import Approver, Asker, DateChange, Importer, Notice
from apps.booking.notices.recording import NewNotices
from apps.booking.slots import Margins, Series, Slot, Wanted
from apps.core.audit import Operator
from apps.core.models import Scope

Kind = Notice.Kind

ASKERS: dict[type[Operator], Asker] = {
    OwnOrganiser: Asker.ORGANISER,
    Approver: Asker.APPROVER,
    Importer: Asker.IMPORT,
}


def asker_of(by: Operator) -> Asker:
    return ASKERS.get(type(by), Asker.OFFICE)


def change_to(
    aggregate: BookingAggregate, day: date, after: Slot | None, series: Series | None = None
) -> DateChange:
    """Describe a change that the aggregate has yet to take. `series` is the definition that it brings."""
    before, series = aggregate.acknowledged(day), series or aggregate.series
    margins = aggregate.margins_held(day) if before else Margins()
    new_margins = series.margins_on(day)
    return DateChange(
        day, before, after, margins=margins, new_margins=new_margins, identity=series.identity(day)
    )


def changes_to(aggregate: BookingAggregate, wanted: Wanted, series: Series | None = None) -> list[DateChange]:
    return [change_to(aggregate, day, slot, series) for day, slot in wanted.items()]


def note_applied(
    notices: NewNotices,
    aggregate: BookingAggregate,
    request: BookingRequest,
    dates: Iterable[DateChange],
    *,
    for_organiser: bool = True,
) -> None:
    """The organiser hears of the dates that it changed, unless they are all over."""
    changed, now = [each for each in dates if _differs(each)], notices.scope.now()
    if not any(each.after for each in changed) and (changed or request.action == "cancel"):
        kind = Kind.CANCELLED
    else:
        kind = Kind.CONFIRMED if changed and not any(each.before for each in changed) else Kind.MOVED
    for_organiser &= any(slot.end > now for each in changed for slot in (each.before, each.after) if slot)
    notices.add(aggregate, request.version, kind, request.asker, changed, for_organiser=for_organiser)


def dates_asked(aggregate: BookingAggregate, wanted: Wanted, series: Series | None) -> list[DateChange]:
    """Describe the dates that a request would change. Each holds what it held."""
    changes = filter(_differs, changes_to(aggregate, wanted, series))
    return [replace(each, after=each.before, asked=each.after) for each in changes]


def record_rejections(scope: Scope, aggregates: Sequence[BookingAggregate], ids: Collection[int]) -> None:
    """Record that some requests were turned down or voided."""
    notices = NewNotices(scope)
    followed = {each.booking.pk: each for each in aggregates if notices.is_followed(each.booking)}
    for request in BookingRequest.objects.filter(pk__in=ids, booking__in=followed).order_by("pk"):
        aggregate = followed[request.booking_id]
        dates = dates_asked(aggregate, wanted_by(request), series_in(request))
        notices.add(aggregate, request.version, Kind.REJECTED, request.asker, dates, reason=request.reason)
    notices.save()


def series_in(request: BookingRequest) -> Series | None:
    return msgspec.convert(request.series, Series | None)


def _differs(change: DateChange) -> bool:
    """A share key is Timetabler's own business."""
    old, new = (slot and replace(slot, share_key="") for slot in (change.before, change.after))
    return old != new or bool(old and change.margins != change.new_margins)
