"""A user's roles and scopes: those given by hand, and those that follow from the provider's groups."""

from collections.abc import Iterable
from typing import NamedTuple

from django.contrib.auth.models import Group, Permission, User
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.core.access.models import EVERYBODY, Identity, ProviderGroup, ScopeGrant
from apps.core.errors import Invalid
from apps.core.models import Scope

SEES_A_SCREEN = Q(permissions__codename__startswith="view_")  # Of a group.


class Access(NamedTuple):
    """Roles and scopes, by primary key."""

    roles: frozenset[int] = frozenset()
    scopes: frozenset[int] = frozenset()

    @classmethod
    def of(cls, roles: Iterable[Group], scopes: Iterable[Scope]) -> "Access":
        return cls(frozenset(role.pk for role in roles), frozenset(scope.pk for scope in scopes))


def roles_named(names: Iterable[str]) -> list[Group]:
    known = {role.name: role for role in Group.objects.order_by("name")}
    if unknown := sorted(set(names) - set(known)):
        raise Invalid("role", f"There is no role {unknown[0]!r}. The roles are {', '.join(known)}")
    return [known[name] for name in names]


def given_by_hand(user: User) -> Access:
    roles = frozenset(user.groups.values_list("pk", flat=True))
    scopes = frozenset(ScopeGrant.objects.filter(user=user).values_list("scope", flat=True))
    if identity := Identity.objects.filter(user=user).first():
        return Access(roles.difference(identity.given_roles), scopes.difference(identity.given_scopes))
    return Access(roles, scopes)


def provider_groups_of(identity: Identity) -> QuerySet[ProviderGroup]:
    return ProviderGroup.objects.filter(name__in=[EVERYBODY, *identity.groups])


@transaction.atomic
def settle_access(user: User, by_hand: Access | None = None) -> None:
    """Leave a user with exactly what was given by hand, which `by_hand` replaces, and by their groups."""
    User.objects.select_for_update(no_key=True).get(pk=user.pk)
    own = given_by_hand(user) if by_hand is None else by_hand
    roles, scopes, in_console = set(own.roles), set(own.scopes), set(own.scopes)
    if identity := Identity.objects.filter(user=user).first():
        for group in provider_groups_of(identity):
            given = Access.of(group.roles.all(), group.scopes.all())
            roles |= given.roles
            scopes |= given.scopes
            if group.roles.filter(SEES_A_SCREEN).exists():
                in_console |= given.scopes
        identity.given_roles, identity.given_scopes = sorted(roles - own.roles), sorted(scopes - own.scopes)
        identity.save(update_fields=["given_roles", "given_scopes"])
    user.groups.set(roles)
    ScopeGrant.objects.filter(user=user).exclude(scope__in=scopes).delete()
    ScopeGrant.objects.bulk_create(
        [ScopeGrant(user=user, scope_id=scope, site_only=scope not in in_console) for scope in scopes],
        update_conflicts=True,
        unique_fields=["user", "scope"],
        update_fields=["site_only"],
    )
    settle_staff_status([user.pk])
    user.refresh_from_db(fields=["is_staff"])


def settle_staff_status(users: Iterable[int]) -> None:
    """Whoever may see any of the console's screens may log in to it, and nobody else."""
    by_role = Group.objects.filter(SEES_A_SCREEN, user=OuterRef("pk"))
    directly = Permission.objects.filter(codename__startswith="view_", user=OuterRef("pk"))
    User.objects.filter(pk__in=users).update(
        is_staff=Q(is_superuser=True) | Exists(by_role) | Exists(directly)
    )
