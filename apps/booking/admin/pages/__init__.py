"""The office's pages that only read. Each module here describes one, and this one serves them."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.views.decorators.http import require_safe

from apps.booking.admin.links import SEE_OCCUPANCY
from apps.booking.admin.pages.affected import affected_list
from apps.booking.admin.pages.clashes import clash_list
from apps.booking.admin.pages.context import Context
from apps.booking.admin.pages.day import day_grid
from apps.booking.admin.pages.search import free_rooms
from apps.booking.admin.pages.utilisation import heat_maps
from apps.booking.admin.pages.week import week_grid
from apps.booking.imports.notes import waiting_notes
from apps.booking.occupancy.mirror_gaps import mirror_gap
from apps.core.access.scope_choice import scope_choice
from apps.core.models import Scope, Side

PAGES: dict[str, tuple[str, str, Callable[[HttpRequest, Scope], Context | HttpResponse]]] = {
    "day": ("Day grid", "view_timeline", day_grid),
    "week": ("Week grid", "calendar_view_week", week_grid),
    "free-rooms": ("Free rooms", "search", free_rooms),
    "clashes": ("Clashes", "warning", clash_list),
    "affected": ("Affected", "event_busy", affected_list),
    "utilisation": ("Utilisation", "grid_on", heat_maps),
}


def may_open(request: HttpRequest) -> bool:
    return Side.BOOKING in settings.BRIDGE_SIDES and request.user.has_perm(SEE_OCCUPANCY)


def sidebar_links(request: HttpRequest) -> list[dict[str, Any]]:
    return [
        {"title": title, "icon": icon, "link": reverse(name), "active": request.path == reverse(name)}
        for name, (title, icon, _) in PAGES.items()
        if may_open(request)
    ]


def show(request: HttpRequest, name: str) -> HttpResponse:
    if not may_open(request):
        raise PermissionDenied
    title, _, describe = PAGES[name]
    context = {"title": title, "content_title": title, **scope_choice(request)}
    context |= admin.site.each_context(request)
    if scope := context["scope"]:
        gap = mirror_gap(scope)  # First, so that what is read next is at least as new.
        described = describe(request, scope)
        if isinstance(described, HttpResponse):
            return described
        context |= described | {"waiting_notes": waiting_notes(request.user, scope)}
        context["gap"] = gap or context.get("gap")
    return TemplateResponse(request, f"booking/{name}.html", context)


urlpatterns: list[URLPattern] = [
    path(f"{name}/", admin.site.admin_view(require_safe(show)), {"name": name}, name=name) for name in PAGES
]
