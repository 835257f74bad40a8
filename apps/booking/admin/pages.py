"""The office's pages that only read: the week grid, the free-room search and the clash list."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.views.decorators.http import require_safe
from unfold.widgets import UnfoldAdminSelectWidget

from apps.booking.admin.links import SEE_OCCUPANCY, describe_owners
from apps.booking.admin.resources import week_page
from apps.booking.clashes import find_clashes
from apps.booking.mirror_gaps import mirror_gap, uncaptured_gap
from apps.booking.models import Allocation, Resource
from apps.booking.obstacles import Wish
from apps.booking.rooms import Needs, RoomSearch, rooms_in_use
from apps.booking.week import MAX_ALLOCATIONS, midnight, week_of
from apps.core.access.models import scopes_for
from apps.core.admin.actions import typed
from apps.core.admin.display import Table, link
from apps.core.admin.forms import span
from apps.core.errors import Invalid
from apps.core.models import Scope, Side
from timetabler_bridge.claims import Clash
from timetabler_bridge.parsers import check_year, parse_period
from timetabler_bridge.references import LocalRef, LocationRef, StaffRef
from timetabler_bridge.states import Period

Context = dict[str, Any]

MAX_ROOMS_SHOWN = 200
CLASHES_PER_PAGE = 100
KINDS = {LocationRef: "Rooms", StaffRef: "Staff", LocalRef: "Resource Booking's own"}
NOT_BOOKABLE = {"mirror_only": "Not open to bookings", "paused": "Bookings are paused"}


class WeekForm(forms.Form):
    resource = forms.ChoiceField(
        label="Room or person",
        required=False,
        widget=UnfoldAdminSelectWidget,
        error_messages={"invalid_choice": "This scope has no %(value)s."},
    )
    day = forms.DateField(label="Week of", required=False, widget=typed("date"))

    def clean_day(self) -> date | None:
        day: date | None = self.cleaned_data["day"]
        try:
            if day:
                check_year(day, "day")
        except Invalid as error:
            raise forms.ValidationError(error.message) from None
        return day


class SearchForm(forms.Form):
    start = forms.CharField(label="From", widget=typed("datetime-local"))
    end = forms.CharField(label="To", widget=typed("datetime-local"))
    capacity = forms.IntegerField(
        label="Seats, at least", required=False, min_value=0, max_value=1_000_000, widget=typed("number")
    )

    def period(self, scope: Scope) -> Period | None:
        try:
            if self.is_valid():
                return parse_period(self.cleaned_data["start"], self.cleaned_data["end"], scope.zone)
        except Invalid as error:
            self.add_error(error.field, error.message)
        return None


def week(request: HttpRequest, scope: Scope) -> Context:
    resources = Resource.objects.filter(scope=scope)
    names = list(resources.order_by("archived", "name").values_list("key", "name"))
    groups = [(label, [each for each in names if kind.matches(each[0])]) for kind, label in KINDS.items()]
    groups = [group for group in groups if group[1]]
    if not groups:
        return {}
    today = timezone.localdate(timezone=scope.zone)
    asked = {name: value for name, value in request.GET.items() if value}
    form = WeekForm({"resource": groups[0][1][0][0], "day": today} | asked)
    form.fields["resource"].choices = groups  # type: ignore[attr-defined]
    resource = form.is_valid() and resources.filter(key=form.cleaned_data["resource"]).first()
    if not resource:
        return {"form": form}
    resource.scope = scope
    monday = form.cleaned_data["day"] - timedelta(form.cleaned_data["day"].weekday())
    grid = week_of(resource, monday)
    later = Allocation.objects.filter(scope=scope, start__gte=midnight(monday + timedelta(7), scope.zone))
    upcoming = later.filter(resource=resource.key).order_by("start").values_list("start", flat=True).first()
    next_busy = upcoming and scope.day_of(upcoming)
    owners = describe_owners(request.user, scope, (block.owner for block in grid.blocks))
    return {
        "form": form,
        "resource": resource,
        "today": today,
        "limit": MAX_ALLOCATIONS,
        "previous": week_page(scope, resource.key, day=monday - timedelta(7)),
        "current": week_page(scope, resource.key),
        "next": week_page(scope, resource.key, day=monday + timedelta(7)),
        "next_busy": next_busy and (next_busy, week_page(scope, resource.key, day=next_busy)),
        "book": _booking_form(request, scope, resource=resource.key),
        "week": grid,
        "days": [(day, [(block, owners[block.owner]) for block in day.blocks]) for day in grid.days],
    }


def free_rooms(request: HttpRequest, scope: Scope) -> Context:
    hour = timezone.localtime(timezone=scope.zone)
    soon = {name: f"{hour + timedelta(hours=n):%Y-%m-%dT%H}:00" for n, name in enumerate(("start", "end"), 1)}
    form = SearchForm(request.GET if request.GET.keys() & soon.keys() else soon)
    if not (period := form.period(scope)):
        return {"form": form}
    search, needs = RoomSearch(scope), Needs(form.cleaned_data["capacity"] or 0)
    fitting = filter(needs.met_by, rooms_in_use(scope).order_by("capacity", "name"))
    rooms = search.describe(search.free(Wish([period]), fitting)[: MAX_ROOMS_SHOWN + 1])
    times = {name: form.cleaned_data[name] for name in soon}
    day = scope.day_of(period.start)
    rows = [
        (
            room,
            week_page(scope, room.key, day=day),
            NOT_BOOKABLE.get(room.reason or ""),
            _booking_form(request, scope, resource=room.key, **times),
        )
        for room in rooms[:MAX_ROOMS_SHOWN]
    ]
    return {"form": form, "searched": True, "rooms": rows, "more": len(rooms) > len(rows)}


def clashes(request: HttpRequest, scope: Scope) -> Context:
    page = Paginator(find_clashes(scope), CLASHES_PER_PAGE).get_page(request.GET.get("page"))
    owners = describe_owners(request.user, scope, (owner for clash in page for owner in clash.owners))
    resources = Resource.objects.filter(scope=scope, key__in={clash.resource for clash in page})
    names = dict(resources.values_list("key", "name"))

    def row(clash: Clash) -> tuple[object, ...]:
        week = week_page(scope, clash.resource, day=scope.day_of(clash.start))
        where = link(week, names.get(clash.resource, clash.resource))
        when = span(clash.start, clash.end, scope.zone)
        return where, when, *(owners[owner].link for owner in clash.owners), clash.count

    headers = ["Where", "First overlap", "This", "And this", "Overlaps"]
    gap = "" if page else uncaptured_gap(scope)
    return {"clashes": page, "table": Table("", headers, map(row, page)), "gap": gap}


def _booking_form(request: HttpRequest, scope: Scope, **values: str) -> str:
    if not request.user.has_perms(["booking.view_booking", "booking.create_booking"]):
        return ""
    return reverse("admin:booking_booking_create", query={"scope": scope.key, **values})


PAGES: dict[str, tuple[str, str, Callable[[HttpRequest, Scope], Context]]] = {
    "week": ("Week grid", "calendar_view_week", week),
    "free-rooms": ("Free rooms", "search", free_rooms),
    "clashes": ("Clashes", "warning", clashes),
}


def may_open(request: HttpRequest) -> bool:
    return Side.BOOKING in settings.BRIDGE_SIDES and request.user.has_perm(SEE_OCCUPANCY)


def sidebar_links(request: HttpRequest) -> list[dict[str, Any]]:
    return [
        {"title": title, "icon": icon, "link": reverse(name), "active": request.path == reverse(name)}
        for name, (title, icon, _) in PAGES.items()
        if may_open(request)
    ]


def scope_choice(request: HttpRequest) -> Context:
    """Give the user's scopes, with the one that is asked for or else the first."""
    scopes, asked = list(scopes_for(request.user)), request.GET.get("scope")
    scope = next((each for each in scopes if asked in (None, each.key)), None)
    if asked is not None and not scope:
        raise Http404
    return {"scope": scope, "scopes": scopes}


def show(request: HttpRequest, name: str) -> HttpResponse:
    if not may_open(request):
        raise PermissionDenied
    title, _, describe = PAGES[name]
    context = {"title": title, "content_title": title, **scope_choice(request)}
    context |= admin.site.each_context(request)
    if scope := context["scope"]:
        gap = mirror_gap(scope)  # First, so that what is read next is at least as new.
        context |= describe(request, scope)
        context["gap"] = gap or context.get("gap")
    return TemplateResponse(request, f"booking/{name}.html", context)


urlpatterns: list[URLPattern] = [
    path(f"{name}/", admin.site.admin_view(require_safe(show)), {"name": name}, name=name) for name in PAGES
]
