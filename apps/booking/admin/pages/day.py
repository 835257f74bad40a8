"""The day grid: rooms down the side, and hours along the top."""

from datetime import timedelta
from urllib.parse import urlencode

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest

from apps.booking.admin.links import booking_form, describe_owners
from apps.booking.admin.pages.context import NOT_BOOKABLE, Context
from apps.booking.admin.resources import week_page
from apps.booking.forms.filters import NeedsForm, asked_or
from apps.booking.forms.link_times import link_times
from apps.booking.occupancy.day import MAX_ALLOCATIONS, Row, day_across
from apps.booking.rooms import RoomSearch, in_natural_order, rooms_in_use
from apps.core.admin.actions import typed
from apps.core.admin.forms import DayField
from apps.core.models import Scope

ROOMS_PER_PAGE = 40


class DayForm(NeedsForm):
    day = DayField("Day")
    name = forms.CharField(label="Room name", required=False, max_length=500, widget=typed("search"))
    hours = forms.CharField(required=False, widget=forms.HiddenInput)
    field_order = ["day", "building", "name", "capacity"]


def day_grid(request: HttpRequest, scope: Scope) -> Context:
    zone, now, rooms = scope.zone, scope.now(), in_natural_order(rooms_in_use(scope))
    if not rooms:
        return {}
    form = DayForm(asked_or(request, day=scope.day_of(now)), rooms)
    if not form.is_valid():
        return {"form": form}
    day, needs, all_hours = form.cleaned_data["day"], form.needs, form.cleaned_data["hours"] == "all"
    unsized = list(filter(needs.may_be_met_by, rooms))
    pages = Paginator([*filter(needs.met_by, rooms), *unsized], ROOMS_PER_PAGE)
    page, search = pages.get_page(request.GET.get("page")), RoomSearch(scope)
    grid = day_across(search, search.describe(list(page)), day, all_hours=all_hours)
    owners = describe_owners(request.user, scope, (block.owner for block in grid.blocks if block.owner))
    clock = "%H:%M %Z" if grid.clock_change else "%H:%M"
    labels = [f"{hour.start.astimezone(zone):{clock}}" for hour in grid.hours]
    times = [urlencode(link_times(hour, zone)) for hour in grid.hours]

    def shown(row: Row) -> Context:
        book = row.room.bookable and booking_form(request.user, scope, resource=row.room.key)
        cells = [
            (
                cell.free,
                label,
                book and f"{book}&{when}",
                [(each, owners.get(each.owner)) for each in cell.blocks],
            )
            for cell, label, when in zip(row.cells, labels, times, strict=True)
        ]
        return {**vars(row), "cells": cells, "week": week_page(scope, row.room.key, day=day)}

    return {
        "form": form,
        "day": day,
        "previous": str(day - timedelta(1)),
        "next": str(day + timedelta(1)),
        "all_hours": all_hours,
        "page": page,
        "unsized_count": len(unsized),
        "limit": MAX_ALLOCATIONS,
        "grid": grid,
        "hours": [
            (label, hour.start <= now < hour.end) for label, hour in zip(labels, grid.hours, strict=True)
        ],
        "rows": [(shown(row), NOT_BOOKABLE.get(row.room.reason or "")) for row in grid.rows],
    }
