"""Who may open a page of the site, and in which scope."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from apps.booking.accounts import bookings_of
from apps.booking.approvals.queries import is_approver, queue_of
from apps.booking.models import ApprovalRequest, Booking
from apps.core.access.groups import USE_SELF_SERVICE
from apps.core.access.scope_choice import scope_choice
from apps.core.models import Scope


class SiteRequest(HttpRequest):
    """A request from somebody who may use the site. `scope` is the one of their `scopes` that they chose."""

    user: User
    scope: Scope
    scopes: list[Scope]
    is_approver: bool
    queue: QuerySet[ApprovalRequest]  # What they may decide, in all their scopes.


def site_page(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Let in only those who are signed in, have the permission and have a scope."""

    @wraps(view)
    def checked(request: Any, **arguments: Any) -> HttpResponse:
        if not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path(), "book:sign-in")
        choice = scope_choice(request, on_site=True)
        if not (choice["scope"] and request.user.has_perm(USE_SELF_SERVICE)):
            return TemplateResponse(request, "book/no-access.html", status=403)
        request.scope, request.scopes = choice["scope"], choice["scopes"]
        request.is_approver, request.queue = (
            is_approver(request.user),
            queue_of(request.user, *request.scopes),
        )
        return view(request, **arguments)

    return never_cache(require_http_methods(["GET", "HEAD", "POST"])(checked))


def own_booking(request: SiteRequest, pk: int) -> Booking:
    """Another's booking is answered just as one that does not exist. The page goes on in its scope."""
    booking = get_object_or_404(bookings_of(request.user), pk=pk, scope__in=request.scopes)
    request.scope = booking.scope
    return booking
