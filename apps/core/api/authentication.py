"""A bearer key decides the scope and the rights of a request."""

import hmac
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest
from rest_framework import authentication, exceptions, permissions
from rest_framework.request import Request

from apps.core.keys import find_key
from apps.core.models import Right, Scope
from apps.core.scopes import get_scope
from timetabler_bridge.ports import SCOPE_HEADER

PEER = "peer"
PEER_RIGHTS = frozenset({PEER, Right.OUTBOX_READ, Right.TIMETABLE_READ})


class Caller(NamedTuple):
    scope: Scope
    name: str
    rights: frozenset[str]

    def may(self, right: str) -> bool:
        # No key can act as the other side, whatever its rights.
        return right in self.rights or (Right.ALL in self.rights and right != PEER)


def bearer_secret(request: HttpRequest) -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def bears_token(request: HttpRequest, token: str) -> bool:
    """Check a token from the settings, which takes no database. One that is not set admits nobody."""
    return bool(token) and hmac.compare_digest((bearer_secret(request) or "").encode(), token.encode())


class BearerAuthentication(authentication.BaseAuthentication):
    """Accepts an API key, or the token that the two sides of a split site share."""

    def authenticate(self, request: Request) -> tuple[Any, Caller] | None:
        if (secret := bearer_secret(request)) is None:
            return None
        if bears_token(request, settings.BRIDGE_PEER_TOKEN):
            return None, Caller(get_scope(request.headers.get(SCOPE_HEADER, "")), PEER, PEER_RIGHTS)
        key = find_key(secret)
        if key is None:
            raise exceptions.AuthenticationFailed("The API key is unknown or revoked.")
        return None, Caller(key.scope, f"key:{key.name}", frozenset(key.rights))

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class HasRight(permissions.BasePermission):
    """Requires the right that `endpoint` put on the handler. A handler with none is closed to all."""

    def has_permission(self, request: Request, view: Any) -> bool:
        if not isinstance(request.auth, Caller):
            return False
        if request.method not in view.allowed_methods:
            return True  # The view answers 405.
        right = getattr(getattr(view, str(request.method).lower()), "right", PEER)
        self.message = f"This route needs the right {right}."
        return right is None or request.auth.may(right)
