"""The classes and bookings that lie in a closure or an absence. They stay there until someone moves them."""

from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from apps.booking.models import Allocation
from apps.booking.obstacles import multirange
from apps.core.models import Scope
from timetabler_bridge.closures import Closures
from timetabler_bridge.states import LONGEST_OCCURRENCE, Period

IN_A_CLOSURE = """
    SELECT a.id FROM unnest(%s::text[], %s::tstzmultirange[]) AS closed (resource, times)
    JOIN booking_allocation a ON a.scope_id = %s AND a.resource = closed.resource
        AND a.start >= lower(closed.times) - %s AND a.start < upper(closed.times)
        AND tstzrange(a.start, a."end") && closed.times
"""


def affected_among(scope: Scope, rows: QuerySet[Allocation], closures: Closures) -> QuerySet[Allocation]:
    """Keep the rows that overlap a closure of their resource, or of a room that shares some floor with it."""
    keys = list(closures.plan.overlapping(*closures.by_resource))
    if not keys:
        return rows.none()
    times = [multirange(Period(each.start, each.end) for each in closures.blocking(key)) for key in keys]
    return rows.filter(pk__in=RawSQL(IN_A_CLOSURE, [keys, times, scope.pk, LONGEST_OCCURRENCE]))
