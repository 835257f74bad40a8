"""The titles that somebody may see: those of teaching, and those of their own bookings."""

from collections.abc import Iterable

from django.contrib.auth.models import User

from apps.booking.accounts import bookings_of
from apps.booking.owner_titles import OwnerTitle, owner_titles
from apps.core.models import Scope


def visible_owners(user: User, scope: Scope, owners: Iterable[str]) -> dict[str, OwnerTitle]:
    """Every title on the site that is not the page's own booking's comes through here."""
    named = owner_titles(scope, owners)
    bookings = {each.booking for each in named.values() if each.booking}
    own = set(bookings_of(user).filter(pk__in=bookings).values_list("pk", flat=True))
    return {owner: each for owner, each in named.items() if each.mirror or each.booking in own}


def visible_titles(user: User, scope: Scope, owners: Iterable[str]) -> dict[str, str]:
    return {owner: each.title for owner, each in visible_owners(user, scope, owners).items()}
