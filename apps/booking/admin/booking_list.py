"""What the list of bookings selects and searches, in a fixed number of queries."""

from collections import defaultdict
from typing import Any

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import BooleanField, Exists, F, Func, OuterRef, Q, QuerySet

from apps.booking.aggregate import DISPLACED, ROOM_LOST
from apps.booking.models import Booking, Occurrence, Resource, Status

MAX_SEARCH_WORDS = 10


def with_names_and_losses(bookings: QuerySet[Booking]) -> QuerySet[Any]:
    is_used = Func(
        F("key"),
        OuterRef("resources"),
        template="%(expressions)s)",
        arg_joiner=" = ANY(",
        output_field=BooleanField(),
    )
    used = Resource.objects.filter(is_used, scope=OuterRef("scope")).order_by("key")
    dates = Occurrence.objects.filter(booking=OuterRef("pk"))
    return bookings.select_related("scope", "organiser").annotate(
        resource_names=ArraySubquery(used.values("name")),
        has_lost_room=Exists(dates.filter(reason=ROOM_LOST, status=Status.CONFIRMED)),
        began_earlier=Exists(dates.filter(status=Status.CONFIRMED, end__lte=OuterRef("start"))),
        was_displaced=Exists(dates.filter(reason=DISPLACED)),
    )


def matching(bookings: QuerySet[Booking], typed: str) -> QuerySet[Booking]:
    """Keep those that have every word in their title, id or organiser, or in a room or person of any date."""
    for word in typed.split()[:MAX_SEARCH_WORDS]:
        found = Q(title__icontains=word) | Q(key__icontains=word)
        found |= Q(organiser__name__icontains=word) | Q(organiser__email__icontains=word)
        named = (
            Q(name__icontains=word) | Q(key__iendswith=f":{word}") | Q(key=word) | Q(aliases__icontains=word)
        )
        keys = defaultdict(list)
        for scope, key in Resource.objects.filter(named).values_list("scope", "key"):
            keys[scope].append(key)
        for scope, own in keys.items():
            dates = Occurrence.objects.filter(status=Status.CONFIRMED, resources__overlap=own)
            found |= Q(scope=scope) & (Q(resources__overlap=own) | Q(pk__in=dates.values("booking")))
        bookings = bookings.filter(found)
    return bookings
