"""The free-room search."""

from collections.abc import Sequence
from datetime import timedelta

from django import forms
from django.http import HttpRequest

from apps.booking.admin.links import booking_form
from apps.booking.admin.pages.context import NOT_BOOKABLE, Context
from apps.booking.admin.resources import week_page
from apps.booking.forms.filters import NeedsForm, asked_or
from apps.booking.models import Resource
from apps.booking.obstacles import Enquiry
from apps.booking.rooms import RoomSearch, rooms_in_use
from apps.core.admin.actions import typed
from apps.core.errors import Invalid
from apps.core.models import Scope
from timetabler_bridge.parsers import parse_period
from timetabler_bridge.states import Period

MAX_ROOMS_SHOWN = 200


class SearchForm(NeedsForm):
    start = forms.CharField(label="From", widget=typed("datetime-local"))
    end = forms.CharField(label="To", widget=typed("datetime-local"))
    field_order = ["start", "end", "capacity"]

    def period(self, scope: Scope) -> Period | None:
        try:
            if self.is_valid():
                return parse_period(self.cleaned_data["start"], self.cleaned_data["end"], scope.zone)
        except Invalid as error:
            self.add_error(error.field, error.message)
        return None


def free_rooms(request: HttpRequest, scope: Scope) -> Context:
    hour = scope.now().astimezone(scope.zone)
    soon = {name: f"{hour + timedelta(hours=n):%Y-%m-%dT%H}:00" for n, name in enumerate(("start", "end"), 1)}
    rooms = list(rooms_in_use(scope).order_by("capacity", "name"))
    form = SearchForm(request.GET if request.GET.keys() & soon.keys() else asked_or(request, **soon), rooms)
    if not (period := form.period(scope)):
        return {"form": form}
    search, needs, day = RoomSearch(scope), form.needs, scope.day_of(period.start)
    free = search.free(Enquiry([period]), rooms)
    times = {name: form.cleaned_data[name] for name in soon}

    def rows(found: Sequence[Resource]) -> list[tuple[object, ...]]:
        return [
            (
                room,
                week_page(scope, room.key, day=day),
                NOT_BOOKABLE.get(room.reason or ""),
                booking_form(request.user, scope, resource=room.key, **times),
            )
            for room in search.describe(found[:MAX_ROOMS_SHOWN])
        ]

    fitting, unsized = list(filter(needs.met_by, free)), list(filter(needs.may_be_met_by, free))
    return {
        "form": form,
        "searched": True,
        "limit": MAX_ROOMS_SHOWN,
        "rooms": rows(fitting),
        "count": len(fitting),
        "unsized": rows(unsized),
        "unsized_count": len(unsized),
    }
