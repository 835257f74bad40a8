"""Saying what the members of the provider's groups are given."""

from collections.abc import Collection

from django.conf import settings
from django.contrib.auth.models import Group
from django.db import transaction

from apps.core.access.models import EVERYBODY, ProviderGroup
from apps.core.access.roles import settle_providers_users
from apps.core.audit import Operator, audit
from apps.core.errors import NotFound
from apps.core.models import Scope


@transaction.atomic
def map_group(*, name: str, roles: Collection[Group], scopes: Collection[Scope], by: Operator) -> None:
    """Give a group's members these roles and scopes, in place of any that it gave before."""
    group, _ = ProviderGroup.objects.select_for_update().get_or_create(name=name)
    group.roles.set(roles)
    group.scopes.set(scopes)
    given = {"roles": sorted(map(str, roles)), "scopes": sorted(scope.key for scope in scopes)}
    _take_effect("provider_group.map", name, by, **given)


@transaction.atomic
def unmap_group(*, name: str, by: Operator) -> None:
    deleted, _ = ProviderGroup.objects.filter(name=name).delete()
    if not deleted:
        raise NotFound(f"Nothing is given to a provider group named {name!r}.")
    _take_effect("provider_group.unmap", name, by)


def _take_effect(action: str, name: str, by: Operator, **details: object) -> None:
    is_alone = not ProviderGroup.objects.exclude(name=name).exists()  # Then it shuts or opens the sandboxes.
    settle_providers_users(EVERYBODY if is_alone else name)
    for side in settings.BRIDGE_SIDES:
        audit(None, side, action, name, by=by, **details)
