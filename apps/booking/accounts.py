"""Which bookings are a signed-in person's own, and what the audit log calls them."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import Max, Min, Q, QuerySet

from apps.booking.models import Booking, Organiser
from apps.booking.organisers import STANDING
from apps.core.access.models import numbered_name
from apps.core.audit import Operator
from apps.core.models import Scope


class OwnOrganiser(Operator):
    """Somebody who acts on their own booking. Their name must not enter the audit log, so this has none."""


def acting_for_self(user: User) -> OwnOrganiser:
    return OwnOrganiser(numbered_name(user), "Self-service")


def name_of(user: User) -> str:
    """Give what a screen calls an account."""
    return user.get_full_name() or user.email or user.get_username()


def organisers_of(user: User) -> QuerySet[Organiser]:
    """Select the organisers that are this person: their account's, and any other with their address."""
    by_address = Q(account=None, email__iexact=user.email) if user.email else Q(pk__in=[])
    return Organiser.objects.filter(Q(account=user) | by_address)


def bookings_of(user: User) -> QuerySet[Booking]:
    return Booking.objects.filter(organiser__in=organisers_of(user))


def theirs_since(user: User, booking: Booking) -> int:
    """Give the version from which a booking has been this person's, and nobody else's."""
    naming = booking.requests.filter(Q(outcome__in=STANDING) | Q(version=1), names_organiser=True)
    own = Q(organiser__in=organisers_of(user))
    anothers = naming.exclude(own).aggregate(last=Max("version", default=0))["last"]
    return int(naming.filter(version__gt=anothers).aggregate(first=Min("version", default=0))["first"])


def organiser_of(scope: Scope, user: User) -> Organiser:
    """Find or make an account's row in a scope."""
    Organiser.objects.bulk_create(
        [Organiser(scope=scope, account=user, **_details(user))], ignore_conflicts=True
    )
    return Organiser.objects.get(scope=scope, account=user)


def follow_account(instance: User, created: bool, **_: Any) -> None:
    """When an account gets a new name or address, its notices must go to the new one."""
    if not created:
        details = _details(instance)
        Organiser.objects.filter(account=instance).exclude(**details).update(**details)


def _details(user: User) -> dict[str, str]:
    name = " ".join(user.get_full_name().split()) or ("" if user.email else user.get_username())
    return {"name": name[:200], "email": user.email}
