"""Signing in through the provider, for the console and the self-service site alike."""

from datetime import timedelta
from http import HTTPStatus
from typing import Any

import structlog
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.models import AnonymousUser, User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from apps.core.access.groups import USE_SELF_SERVICE
from apps.core.access.models import ProviderGroup, scopes_for
from apps.core.access.provider import ProviderFailed, ProviderSilent, hear_from_provider, send_to_provider
from apps.core.access.redirects import own_path
from apps.core.access.roles import withheld_scopes
from apps.core.access.users import user_for
from apps.core.models import Side
from apps.core.telemetry.correlation import current_correlation_id

log = structlog.get_logger(__name__)

SITE = "book:find"
ONWARD = "sign_in_onward"  # In the session: the page that was asked for.
BACKEND = "django.contrib.auth.backends.ModelBackend"
NO_ACCESS = (
    "You have not been given access",
    "Your university account is in order, but none of its groups has been given the use of this site. "
    "Ask the office that looks after room bookings.",
)
NOT_SET_UP = (
    "Nobody has been given access yet",
    "Your university account is in order, but no group has been given the use of this site. "
    "A superuser does that in the console, under Provider groups.",
)
WITHHELD = (
    "The console leaves out {scopes}, because you have other roles there and it can use only one set. "
    "A superuser can change this on your page under Users."
)
SWITCHED_OFF = ("Your account here is switched off", "Ask the office that looks after room bookings.")
SILENT = ("University sign-in is not answering", "Try again in a few minutes. Local accounts still work.")
REFUSED = (
    "You were not signed in",
    "The sign-in was declined, took too long, or could not be checked. Try again, and if it keeps happening, "
    "give your IT service the reference below.",
)


def provider_context(request: HttpRequest) -> dict[str, Any]:
    """Tell the sign-in pages what they can offer."""
    return {"has_provider": bool(settings.BRIDGE_OIDC_ISSUER), "has_site": _has_site()}


def home_of(user: User | AnonymousUser) -> str:
    """The first page of somebody who is signed in. It is empty if there is nothing here for them."""
    if user.is_staff:
        return reverse("admin:index")
    may_book = _has_site() and user.has_perm(USE_SELF_SERVICE) and scopes_for(user, on_site=True).exists()
    return reverse(SITE) if may_book else ""


def lead_home(request: HttpRequest) -> HttpResponse:
    """For somebody who is signed in, and has come to a console that is not for them."""
    return redirect(SITE) if _has_site() else _plain_page(request, HTTPStatus.FORBIDDEN, *NO_ACCESS)


@never_cache
@require_POST
def start(request: HttpRequest) -> HttpResponse:
    _require_provider()
    request.session[ONWARD] = own_path(request.POST.get(auth.REDIRECT_FIELD_NAME, ""))
    try:
        return send_to_provider(request, request.build_absolute_uri(reverse("sign-in-callback")))
    except ProviderFailed as error:
        return _failed(request, error)


@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    _require_provider()
    try:
        user = user_for(hear_from_provider(request))
    except ProviderFailed as error:
        if str(error) == "mismatching_state" and (home := home_of(request.user)):
            return redirect(home)  # They are signed in, and have come back to an address that is used up.
        return _failed(request, error)
    home = home_of(user)
    if not (user.is_active and home):
        why = NO_ACCESS if ProviderGroup.objects.exists() else NOT_SET_UP
        page = _plain_page(request, HTTPStatus.FORBIDDEN, *(why if user.is_active else SWITCHED_OFF))
        auth.logout(request)
        return page
    onward = request.session.pop(ONWARD, "")
    auth.login(request, user, BACKEND)
    # A fixed end, which use does not put off: only signing in again shows that a group has gone.
    request.session.set_expiry(timedelta(hours=settings.BRIDGE_OIDC_SESSION_HOURS))
    if user.is_staff and not user.is_superuser and (withheld := withheld_scopes(user)):
        messages.warning(request, WITHHELD.format(scopes=", ".join(map(str, withheld))))
    is_closed = onward.startswith(reverse("admin:index")) and not user.is_staff
    return redirect(home if is_closed or not onward else onward)


def _has_site() -> bool:
    return Side.BOOKING in settings.BRIDGE_SIDES


def _require_provider() -> None:
    if not settings.BRIDGE_OIDC_ISSUER:
        raise Http404


def _failed(request: HttpRequest, error: ProviderFailed) -> HttpResponse:
    log.warning("sign_in_failed", cause=str(error))
    if isinstance(error, ProviderSilent):
        return _plain_page(request, HTTPStatus.SERVICE_UNAVAILABLE, *SILENT)
    return _plain_page(request, HTTPStatus.FORBIDDEN, *REFUSED)


def _plain_page(request: HttpRequest, status: int, title: str, advice: str) -> HttpResponse:
    onward = request.session.get(ONWARD, "")
    on_site = _has_site() and not onward.startswith(reverse("admin:index"))
    again = reverse("book:sign-in" if on_site else "admin:login", query={"next": onward} if onward else None)
    context = {"title": title, "advice": advice, "again": again, "reference": current_correlation_id()}
    return render(request, "console/not_signed_in.html", context, status=status)


urlpatterns = [
    path("sign-in/start/", start, name="sign-in-start"),
    path("sign-in/callback/", callback, name="sign-in-callback"),
]
