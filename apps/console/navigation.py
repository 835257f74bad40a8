"""The sidebar and the first page, both read from the screens that this user may open in this role."""

from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse
from django.utils.text import capfirst

from apps.booking.admin.pages import sidebar_links
from apps.console.go_live import page as go_live
from apps.core.admin.display import runbook_of

SECTIONS = ("Operations", "Delivery", "Reservations", "Assurance", "Timetabler", "Resource Booking", "Setup")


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
    sections["Setup"].append({"title": "API reference", "icon": "api", "link": reverse("api-docs")})
    sections["Operations"].append({"title": "Runbooks", "icon": "menu_book", "link": runbook_of("")})
    sections["Operations"].append({"title": "Manual", "icon": "help", "link": reverse("manual-contents")})
    home = {"title": "Home", "icon": "home", "link": reverse("admin:index")}
    live = reverse("go-live")
    guide = {"title": go_live.TITLE, "icon": "rocket_launch", "link": live, "active": request.path == live}
    return [
        {"items": [home, *([guide] if go_live.may_open(request) else []), *sidebar_links(request), *queues]},
        *({"title": title, "items": items} for title, items in sections.items()),
    ]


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
