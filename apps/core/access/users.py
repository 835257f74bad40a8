"""Making users: a local account, or the user of somebody whom the provider has vouched for."""

import secrets
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from apps.core.access.models import Identity, numbered_name
from apps.core.access.provider import Person
from apps.core.access.roles import settle_access
from apps.core.access.standing import Access
from apps.core.audit import Operator, audit
from apps.core.errors import Invalid


@transaction.atomic
def create_user(*, username: str, name: str, email: str, access: Access, by: Operator) -> str:
    """Make a local account, and return its new password."""
    user, password = User(username=username, first_name=name, email=email), secrets.token_urlsafe(12)
    user.set_password(password)
    try:
        user.full_clean()
    except ValidationError as error:
        field, (message, *_) = next(iter(error.message_dict.items()))
        raise Invalid(field, message.rstrip(".")) from None
    user.save()
    settle_access(user, access)
    for side in settings.BRIDGE_SIDES:
        audit(None, side, "user.create", numbered_name(user), by=by)
    return password


@transaction.atomic
def user_for(person: Person) -> User:
    """Find or make a person's user, and bring it up to date. An address never says who somebody is."""
    who: dict[str, Any] = {"issuer": person.issuer, "subject": person.subject}
    known = Identity.objects.filter(**who)
    known.exclude(user__in=User.objects.all()).delete()  # The previous release deletes only the user.
    if_new: dict[str, Any] = {"user": _stranger}  # Called only then, and undone if another request wins.
    identity, _ = Identity.objects.get_or_create(**who, defaults=if_new)
    user = identity.user
    user.first_name, user.last_name, user.email = person.first_name, person.last_name, person.email
    user.save(update_fields=["first_name", "last_name", "email"])
    known.update(groups=person.groups)
    settle_access(user)
    return user


def _stranger() -> User:
    return User.objects.create_user(f"person-{secrets.token_hex(6)}")
