"""What a person sees when a request fails. Under `/api/`, a program gets problem details instead."""

import sys
from http import HTTPStatus

from django.conf import settings
from django.contrib import admin
from django.contrib.auth import REDIRECT_FIELD_NAME
from django.db import DatabaseError, InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin

from apps.core.access.redirects import own_path
from apps.core.api import problems
from apps.core.models import Side
from apps.core.telemetry.correlation import current_correlation_id

SIGNING_IN, SIGNING_OUT = ("login", "sign-in"), ("logout", "sign-out")  # The names of routes.
UNKNOWN_OUTCOME = "If you were sending a form, look at whether it took effect before you fill it in again."


def is_for_self_service(request: HttpRequest) -> bool:
    return request.path.startswith("/book/") and Side.BOOKING in settings.BRIDGE_SIDES


def is_admitted(request: HttpRequest) -> bool:
    """Say whether the user is signed in to the site that they are asking of."""
    return request.user.is_active if is_for_self_service(request) else admin.site.has_permission(request)


def first_page(request: HttpRequest) -> str:
    return reverse("book:find" if is_for_self_service(request) else "admin:index")


def error_page(request: HttpRequest, status: int, title: str, *lines: str, retry: str = "") -> HttpResponse:
    """Someone who is signed in keeps the sidebar. Anyone else gets a page that needs no database."""
    context = {"status": status, "title": title, "lines": lines, "retry": retry}
    context |= {"reference": current_correlation_id(), "home": first_page(request)}
    try:
        if status < 500 and hasattr(request, "user") and is_for_self_service(request):
            return render(request, "book/error.html", context, status=status)
        if status < 500 and hasattr(request, "user") and admin.site.has_permission(request):
            context |= admin.site.each_context(request) | {"content_title": title}
            return render(request, "console/error.html", context, status=status)
    except (DatabaseError, InterfaceError):
        pass  # The error that was asked for is still the one to tell.
    return HttpResponse(render_to_string("console/plain_error.html", context), status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if problems.is_for_api(request):
        return problems.bad_request(request, exception)
    cause = "The address or the form is malformed or too large, or the host name is not this site's."
    return error_page(request, 400, "This request cannot be read", cause, "Nothing was changed.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    if problems.is_for_api(request):
        return problems.problem(403, "forbidden", "This request is not allowed.")
    cause = str(exception) or "Your account may not do this. A superuser gives out permissions."
    return error_page(request, 403, "You cannot do this here", cause, "Nothing was changed.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if problems.is_for_api(request):
        return problems.no_such_route(request)
    cause = "The address may be mistyped. Or the item has been deleted, or is in a scope that is not yours."
    if is_for_self_service(request):
        cause = "The address may be mistyped, or may lead to something that is not yours."
    return error_page(request, 404, "There is no such page", cause)


def server_error(request: HttpRequest) -> HttpResponse:
    if problems.is_for_api(request):
        return problems.server_error(request)
    if isinstance(sys.exception(), OperationalError | InterfaceError):
        cause = "PostgreSQL is busy or out of reach. Try again in a moment, and tell an operator if it lasts."
        return error_page(request, 500, "The database did not answer", cause, UNKNOWN_OUTCOME)
    cause = "The fault is in this application, and has been logged. Give an operator the reference below."
    return error_page(request, 500, "Something went wrong", cause, UNKNOWN_OUTCOME)


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Answer a failed CSRF check. Logging in changes the token, so a double click on Log in ends up here."""
    route = request.resolver_match.url_name if request.resolver_match else ""
    if route in SIGNING_IN and _is_signed_in_as_asked(request):
        return redirect(own_path(request.GET.get(REDIRECT_FIELD_NAME, "")) or first_page(request))
    return error_page(
        request,
        403,
        "This form has expired",
        "Nothing was changed. You may have logged in again since you opened it, or blocked cookies.",
        "If every form ends here, the site's proxy may not be passing on Host and X-Forwarded-Proto.",
        retry=request.get_full_path() if route not in SIGNING_OUT else "",
    )


class MethodPageMiddleware(MiddlewareMixin):
    """Django answers a wrong method, such as a visit to the address of Log out, with an empty page."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        is_a_page = request.path.startswith(("/admin/", "/book/"))
        if response.status_code != HTTPStatus.METHOD_NOT_ALLOWED or not is_a_page:
            return response
        page = error_page(request, 405, "This address cannot be used that way", "Use the page's buttons.")
        page["Allow"] = response.get("Allow", "")
        return page


def _is_signed_in_as_asked(request: HttpRequest) -> bool:
    return is_admitted(request) and request.POST.get("username") == request.user.get_username()
