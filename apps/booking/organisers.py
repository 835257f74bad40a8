"""Who bookings are for. A request refers to its organiser's row, and never holds the name or address."""

from collections.abc import Collection, Iterable

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import Q

from apps.booking.bodies import OrganiserBody
from apps.booking.models import Booking, BookingRequest, Organiser
from apps.core.errors import Invalid
from apps.core.models import Scope

STANDING = (BookingRequest.Outcome.PENDING, BookingRequest.Outcome.APPLIED)


def checked_organiser(body: OrganiserBody) -> OrganiserBody:
    name, email = " ".join(body.name.split()), body.email.strip()
    if not (name or email):
        raise Invalid("organiser", "Give a name, an e-mail address or both")
    try:
        if email:
            validate_email(email)
    except ValidationError:
        raise Invalid("organiser.email", "Must be an e-mail address, such as chess@example.org") from None
    return OrganiserBody(name, email)


def organiser_for(scope: Scope, body: OrganiserBody) -> Organiser:
    """Find or make the row for a name and an address."""
    body = checked_organiser(body)
    row = Organiser(scope=scope, name=body.name, email=body.email)
    # Not get_or_create: in a race, PostgreSQL would log the name and address with the duplicate key.
    Organiser.objects.bulk_create([row], ignore_conflicts=True)
    return Organiser.objects.get(scope=scope, name=body.name, email=body.email, account=None)


def details_of(organiser: Organiser) -> str:
    return ", ".join(filter(None, (organiser.name, organiser.email)))


def restore_organisers(
    locked: Iterable[Booking], turned_down: Collection[int]
) -> dict[int, Organiser | None]:
    """Undo what some requests did to their bookings' organisers. A first request's stays, to be told.

    Give the organiser that each of those bookings had until now.
    """
    earlier = {}
    requests = BookingRequest.objects.filter(names_organiser=True)
    affected = set(requests.filter(pk__in=turned_down).values_list("booking", flat=True))
    for booking in locked:
        if booking.pk in affected:
            earlier[booking.pk] = booking.organiser
            standing = requests.filter(Q(outcome__in=STANDING) | Q(version=1), booking=booking)
            booking.organiser_id = standing.order_by("version").values_list("organiser", flat=True).last()
            booking.save(update_fields=["organiser"])
    return earlier
