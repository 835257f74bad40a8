"""The two calls to the OpenID Connect provider. Authlib checks the state, and the provider's every answer."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeGuard

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import DjangoOAuth2App, OAuth
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.http import HttpRequest, HttpResponse

TIMEOUT_SECONDS = 5
SCOPES = "openid profile email"
ENDPOINTS = {"authorization_endpoint", "token_endpoint", "jwks_uri"}
MAX_NAME = 150  # Django's limits for a user.
MAX_ADDRESS = 254


class ProviderFailed(Exception):
    """Its argument is a short code for the log."""


class ProviderSilent(ProviderFailed):
    """It cannot be reached, or does not answer as a provider would."""


class ProviderRefused(ProviderFailed):
    """It said no, or its answer did not pass the checks."""


class Person(NamedTuple):
    """What the provider says of somebody who has just signed in."""

    issuer: str
    subject: str
    first_name: str
    last_name: str
    email: str
    groups: list[str]


def send_to_provider(request: HttpRequest, come_back_to: str) -> HttpResponse:
    with _provider() as provider:
        # Some providers send groups only if asked, and others refuse a scope that they do not know.
        offers_groups = "groups" in provider.server_metadata.get("scopes_supported", ())
        scope = f"{SCOPES} groups" if offers_groups else SCOPES
        redirect: HttpResponse = provider.authorize_redirect(request, come_back_to, scope=scope)
        return redirect


def hear_from_provider(request: HttpRequest) -> Person:
    """Exchange the code that the browser has brought back. No token is kept."""
    with _provider() as provider:
        token = provider.authorize_access_token(request)
        if "id_token" not in token:
            raise ProviderRefused("no_id_token")
        signed = token["userinfo"]
        if not _is_name(signed["sub"]):  # Everybody with an empty one would be the same person.
            raise ProviderRefused("invalid_claim")
        fetched = (
            provider.userinfo(token=token) if "userinfo_endpoint" in provider.server_metadata else signed
        )
        return _person(signed, fetched)


@contextmanager
def _provider() -> Iterator[DjangoOAuth2App]:
    """Discover it anew each time, so that nobody is sent to a provider that is down, and no key is stale."""
    issuer = settings.BRIDGE_OIDC_ISSUER.rstrip("/")
    provider = OAuth().register(
        "provider",
        client_id=settings.BRIDGE_OIDC_CLIENT_ID,
        client_secret=settings.BRIDGE_OIDC_CLIENT_SECRET,
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
    )
    try:
        if not provider.load_server_metadata().keys() >= ENDPOINTS:
            raise ProviderSilent("missing_endpoint")
        yield provider
    except requests.RequestException as error:
        raise ProviderSilent(type(error).__name__) from None
    except AuthlibBaseError as error:
        # The code can come from the query, where anybody may write anything.
        code = str(error.error)
        raise ProviderRefused(code if re.fullmatch("[a-z_]{1,40}", code) else "unknown") from None


def _person(signed: Mapping[str, Any], fetched: Mapping[str, Any]) -> Person:
    claims = {**fetched, **signed}
    names = _text(claims.get("given_name")), _text(claims.get("family_name"))
    first_name, last_name = names if all(names) else (_text(claims.get("name")) or "".join(names), "")
    unverified = any(each.get("email_verified") in (False, "false") for each in (signed, fetched))
    groups = claims.get(settings.BRIDGE_OIDC_GROUPS_CLAIM)
    return Person(
        issuer=signed["iss"],
        subject=signed["sub"],
        first_name=first_name[:MAX_NAME],
        last_name=last_name[:MAX_NAME],
        email="" if unverified else _address(claims.get("email")),
        groups=sorted(
            {each for each in (groups if isinstance(groups, list) else [groups]) if _is_name(each)}
        ),
    )


def _is_name(claim: object) -> TypeGuard[str]:
    return isinstance(claim, str) and claim.isprintable() and claim != ""


def _text(claim: object) -> str:
    """One line that PostgreSQL can store."""
    return (
        " ".join(re.sub("[\x00-\x1f\x7f\ud800-\udfff]", " ", claim).split()) if isinstance(claim, str) else ""
    )


def _address(claim: object) -> str:
    try:
        validate_email(address := _text(claim))
    except ValidationError:
        return ""
    return address if address.isascii() and len(address) <= MAX_ADDRESS else ""
