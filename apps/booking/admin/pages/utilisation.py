"""Utilisation, as heat maps and as a file."""

from collections.abc import Iterator
from datetime import time, timedelta
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.utils.dates import WEEKDAYS

from apps.booking.admin.pages.context import Context
from apps.booking.admin.resources import week_page
from apps.booking.forms.filters import BuildingForm, asked_or
from apps.booking.occupancy.utilisation import (
    MAX_DAYS,
    Figure,
    OpeningHours,
    Usage,
    Utilisation,
    utilisation_of,
)
from apps.booking.rooms import rooms_in_use
from apps.core.admin.actions import attachment, typed
from apps.core.admin.forms import DayField
from apps.core.models import Scope
from timetabler_bridge import states
from timetabler_bridge.csv_files import csv_file

ROOMS_PER_PAGE = 100
USUAL_WEEKS = 4
USUAL_OPENING = {"opens": "09:00", "closes": "18:00", "weekdays": list(states.WEEKDAYS[:5])}
COLUMNS = (
    *("Row", "Building", "Room", "Id", "Seats", "Hours used", "Hours open", "Used %", "In totals"),
    *("First day", "Last day", "Weekdays", "Opens", "Closes"),
)


class UtilisationForm(BuildingForm):
    first_day = DayField("From")
    last_day = DayField("To")
    opens = forms.TimeField(input_formats=["%H:%M"], widget=typed("time"), required=False)
    closes = forms.TimeField(input_formats=["%H:%M"], widget=typed("time"), required=False)
    weekdays = forms.MultipleChoiceField(
        label="Open on",
        required=False,
        choices=[(day, day.title()) for day in states.WEEKDAYS],
        widget=forms.CheckboxSelectMultiple,
    )
    field_order = ["first_day", "last_day", "building"]

    def clean(self) -> dict[str, Any]:
        asked = self.cleaned_data
        if self.errors:
            return asked
        if time() < asked["closes"] <= asked["opens"]:
            self.add_error("closes", "Must be after the opening time. For midnight, give 00:00.")
        if asked["last_day"] < asked["first_day"]:
            self.add_error("last_day", "Must not be before the first day.")
        elif (asked["last_day"] - asked["first_day"]).days >= MAX_DAYS:
            self.add_error("last_day", f"A period has at most {MAX_DAYS} days.")
        return asked

    @property
    def opening(self) -> OpeningHours:
        asked = self.cleaned_data
        weekdays = [n for n, day in enumerate(states.WEEKDAYS) if day in asked["weekdays"]]
        return OpeningHours(asked["first_day"], asked["last_day"], weekdays, asked["opens"], asked["closes"])


def heat_maps(request: HttpRequest, scope: Scope) -> Context | HttpResponse:
    if not (rooms := list(rooms_in_use(scope).only("building"))):
        return {}
    today = scope.today()
    sunday = today + timedelta(6 - today.weekday())
    usual = {"first_day": sunday - timedelta(7 * USUAL_WEEKS - 1), "last_day": sunday, **USUAL_OPENING}
    form = UtilisationForm(asked_or(request, **usual), rooms)
    if not form.is_valid():
        return {"form": form}
    opening = form.opening
    report = utilisation_of(scope, opening, form.cleaned_data.get("building", ""))
    if request.GET.get("format") == "csv":
        name = f"utilisation-{opening.first_day}-to-{opening.last_day}.csv"
        return attachment(csv_file([COLUMNS, *_lines(report, opening)]), name, "text/csv; charset=utf-8")
    overall = report.overall
    weekdays, hours = (sorted({each[n] for each in overall.hours}) for n in (0, 1))
    page = Paginator(sorted(report.rooms, key=_busiest_first), ROOMS_PER_PAGE).get_page(
        request.GET.get("page")
    )

    def row(usage: Usage) -> tuple[object, ...]:
        week = usage.room and week_page(scope, usage.room.key, day=opening.first_day)
        return usage, week, [usage.on(day) for day in weekdays]

    return {
        "form": form,
        "opening": opening,
        "overall": overall,
        "hours": hours,
        "weekdays": [WEEKDAYS[day] for day in weekdays],
        "by_hour": [
            (WEEKDAYS[day], [overall.hours.get((day, hour), Figure()) for hour in hours]) for day in weekdays
        ],
        "buildings": list(map(row, sorted(report.buildings, key=_busiest_first))),
        "rooms": list(map(row, page)),
        "page": page,
    }


def _busiest_first(usage: Usage) -> float:
    return -(usage.total.percent or 0)


def _lines(report: Utilisation, opening: OpeningHours) -> Iterator[tuple[object, ...]]:
    """Each line says what it covers, so that it still does when files are put together."""
    weekdays = " ".join(states.WEEKDAYS[day].title() for day in opening.weekdays)
    period = (
        opening.first_day,
        opening.last_day,
        weekdays,
        f"{opening.opens:%H:%M}",
        f"{opening.closes:%H:%M}",
    )
    for kind, usages in (("Total", [report.overall]), ("Building", report.buildings), ("Room", report.rooms)):
        for usage in usages:
            room, total = usage.room, usage.total
            which = (room.name, room.key, room.capacity) if room else ("", "", "")
            percent = "" if total.percent is None else round(total.percent, 1)
            counted = "" if not room else "yes" if usage.counted else "through its parts"
            figures = round(total.used_hours, 2), round(total.open_hours, 2), percent
            yield kind, usage.building, *which, *figures, counted, *period
