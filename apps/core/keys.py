"""API keys. A secret is shown once, when it is made."""

import hashlib
import re
import secrets
from collections.abc import Sequence

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, IntegrityError, transaction
from django.utils import timezone

from apps.core.audit import Operator, audit
from apps.core.db.sql import run_prepared
from apps.core.errors import Invalid, NotFound
from apps.core.models import ApiKey, Right, Scope

SECRET = re.compile(r"tb_[A-Za-z0-9_-]{43}")
KEY_NAME = re.compile(r"\w[\w .-]{0,99}")
FIND_KEY = """
    SELECT api_key.id, name, rights, scope.id, scope.key, timezone, sandbox, scope.created_at
    FROM core_apikey api_key JOIN core_scope scope ON scope.id = scope_id
    WHERE secret_hash = %s AND revoked_at IS NULL
"""


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def find_key(secret: str) -> ApiKey | None:
    """Find a live key. Only its name, rights and scope are loaded."""
    for id, name, rights, *scope in run_prepared(FIND_KEY, [hash_secret(secret)]):
        key = ApiKey.from_db(
            DEFAULT_DB_ALIAS, ("id", "scope_id", "name", "rights"), (id, scope[0], name, rights)
        )
        key.scope = Scope.from_db(DEFAULT_DB_ALIAS, (), scope)
        return key
    return None


def create_key(
    *, scope: Scope, name: str, rights: Sequence[str], by: Operator, secret: str | None = None
) -> str:
    """Make a key and return its secret. Pass a secret to install one key on both sides of a split site."""
    secret = secret or f"tb_{secrets.token_urlsafe(32)}"
    if not SECRET.fullmatch(secret):
        raise Invalid("secret", "Must be a key that the other side made")
    if not KEY_NAME.fullmatch(name):
        raise Invalid("name", "Use up to 100 letters, digits, spaces, dots and dashes")
    if not rights or not set(rights) <= set(Right.values):
        raise Invalid("rights", f"Choose from {', '.join(Right.values)}")
    granted = sorted(set(rights))
    try:
        with transaction.atomic():
            ApiKey.objects.create(scope=scope, name=name, secret_hash=hash_secret(secret), rights=granted)
            for side in settings.BRIDGE_SIDES:
                audit(scope, side, "key.create", name, by=by, rights=granted)
    except IntegrityError:
        raise Invalid("name", "A key with this name or this secret exists already") from None
    return secret


def revoke_key(*, scope: Scope, name: str, by: Operator) -> None:
    with transaction.atomic():
        live = ApiKey.objects.filter(scope=scope, name=name, revoked_at=None)
        if not live.update(revoked_at=timezone.now()):
            raise NotFound(f"The scope has no live key named {name!r}.")
        for side in settings.BRIDGE_SIDES:
            audit(scope, side, "key.revoke", name, by=by)
