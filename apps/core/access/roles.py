"""Storing a user's roles and scopes: those given by hand, and those from the provider's groups."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

from django.contrib.auth.models import Group, Permission, User
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.core.access.groups import SELF_SERVICE
from apps.core.access.models import EVERYBODY, Identity, ProviderGroup, ScopeGrant
from apps.core.access.standing import Access, Standing, standing_of
from apps.core.errors import Invalid
from apps.core.models import Scope

Membership = User.groups.through
ROWS_AT_ONCE = 5000


class Stored(NamedTuple):
    """A user's rows. `given` is the part that they have only through the provider's groups."""

    roles: frozenset[int]
    grants: frozenset[tuple[int, bool, bool]]  # The scope, `site_only` and `console_only`.
    given: Access

    @classmethod
    def of(cls, standing: Standing, own: Access) -> "Stored":
        roles, scopes, in_console, on_site, _ = standing
        grants = frozenset((scope, scope not in in_console, scope not in on_site) for scope in scopes)
        return cls(roles, grants, Access(roles - own.roles, scopes - own.scopes))

    @property
    def by_hand(self) -> Access:
        scopes = frozenset(scope for scope, _, _ in self.grants)
        return Access(self.roles - self.given.roles, scopes - self.given.scopes)


class Mappings:
    """What each of the provider's groups gives now. While none gives anything, the sandboxes are open."""

    def __init__(self) -> None:
        groups = ProviderGroup.objects.prefetch_related("roles", "scopes")
        self.gives = {each.name: Access.of(each.roles.all(), each.scopes.all()) for each in groups} or {
            EVERYBODY: Access.of(Group.objects.filter(name=SELF_SERVICE), Scope.objects.filter(sandbox=True))
        }
        self.permissions: dict[int, set[str]] = defaultdict(set)
        columns = ("group", "permission__content_type__app_label", "permission__codename")
        for role, app, codename in Group.permissions.through.objects.values_list(*columns):
            self.permissions[role].add(f"{app}.{codename}")
        self._worked_out = cache(lambda own, given: standing_of(own, given, self.permissions))

    def standing(self, own: Access, groups: Iterable[str] | None) -> Standing:
        """A local account has no `groups`, so all its roles are for all its scopes."""
        if groups is None:
            return Standing(own.roles, own.scopes, in_console=own.scopes, on_site=own.scopes)
        given = frozenset(self.gives[name] for name in (EVERYBODY, *groups) if name in self.gives)
        return self._worked_out(own, given)


def roles_named(names: Iterable[str]) -> list[Group]:
    known = {role.name: role for role in Group.objects.order_by("name")}
    if unknown := sorted(set(names) - set(known)):
        raise Invalid("role", f"There is no role {unknown[0]!r}. The roles are {', '.join(known)}")
    return [known[name] for name in names]


def given_by_hand(user: User) -> Access:
    return _read([user.pk])[user.pk][0].by_hand


def withheld_scopes(user: User) -> QuerySet[Scope]:
    """The scopes in which somebody was given a console role, but not all those that they have."""
    stored, groups = _read([user.pk])[user.pk]
    return Scope.objects.filter(pk__in=Mappings().standing(stored.by_hand, groups).withheld).order_by("key")


def settle_access(user: User, by_hand: Access | None = None) -> None:
    """Leave a user with exactly what was given by hand, which `by_hand` replaces, and by their groups."""
    _settle(User.objects.filter(pk=user.pk), by_hand)
    settle_staff_status([user.pk])
    user.refresh_from_db(fields=["is_staff"])


def settle_providers_users(group: str = EVERYBODY) -> None:
    """Reach a group's members who are not signed in too, since mail and calendar links work without that."""
    members = Identity.objects.filter(groups__contains=[] if group == EVERYBODY else [group])
    _settle(User.objects.filter(pk__in=members.values("user")), None)


def settle_staff_status(users: Iterable[int]) -> None:
    """Whoever may see any of the console's screens may log in to it, and nobody else."""
    by_role = Group.objects.filter(permissions__codename__startswith="view_", user=OuterRef("pk"))
    directly = Permission.objects.filter(codename__startswith="view_", user=OuterRef("pk"))
    User.objects.filter(pk__in=users).update(
        is_staff=Q(is_superuser=True) | Exists(by_role) | Exists(directly)
    )


@transaction.atomic
def _settle(users: QuerySet[User], by_hand: Access | None) -> None:
    """Those who end up alike are written together, so a whole university takes few statements."""
    locked = list(users.select_for_update(no_key=True).order_by("pk").values_list("pk", flat=True))
    mappings, alike = Mappings(), defaultdict(list)
    for user, (stored, groups) in _read(locked).items():
        own = stored.by_hand if by_hand is None else by_hand
        if (wanted := Stored.of(mappings.standing(own, groups), own)) != stored:
            alike[wanted].append(user)
    for wanted, changed in alike.items():
        _write(changed, wanted)


def _read(users: Collection[int]) -> dict[int, tuple[Stored, list[str] | None]]:
    """Give each user's rows and, unless it is a local account, the groups that the provider last sent."""
    roles, grants = defaultdict(set), defaultdict(set)
    for user, role in Membership.objects.filter(user__in=users).values_list("user", "group"):
        roles[user].add(role)
    columns = ("user", "scope", "site_only", "console_only")
    for user, *grant in ScopeGrant.objects.filter(user__in=users).values_list(*columns):
        grants[user].add(tuple(grant))
    given, groups = {}, {}
    columns = ("user", "groups", "given_roles", "given_scopes")
    for user, sent, *parts in Identity.objects.filter(user__in=users).values_list(*columns):
        groups[user], given[user] = sent, Access(*map(frozenset, parts))
    return {
        pk: (Stored(frozenset(roles[pk]), frozenset(grants[pk]), given.get(pk, Access())), groups.get(pk))
        for pk in users
    }


def _write(users: list[int], wanted: Stored) -> None:
    for model in (Membership, ScopeGrant):
        model.objects.filter(user__in=users).delete()
    memberships = [Membership(user_id=user, group_id=role) for user in users for role in wanted.roles]
    Membership.objects.bulk_create(memberships, ROWS_AT_ONCE)
    grants = [
        ScopeGrant(user_id=user, scope_id=scope, site_only=site_only, console_only=console_only)
        for user in users
        for scope, site_only, console_only in wanted.grants
    ]
    ScopeGrant.objects.bulk_create(grants, ROWS_AT_ONCE)
    roles, scopes = map(sorted, wanted.given)
    Identity.objects.filter(user__in=users).update(given_roles=roles, given_scopes=scopes)
    settle_staff_status(users)
