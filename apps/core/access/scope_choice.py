"""The scope that somebody is working in. It stays with them from page to page, until they choose another."""

from typing import Any

from django.http import Http404, HttpRequest

from apps.core.access.models import scopes_for
from apps.core.models import Scope

SCOPE = "scope"  # In a page's query, and in the session.


def remember_scope(request: HttpRequest, key: str) -> None:
    """An empty key stands for all scopes. The session is written only when the choice changes."""
    if request.session.get(SCOPE, "") != key:
        request.session[SCOPE] = key


def keep_scope(request: HttpRequest, *, on_site: bool = False) -> list[Scope]:
    """Remember the scope that a page asks for or, if it asks for none, ask for the remembered one.

    That goes into the query, so the page's own links name it, whatever another tab chooses meanwhile.
    Return all the user's scopes.
    """
    scopes = list(scopes_for(request.user, on_site=on_site))
    keys = {scope.key for scope in scopes}
    if (asked := request.GET.get(SCOPE)) is not None:
        if not asked or asked in keys:
            remember_scope(request, asked)
    elif len(keys) > 1 and request.session.get(SCOPE) in keys:
        query = request.GET.copy()
        query[SCOPE] = request.session[SCOPE]
        request.GET = query  # type: ignore[assignment]
    return scopes


def scope_choice(request: HttpRequest, *, on_site: bool = False) -> dict[str, Any]:
    """Give the user's scopes, with the chosen one or else the first."""
    scopes = keep_scope(request, on_site=on_site)
    asked = request.GET.get(SCOPE) or None
    scope = next((each for each in scopes if asked in (None, each.key)), None)
    if asked is not None and not scope:
        raise Http404
    return {"scope": scope, "scopes": scopes}
