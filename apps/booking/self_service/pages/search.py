"""Finding a room: by a time and what is needed, or by looking at a building's day."""

from collections import defaultdict
from datetime import datetime, time, timedelta
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse

from apps.booking.forms.filters import BuildingForm, NeedsForm, asked_or
from apps.booking.models import Resource
from apps.booking.obstacles import Enquiry
from apps.booking.rooms import Needs, RoomSearch, in_natural_order, rooms_in_use
from apps.booking.rules.offers import judged
from apps.booking.rules.rulebook import Rulebook
from apps.booking.self_service.access import SiteRequest, site_page
from apps.booking.self_service.day_plans import DayPlan
from apps.booking.self_service.forms.fields import clock_field, day_of_end, use_plain_widgets
from apps.booking.self_service.links import new_booking_path
from apps.core.admin.forms import DayField
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import day_in_words, period_in_words
from timetabler_bridge.parsers import to_utc
from timetabler_bridge.states import Period
from timetabler_bridge.words import first_few

ROOMS_PER_PAGE = 20
FIRST_HOUR, LAST_HOUR = 9, 20  # Between these, the search opens at the next hour.


class SearchForm(NeedsForm):
    day = DayField("Date", required=True)
    start, end = clock_field("From"), clock_field("To")
    field_order = ["day", "start", "end", "capacity"]

    def __init__(self, query: QueryDict, rooms: list[Resource], scope: Scope) -> None:
        super().__init__(query, rooms)
        self.fields["capacity"].label, self.zone = "People", scope.zone
        use_plain_widgets(self)

    def clean_end(self) -> time:
        day, start, end = (
            self.cleaned_data.get("day"),
            self.cleaned_data.get("start"),
            self.cleaned_data["end"],
        )
        if day and start is not None:
            moments = datetime.combine(day, start), datetime.combine(day_of_end(day, start, end), end)
            self.period = Period(*(to_utc(moment, self.zone) for moment in moments))
            if self.period.end <= self.period.start:
                raise forms.ValidationError("The clocks go forward then, so that is no time at all.")
        return end  # type: ignore[no-any-return]


class DayForm(BuildingForm):
    day = DayField("Date", required=True)
    field_order = ["day"]


@site_page
def find_a_room(request: SiteRequest) -> HttpResponse:
    scope = request.scope
    if not (rooms := in_natural_order(rooms_in_use(scope))):
        return render(request, "book/find.html")
    form = SearchForm(asked_or(request, **_next_hour(scope)), rooms, scope)
    if not form.is_valid():
        return render(request, "book/find.html", {"form": form})
    needs, period = form.needs, form.period
    # The smallest that will do comes first, and those of unknown size last.
    rooms = sorted(rooms, key=lambda room: (room.capacity is None, room.capacity or 0))
    fitting = [room for room in rooms if needs.met_by(room) or needs.may_be_met_by(room)]
    search = RoomSearch(scope)
    offers = judged(Rulebook(scope), search.describe(search.free(Enquiry([period]), fitting)), [period])
    refused = defaultdict(list)
    for offer in offers:
        refused[offer.refusal].append(offer.room.name)
    refused.pop("", None)
    page = Paginator([each for each in offers if not each.refusal], ROOMS_PER_PAGE).get_page(
        request.GET.get("page")
    )
    asked = {name: form.cleaned_data.get(name, "") for name in ("day", "building")}
    context = {
        "form": form,
        "when": period_in_words(period.start, period.end, scope.zone),
        "page": page,
        "rooms": [(offer, new_booking_path(scope, offer.room.key, period)) for offer in page],
        "refusals": [(refusal, first_few(names)) for refusal, names in refused.items()],
        "refused_count": sum(map(len, refused.values())),
        "day_view": reverse("book:day", query={"scope": scope.key, **asked}),
    }
    return render(request, "book/find.html", context)


@site_page
def day_view(request: SiteRequest) -> HttpResponse:
    if not (rooms := in_natural_order(rooms_in_use(request.scope))):
        return render(request, "book/day.html")
    form = DayForm(asked_or(request, day=request.scope.today()), rooms)
    use_plain_widgets(form)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        day, needs = form.cleaned_data["day"], Needs(building=form.cleaned_data.get("building", ""))
        page = Paginator(list(filter(needs.met_by, rooms)), ROOMS_PER_PAGE).get_page(request.GET.get("page"))
        context |= {
            "day": day_in_words(day),
            "previous": str(day - timedelta(1)),
            "next": str(day + timedelta(1)),
            "page": page,
            "plan": DayPlan(request.user, request.scope, list(page), day),
        }
    return render(request, "book/day.html", context)


def _next_hour(scope: Scope) -> dict[str, str]:
    soon = scope.now().astimezone(scope.zone) + timedelta(hours=1)
    day = soon.date() + timedelta(soon.hour > LAST_HOUR)
    hour = soon.hour if FIRST_HOUR <= soon.hour <= LAST_HOUR else FIRST_HOUR
    return {"day": str(day), "start": f"{hour:02}:00", "end": f"{hour + 1:02}:00"}
