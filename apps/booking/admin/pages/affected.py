"""The Affected page: what lies in a closure or an absence, and where it could go."""

from datetime import UTC, datetime
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest

from apps.booking.admin.links import change_forms, date_forms, describe_owners
from apps.booking.admin.pages.context import Context
from apps.booking.admin.resources import week_page
from apps.booking.catalogue.queries import closures_of
from apps.booking.forms.pickers import resource_choices
from apps.booking.occupancy.affected import (
    MAX_DATES,
    Affected,
    affected_among,
    affected_uses,
    describe_affected,
)
from apps.booking.occupancy.clocks import whole_day
from apps.booking.queries import occupancy_between
from apps.booking.rooms import RoomSearch
from apps.core.admin.forms import DayField
from apps.core.admin.pickers import SinglePicker
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.references import OccurrenceRef, StaffRef
from timetabler_bridge.states import LAST_YEAR, Period

USES_PER_PAGE = 20
MAX_CLOSURES = 4  # For each of them.
NEVER = datetime(LAST_YEAR + 2, 1, 1, tzinfo=UTC)


class AffectedForm(forms.Form):
    resource = SinglePicker(label="Room or person", required=False)
    first_day = DayField("From")
    last_day = DayField("To")

    def clean(self) -> dict[str, Any]:
        first, last = self.cleaned_data.get("first_day"), self.cleaned_data.get("last_day")
        if first and last and last < first:
            self.add_error("last_day", "Must not be before the first day.")
        return self.cleaned_data


def affected_list(request: HttpRequest, scope: Scope) -> Context:
    form, zone = AffectedForm(request.GET), scope.zone
    form.fields["resource"].offer(resource_choices(scope, archived=True))  # type: ignore[attr-defined]
    if not form.is_valid():
        return {"form": form}
    key, first, last = (form.cleaned_data[name] for name in ("resource", "first_day", "last_day"))
    start = whole_day(first, zone).start if first else scope.now()
    end = whole_day(last, zone).end if last else NEVER
    if end <= start:
        form.add_error("first_day", "Give a first day, to look at the past.")
        return {"form": form}
    search, rows = RoomSearch(scope), occupancy_between(scope, start, end)
    if key:
        rows = rows.filter(resource__in=search.plan.overlapping(key))
    closures = closures_of(scope, search.plan)
    rows = affected_among(scope, rows, closures)
    page = Paginator(affected_uses(rows), USES_PER_PAGE).get_page(request.GET.get("page"))
    uses = describe_affected(search, rows, closures, [(owner, resource) for owner, resource, _ in page])
    keys = {use.owner for use in uses}
    owners, editors = describe_owners(request.user, scope, keys), change_forms(request.user, scope, keys)
    date_editors = date_forms(request.user, scope, keys)
    here = request.get_full_path()

    def shown_date(use: Affected, date: Period) -> Context:
        editor = date_editors.get(use.owner) if len(use.checked) > 1 else None
        query, rooms = {"day": str(scope.day_of(date.start)), "next": here}, use.date_offers.get(date)
        return {
            "times": period_in_words(date.start, date.end, zone),
            "change": editor and editor.link(**query),
            "searched": rooms is not None,
            "offers": [(room, editor and editor.moving(use.key, room.key, **query)) for room in rooms or ()],
        }

    def shown(use: Affected) -> Context:
        editor = editors.get(use.owner)
        return {
            "use": use,
            "owner": owners[use.owner],
            "kind": "pending"
            if use.pending
            else "booking"
            if OccurrenceRef.matches(use.owner)
            else "teaching",
            "person": StaffRef.matches(use.key),
            "week": week_page(scope, use.key, day=scope.day_of(use.dates[0].start)),
            "dates": [shown_date(use, each) for each in use.dates[:MAX_DATES]],
            "more_dates": len(use.dates[MAX_DATES:]),
            "closures": [(each.in_words(zone), each.reason) for each in use.closures[:MAX_CLOSURES]],
            "more_closures": len(use.closures[MAX_CLOSURES:]),
            "checked_from": scope.day_of(use.checked[0].start),
            "checked_to": scope.day_of(use.checked[-1].start),
            "change": editor and editor.link(next=here),
            "offers": [
                (room, editor and editor.moving(use.key, room.key, next=here)) for room in use.offers or ()
            ],
        }

    return {"form": form, "searched": True, "page": page, "uses": list(map(shown, uses))}
