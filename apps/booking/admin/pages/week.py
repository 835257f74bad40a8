"""The week grid."""

from datetime import timedelta

from django import forms
from django.http import HttpRequest

from apps.booking.admin.links import booking_form, describe_owners
from apps.booking.admin.pages.context import Context
from apps.booking.admin.resources import week_page
from apps.booking.forms.filters import asked_or
from apps.booking.forms.pickers import resource_choices
from apps.booking.models import Allocation, Resource
from apps.booking.occupancy.week import MAX_ALLOCATIONS, week_of
from apps.core.admin.forms import DayField
from apps.core.admin.pickers import SinglePicker
from apps.core.models import Scope
from timetabler_bridge.periods import midnight
from timetabler_bridge.references import LocationRef


class WeekForm(forms.Form):
    resource = SinglePicker(label="Room or person")
    day = DayField("Week of")


def week_grid(request: HttpRequest, scope: Scope) -> Context:
    resources = Resource.objects.filter(scope=scope)
    keys = resources.order_by("archived", "name").values_list("key", flat=True)
    if not (first := keys.filter(key__startswith=LocationRef.prefix).first() or keys.first()):
        return {}
    today = scope.today()
    form = WeekForm(asked_or(request, resource=first, day=today))
    form.fields["resource"].offer(resource_choices(scope, archived=True))  # type: ignore[attr-defined]
    resource = form.is_valid() and resources.filter(key=form.cleaned_data["resource"]).first()
    if not resource:
        return {"form": form}
    resource.scope = scope
    monday = form.cleaned_data["day"] - timedelta(form.cleaned_data["day"].weekday())
    grid = week_of(resource, monday)
    later = Allocation.objects.filter(scope=scope, start__gte=midnight(monday + timedelta(7), scope.zone))
    upcoming = later.filter(resource__in=grid.rooms).order_by("start").values_list("start", flat=True).first()
    next_busy = upcoming and scope.day_of(upcoming)
    owners = describe_owners(request.user, scope, (block.owner for block in grid.blocks if block.owner))
    return {
        "form": form,
        "resource": resource,
        "today": today,
        "limit": MAX_ALLOCATIONS,
        "previous": week_page(scope, resource.key, day=monday - timedelta(7)),
        "current": week_page(scope, resource.key),
        "next": week_page(scope, resource.key, day=monday + timedelta(7)),
        "next_busy": next_busy and (next_busy, week_page(scope, resource.key, day=next_busy)),
        "book": booking_form(request.user, scope, resource=resource.key),
        "week": grid,
        "days": [(day, [(block, owners.get(block.owner)) for block in day.blocks]) for day in grid.days],
    }
