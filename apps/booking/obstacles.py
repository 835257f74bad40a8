"""What stands in the way of using a resource at some times: allocations, claims and closures."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from django.contrib.postgres.aggregates import BoolOr
from django.db.models import BooleanField, F, Func, Q, QuerySet, Value
from psycopg.types.multirange import TimestamptzMultirange
from psycopg.types.range import Range

from apps.booking.catalogue.queries import closures_of
from apps.booking.queries import allocations_between
from apps.core.models import Mode, Scope
from apps.ledger.models import Claim
from timetabler_bridge.closures import closures_during
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.periods import union
from timetabler_bridge.states import Period


class Enquiry(NamedTuple):
    """The times for which a room is wanted, with what its owner has or asks for besides."""

    periods: Collection[Period]
    resources: Collection[str] = ()
    owner: str = ""  # What it holds already is not in its way.


def blocked_resources(
    scope: Scope,
    plan: FloorPlan,
    mode: str,
    enquiries: Sequence[Enquiry],
    among: Collection[str] | None = None,
) -> list[set[str]]:
    """Give for each enquiry the resources that are taken or closed for some of its time, through parts.

    With `among`, the answer is whole only for those resources.
    """
    ever = union(period for enquiry in enquiries for period in enquiry.periods)
    if not ever:
        return [set() for _ in enquiries]
    # Not occupancy, which hides the slot that a pending move is leaving. It may yet be turned down.
    allocations = allocations_between(scope, ever[0].start, ever[-1].end)
    claims = Claim.objects.filter(resource__scope=scope)
    sources: list[tuple[QuerySet[Any], str, F | Func]] = [
        (allocations, "resource", Func("start", "end", function="tstzrange")),
        (claims.filter(hold__isnull=False), "resource__key", F("during")),
    ]
    # Confirmed claims run ahead of the mirror, but nothing keeps them up to date while mirror-only.
    if mode != Mode.MIRROR_ONLY:
        sources.append((claims.filter(hold=None), "resource__key", F("during")))
    taken: list[set[str]] = [set() for _ in enquiries]
    for rows, resource, during in sources:
        tests = {
            f"enquiry_{n}": BoolOr(overlaps(during, enquiry.periods), filter=~Q(owner=enquiry.owner))
            for n, enquiry in enumerate(enquiries)
        }
        nearby = Q() if among is None else Q(**{f"{resource}__in": plan.rivals(*among)})
        found = rows.filter(nearby, overlaps(during, ever)).order_by().values_list(resource).annotate(**tests)
        for key, *answers in found:
            for keys, answer in zip(taken, answers, strict=True):
                if answer:
                    keys.add(key)
    closures = [each for own in closures_of(scope, plan, among).by_resource.values() for each in own]
    return [
        plan.rivals(*keys)
        | plan.overlapping(*(each.resource for each in closures_during(enquiry.periods, closures)))
        for enquiry, keys in zip(enquiries, taken, strict=True)
    ]


def multirange(periods: Iterable[Period]) -> TimestamptzMultirange:
    return TimestamptzMultirange([Range(period.start, period.end) for period in periods])


def overlaps(during: F | Func, periods: Iterable[Period]) -> Func:
    times = Value(multirange(periods))
    return Func(during, times, template="%(expressions)s", arg_joiner=" && ", output_field=BooleanField())
