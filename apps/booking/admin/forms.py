"""A booking as a person types it. Each form carries the version that it was opened at."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.html import format_html
from unfold.widgets import UnfoldAdminSelectWidget

from apps.booking.admin.catalogue import OwnResources
from apps.booking.admin.links import SEE_OCCUPANCY, describe_owners
from apps.booking.admin.pickers import resource_choices
from apps.booking.aggregate import BookingAggregate
from apps.booking.bookings import StaleVersion
from apps.booking.models import Resource
from apps.booking.offers import BookingClosed, BookingConflict
from apps.booking.statuses import occurrence_statuses
from apps.core.admin.actions import typed
from apps.core.admin.catalogue.refusals import with_names
from apps.core.admin.forms import EDITED_SINCE, EditingForm, span
from apps.core.admin.pickers import Picker, with_offer
from apps.core.errors import BridgeError, Invalid
from apps.core.models import Scope
from timetabler_bridge.parsers import parse_instant
from timetabler_bridge.references import RESOURCES, TIMETABLER_RESOURCES, LocalRef

MAX_OBSTACLES_SHOWN = 8
INPUT_FORMAT = "%Y-%m-%dT%H:%M"


class VersionForm(EditingForm):
    version = forms.IntegerField(widget=forms.HiddenInput)

    def fill(self, scope: Scope) -> None:
        self.initial["version"] = self.row.version + 1 if self.row else 1

    def refuse(self, error: BridgeError) -> None:
        super().refuse(StaleVersion(EDITED_SINCE) if isinstance(error, StaleVersion) else error)


class SlotForm(VersionForm):
    """What, where and when. Refused a room, it offers others, each with a button that sends it again."""

    title = forms.CharField(widget=typed("text"))
    resources = Picker(label="Rooms, staff and equipment")
    start = forms.CharField(widget=typed("datetime-local"))
    end = forms.CharField(widget=typed("datetime-local"))

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        kinds = RESOURCES if not self.row else TIMETABLER_RESOURCES if self.row.shared else [LocalRef]
        self.choices = resource_choices(scope, kinds)
        self.fields["resources"].offer(self.choices)  # type: ignore[attr-defined]
        self.fields["start"].help_text = f"Times are in {scope.timezone}."
        if isinstance(self.data, QueryDict) and "instead" in self.data:
            self.data = data = self.data.copy()
            asked = data.getlist("resources") or data.getlist("asked")  # One date's form may name none.
            data.setlist("resources", with_offer(asked, data.get("taken"), str(data["instead"])))

    def refuse(self, error: BridgeError) -> None:
        if isinstance(error, Invalid) and self.scope:
            error = Invalid(error.field, with_names(error.message, partial(OwnResources().names, self.scope)))
        super().refuse(error)
        if not isinstance(error, BookingConflict | BookingClosed):
            return
        if not (self.scope and self.user.has_perm(SEE_OCCUPANCY)):
            return
        scope, self.aside = self.scope, "booking/offers.html"
        if isinstance(error, BookingConflict):
            self.obstacles = self._holders(scope, error)
            self.more_obstacles = len(error.conflicts) > MAX_OBSTACLES_SHOWN
        else:
            self.obstacles = [each.in_words(scope.zone) for each in error.closures[:MAX_OBSTACLES_SHOWN]]
            self.more_obstacles = len(error.closures) > MAX_OBSTACLES_SHOWN
        self.offers, self.asked = error.free_rooms(scope), error.slots[0].resources
        self.taken = error.lost_room(scope)

    def _holders(self, scope: Scope, error: BookingConflict) -> list[str]:
        rows = error.conflicts[:MAX_OBSTACLES_SHOWN]
        named = Resource.objects.filter(scope=scope, key__in=[row.resource for row in rows])
        names = dict(named.values_list("key", "name"))
        owners = describe_owners(self.user, scope, (row.owner for row in rows))
        return [
            format_html(
                "{} has {}, {}",
                owners[row.owner].link,
                names.get(row.resource, row.resource),
                span(row.start, row.end, scope.zone),
            )
            for row in rows
        ]


class BookingForm(SlotForm):
    exact: Mapping[str, datetime] = {}
    rrule = forms.CharField(
        label="Repeat",
        required=False,
        widget=typed("text"),
        help_text="Empty for one date. Otherwise a rule that ends, such as FREQ=WEEKLY;COUNT=10.",
    )

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        exact = {}
        if self.row:
            self.initial.update({name: getattr(self.row, name) for name in ("title", "resources", "rrule")})
            exact = {"start": self.row.start, "end": self.row.end}
        else:
            # The id is chosen now, so that a form sent twice makes one booking.
            self.fields["key"] = forms.SlugField(widget=forms.HiddenInput, max_length=40)
            self.initial.update(key=f"b-{secrets.token_hex(6)}", resources=[self.query.get("resource", "")])
            for name in ("start", "end"):
                with suppress(Invalid):  # The field then opens empty.
                    exact[name] = parse_instant(self.query.get(name, ""), scope.zone, name)
        self.exact = exact
        self.initial.update(
            {name: f"{at.astimezone(scope.zone):{INPUT_FORMAT}}" for name, at in self.exact.items()}
        )

    def clean(self) -> dict[str, Any]:
        # The input holds no seconds, nor which of a repeated hour is meant. Left alone, a time stays exact.
        for name, instant in self.exact.items():
            if self.cleaned_data.get(name) == self.initial[name]:
                self.cleaned_data[name] = instant.isoformat()
        return self.cleaned_data


class DateForm(VersionForm):
    day = forms.TypedChoiceField(label="Date", coerce=date.fromisoformat, widget=UnfoldAdminSelectWidget)

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        self.dates = {str(each.id): each for each in occurrence_statuses(BookingAggregate(self.row))}
        dates = [
            (day, f"{span(on.start, on.end, scope.zone)}, {on.status}") for day, on in self.dates.items()
        ]
        self.fields["day"].choices = [("", ""), *dates]  # type: ignore[attr-defined]
        self.order_fields(["day"])


class ChangeDateForm(DateForm, SlotForm):
    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        for name in ("title", "resources", "start", "end"):
            self.fields[name].required = False
        self.initial["day"] = day = self.query.get("day")
        if (instead := self.query.get("resource")) and day in self.dates:
            taken = self.choices.resolve([self.query.get("taken", "")], strict=False)[0]
            self.initial["resources"] = with_offer(self.dates[day].resources, taken, instead)
