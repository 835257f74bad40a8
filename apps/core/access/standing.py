"""What somebody's roles come to, when each was given with scopes of its own.

A permission holds in all of a user's scopes. So that no role reaches a scope for which nobody gave it, a user
gets the roles of one scope, and the console opens only the scopes in which they were given at least as much.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from django.contrib.auth.models import Group

from apps.core.access.groups import USE_SELF_SERVICE
from apps.core.models import Scope


class Access(NamedTuple):
    """Roles, and the scopes for which they are given, by primary key."""

    roles: frozenset[int] = frozenset()
    scopes: frozenset[int] = frozenset()

    @classmethod
    def of(cls, roles: Iterable[Group], scopes: Iterable[Scope]) -> "Access":
        return cls(frozenset(role.pk for role in roles), frozenset(scope.pk for scope in scopes))


class Standing(NamedTuple):
    """`withheld` are the scopes whose console was given, and stays shut."""

    roles: frozenset[int]
    scopes: frozenset[int]
    in_console: frozenset[int]
    on_site: frozenset[int]
    withheld: frozenset[int] = frozenset()


def standing_of(own: Access, by_groups: Iterable[Access], permissions: Mapping[int, set[str]]) -> Standing:
    """Combine what was given by hand with what groups give. `permissions` has each role's."""

    def allowed_by(roles: Iterable[int]) -> set[str]:
        return {name for role in roles for name in permissions.get(role, ())}

    def powers(roles: Iterable[int]) -> set[str]:
        return allowed_by(roles) - {USE_SELF_SERVICE}

    held: dict[int, set[int]] = defaultdict(set)
    for given in by_groups:
        for scope in given.scopes:
            held[scope] |= given.roles
    from_groups = {role for roles in held.values() for role in roles}
    for scope in own.scopes:
        held[scope] |= own.roles or from_groups  # As for the maker of a scope, who is given it with no role.

    offered = {scope: powers(held[scope]) for scope in sorted(held) if powers(held[scope])}
    least = powers(own.roles)
    most = max((each for each in offered.values() if each >= least), key=_reach, default=least)
    in_console = {scope for scope in offered.keys() | own.scopes if offered.get(scope, set()) >= most}
    on_site = {scope for scope in held if USE_SELF_SERVICE in allowed_by(held[scope])}
    return Standing(
        roles=own.roles.union(role for role in from_groups if powers([role]) <= most),
        scopes=frozenset(held),
        in_console=frozenset(in_console),
        on_site=frozenset(on_site or held),  # With none, only what was given by hand can let them book.
        withheld=frozenset(offered.keys() - in_console),
    )


def _reach(powers: set[str]) -> tuple[int, int]:
    """Doing counts for more than seeing."""
    return sum(".view_" not in name for name in powers), len(powers)
