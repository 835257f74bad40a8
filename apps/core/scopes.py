import functools
import re
import zoneinfo

from django.conf import settings
from django.db import transaction

from apps.core.audit import Operator, audit
from apps.core.continuity import trust_database
from apps.core.db.rows import load_row
from apps.core.errors import BridgeError, Invalid, NotAllowedNow, or_not_found
from apps.core.keys import create_key
from apps.core.models import Flags, Right, Scope, Side

SCOPE_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
FIND_SCOPE = "SELECT {columns} FROM core_scope WHERE key = %s"
_timezones = functools.cache(zoneinfo.available_timezones)  # It opens every zone's file.


class ScopeExists(BridgeError):
    """A scope with this key exists already."""

    code = "scope_exists"


def find_scope(key: str) -> Scope | None:
    return load_row(Scope, FIND_SCOPE, [key]) if SCOPE_KEY.fullmatch(key) else None


def get_scope(key: str) -> Scope:
    return or_not_found(find_scope(key), f"There is no scope {key!r}.")


def create_scope(
    *, key: str, timezone: str, sandbox: bool, by: Operator, secret: str | None = None
) -> tuple[Scope, str]:
    """Make a scope and return it with a key that has every right. Only a sandbox publishes at once."""
    if not SCOPE_KEY.fullmatch(key):
        raise Invalid("key", "Use up to 64 letters, digits, dots, dashes and underscores")
    if timezone not in _timezones() - {"localtime"}:
        raise Invalid("timezone", "Must be an IANA zone, such as Europe/London")
    if sandbox and settings.BRIDGE_ENVIRONMENT == "production":
        raise NotAllowedNow("A sandbox scope cannot exist in production.")
    with transaction.atomic(durable=True):
        defaults = {"timezone": timezone, "sandbox": sandbox}
        scope, created = Scope.objects.get_or_create(key=key, defaults=defaults)
        if not created:
            raise ScopeExists(f"The scope {key!r} exists already.")
        for side in settings.BRIDGE_SIDES:
            publishes = sandbox and side == Side.TIMETABLER
            Flags.objects.create(scope=scope, side=side, publication=publishes, activation_approved=publishes)
            trust_database(scope, side, compared_sequence=0)
            audit(scope, side, "scope.create", key, by=by, **defaults)
        return scope, create_key(scope=scope, name="initial", rights=[Right.ALL], by=by, secret=secret)
