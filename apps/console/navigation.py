"""The sidebar and the first page, both read from the screens that this user may open in this role."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.text import capfirst

from apps.booking.admin.pages import sidebar_links
from apps.console.go_live import page as go_live
from apps.core.access.groups import USE_SELF_SERVICE
from apps.core.admin.display import runbook_of
from apps.core.models import Side

SECTIONS = ("Operations", "Delivery", "Reservations", "Assurance", "Timetabler", "Resource Booking", "Setup")
BOOKERS_SECTION = "Resource Booking"


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    queues = [
        {"title": queue.title, "icon": queue.icon, "link": link, "active": _shows(request, link)}
        for _, queue, link in _queues(request)
    ]
    sections: dict[str, list[dict[str, Any]]] = {title: [] for title in SECTIONS}
    for screen, link in _screens(request):
        active = request.path.startswith(link) and not any(queue["active"] for queue in queues)
        title = capfirst(screen.opts.verbose_name_plural)
        sections[screen.section].append({"title": title, "icon": screen.icon, "link": link, "active": active})
    manual = {"title": "Manual", "icon": "help", "link": reverse("manual-contents")}
    if only_books(request):
        sections[BOOKERS_SECTION].append(manual)
    else:
        sections["Setup"].append({"title": "API reference", "icon": "api", "link": reverse("api-docs")})
        sections["Operations"] += [{"title": "Runbooks", "icon": "menu_book", "link": runbook_of("")}, manual]
    first = [{"title": "Home", "icon": "home", "link": reverse("admin:index")}]
    if site := booking_site(request):
        first.append({"title": "Booking site", "icon": "event_available", "link": site})
    live = reverse("go-live")
    guide = {"title": go_live.TITLE, "icon": "rocket_launch", "link": live, "active": request.path == live}
    return [
        {
            "items": [
                *first,
                *([guide] if go_live.may_open(request) else []),
                *sidebar_links(request),
                *queues,
            ]
        },
        *({"title": title, "items": items} for title, items in sections.items() if items),
    ]


def only_books(request: HttpRequest) -> bool:
    """Say whether all of a user's screens are the booking office's, so that operations are not their job."""
    return {screen.section for screen, _ in _screens(request)} == {BOOKERS_SECTION}


def not_for_bookers(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    def checked(request: HttpRequest) -> HttpResponse:
        if only_books(request):
            raise PermissionDenied
        return view(request)

    return checked


def booking_site(request: HttpRequest) -> str:
    """The self-service site's address, if this user may use it here."""
    may_use = Side.BOOKING in settings.BRIDGE_SIDES and request.user.has_perm(USE_SELF_SERVICE)
    return reverse("book:find") if may_use else ""


def waiting_work(request: HttpRequest) -> list[dict[str, Any]]:
    def count(screen: Any, queue: Any) -> int:
        rows = screen.get_queryset(request).filter(**queue.lookups)
        return int((rows.filter(pk__in=queue.among()) if queue.among else rows).count())

    return [
        {"title": queue.title, "link": link, "count": count(screen, queue)}
        for screen, queue, link in _queues(request)
        if queue.urgent
    ]


def environment(request: HttpRequest) -> list[str]:
    """The label that tells an operator which site, and which side of it, they are about to change."""
    role = "" if settings.BRIDGE_ROLE == "all" else f", {settings.BRIDGE_ROLE}"
    return [settings.BRIDGE_ENVIRONMENT + role, "danger" if settings.PRODUCTION else "info"]


def _screens(request: HttpRequest) -> list[tuple[Any, str]]:
    return [
        (screen, reverse(f"admin:{screen.opts.app_label}_{screen.opts.model_name}_changelist"))
        for screen in admin.site._registry.values()
        if hasattr(screen, "section") and screen.has_view_permission(request)
    ]


def _queues(request: HttpRequest) -> list[tuple[Any, Any, str]]:
    return [
        (screen, queue, f"{link}?{urlencode(queue.lookups)}")
        for screen, link in _screens(request)
        for queue in getattr(screen, "queues", ())
    ]


def _shows(request: HttpRequest, link: str) -> bool:
    path, _, query = link.partition("?")
    return request.path == path and set(query.split("&")) <= set(request.GET.urlencode().split("&"))
