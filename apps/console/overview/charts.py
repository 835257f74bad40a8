"""Lag and latency, drawn from a scope's newest change sets."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from xml.etree.ElementTree import tostring

from django.conf import settings
from django.utils.safestring import SafeString, mark_safe

from apps.adapter.models import InboxEntry
from apps.core.models import Scope, Side
from apps.outbox.models import ChangeSet
from timetabler_bridge.evidence import Series
from timetabler_bridge.evidence.page import plot

CHANGE_SETS_DRAWN = 200
Trips = Sequence[tuple[datetime, datetime | None]]  # When each was captured, and when it arrived.


def charts(scope: Scope, now: datetime) -> list[SafeString]:
    return [_drawn(series) for series in chart_series(scope, now) if series.points]


def chart_series(scope: Scope, now: datetime) -> Iterator[Series]:
    if Side.TIMETABLER in settings.BRIDGE_SIDES:
        captured = ChangeSet.objects.filter(scope=scope, side=Side.TIMETABLER).order_by("-sequence")
        published = list(captured.values_list("captured_at", "published_at")[:CHANGE_SETS_DRAWN])
        yield Series("Lag: not yet published", "change sets", _waiting(published, now))
        yield Series("Latency: capture to Kafka", "ms", _latencies(published))
    if Side.BOOKING in settings.BRIDGE_SIDES:
        inbox = InboxEntry.objects.filter(scope=scope).order_by("-sequence")
        applied = list(inbox.values_list("captured_at", "applied_at")[:CHANGE_SETS_DRAWN])
        if Side.TIMETABLER not in settings.BRIDGE_SIDES:
            yield Series("Lag: on their way to the mirror", "change sets", _waiting(applied, now))
        yield Series("Latency: capture to mirror", "ms", _latencies(applied))


def _waiting(trips: Trips, now: datetime) -> list[tuple[int, int]]:
    """A step line of how many were on their way. It runs on to the present if some still are."""
    starts = sorted(_ms(start) for start, _ in trips)
    ends = sorted(_ms(max(start, end)) for start, end in trips if end)
    moments = {moment - before for moment in (*starts, *ends) for before in (1, 0)}
    if len(ends) < len(starts):
        moments.add(_ms(now))
    return [(at, bisect_right(starts, at) - bisect_right(ends, at)) for at in sorted(moments)]


def _latencies(trips: Trips) -> list[tuple[int, int]]:
    return [(_ms(start), max(_ms(end) - _ms(start), 0)) for start, end in trips if end]


def _ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def _drawn(series: Series) -> SafeString:
    hours = (max(series.points)[0] - min(series.points)[0]) / 3_600_000
    pattern = "%d %b" if hours > 96 else "%a %H:%M" if hours > 1 else "%H:%M:%S"
    figure = plot(series, lambda seconds: format(datetime.fromtimestamp(seconds, UTC), pattern))
    return mark_safe(tostring(figure, encoding="unicode", method="html"))
