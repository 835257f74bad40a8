"""The form of a group of rooms and its rules."""

import calendar
import re
from datetime import time
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db.models import Q
from django.utils.html import format_html
from django.utils.safestring import SafeString
from msgspec.structs import asdict
from unfold import widgets

from apps.booking.approvals.queries import may_use_site
from apps.booking.catalogue.queries import heirs_of
from apps.booking.forms.pickers import resource_choices
from apps.booking.models import Resource
from apps.booking.rooms import ROOMS
from apps.booking.rules.groups import GroupState, state_of
from apps.booking.rules.hours import hours_in_words, span_of, time_of
from apps.booking.rules.limits import STANDARD_HORIZON, STANDARD_HOURS, STANDARD_LONGEST, length_in_words
from apps.core.admin.actions import typed
from apps.core.admin.forms import DayField, EditingForm
from apps.core.admin.pickers import Picker
from apps.core.models import Scope
from timetabler_bridge.references import LocalRef, LocationRef
from timetabler_bridge.resolver import normalised
from timetabler_bridge.states import MAX_OCCURRENCE_DAYS, WEEKDAYS
from timetabler_bridge.wire import digest

MAX_APPROVERS = 50
MAX_DAYS_AHEAD = 3650


class SpanInputs(forms.MultiWidget):
    def __init__(self, day: str) -> None:
        super().__init__([typed("time", **{"aria-label": f"{day}, {end}"}) for end in ("opens", "closes")])

    def decompress(self, value: list[int] | None) -> list[str | None]:
        return [f"{time_of(minutes):%H:%M}" for minutes in value] if value else [None, None]

    def render(self, *args: Any, **options: Any) -> SafeString:
        return format_html('<div class="flex gap-2">{}</div>', super().render(*args, **options))


class SpanField(forms.MultiValueField):
    """When one weekday opens and closes."""

    def __init__(self, day: str) -> None:
        times = [forms.TimeField(required=False), forms.TimeField(required=False)]
        super().__init__(times, label=f"Open on {day}s", widget=SpanInputs(day), required=False)

    def compress(self, data_list: list[time | None]) -> list[int] | None:
        if not data_list:
            return None
        opens, closes = data_list
        if opens is None or closes is None:
            raise forms.ValidationError("Give both times, or neither")
        return span_of(opens, closes)


def _count(label: str, least: int, most: int, help_text: str) -> forms.IntegerField:
    return forms.IntegerField(
        label=label,
        min_value=least,
        max_value=most,
        required=False,
        widget=typed("number"),
        help_text=help_text,
    )


def _tick(label: str, help_text: str) -> forms.BooleanField:
    return forms.BooleanField(
        label=label, required=False, widget=widgets.UnfoldBooleanWidget, help_text=help_text
    )


class GroupForm(EditingForm):
    """Gives a `state`, and the digest of the one that was `seen`."""

    name = forms.CharField(max_length=100, widget=typed("text"), help_text="People see it in a refusal.")
    buildings = forms.MultipleChoiceField(
        label="Whole buildings",
        required=False,
        widget=widgets.UnfoldAdminCheckboxSelectMultipleWidget,
        help_text="A room that is added to one later joins the group.",
    )
    rooms = Picker(
        required=False, help_text="The rules also bind their parts, and rooms that they are part of."
    )
    office_only = _tick("Only the office books these rooms", "They are then never open to self-service.")
    notice_hours = _count("Notice, in hours", 0, MAX_DAYS_AHEAD * 24, "Empty for none.")
    horizon_days = _count("How far ahead, in days", 0, MAX_DAYS_AHEAD, f"Empty for {STANDARD_HORIZON.days}.")
    longest_minutes = _count(
        "Longest booking, in minutes",
        1,
        MAX_OCCURRENCE_DAYS * 24 * 60,
        f"Of one date, with set-up and clear-down. Empty for {length_in_words(STANDARD_LONGEST.minutes)}.",
    )
    later_dates_from = DayField(
        "Keep back dates from", help_text="Such as the first day of next year's teaching."
    )
    later_dates_open_on = DayField("Booking of those dates opens on")
    needs_approval = _tick("A booking needs approval", "The office can always decide, in this console.")
    approvers = forms.CharField(
        required=False,
        max_length=MAX_APPROVERS * 256,
        widget=widgets.UnfoldAdminTextareaWidget({"rows": 3}),
        help_text="An e-mail address or a user name on each line. Each must have an account here already.",
    )
    seen = forms.CharField(required=False, widget=forms.HiddenInput)

    def fill(self, scope: Scope) -> None:
        self.before = before = state_of(self.row) if self.row else GroupState("")
        self.fields |= {day: SpanField(name) for day, name in zip(WEEKDAYS, calendar.day_name, strict=True)}
        self.fields["mon"].help_text = (
            "A day that is empty is shut. If all are, the rooms are open "
            f"{hours_in_words(STANDARD_HOURS.hours)}. For all day, give 00:00 twice."
        )
        self.order_fields(["scope", "name", "buildings", "rooms", "office_only", *WEEKDAYS])
        self.fields["rooms"].offer(resource_choices(scope, [LocationRef, LocalRef]))  # type: ignore[attr-defined]
        in_use = Resource.objects.filter(ROOMS, scope=scope).exclude(building="").values_list("building")
        names = {
            normalised(name): name for name in (*(name for (name,) in in_use.distinct()), *before.buildings)
        }
        self.fields["buildings"].choices = [(names[key],) * 2 for key in sorted(names)]  # type: ignore[attr-defined]
        if not names:
            del self.fields["buildings"]
        people = User.objects.filter(pk__in=before.approvers).order_by("pk")
        self.initial = {
            **asdict(before),
            **(before.hours or {}),
            "scope": scope.key,
            "rooms": sorted(set(heirs_of(scope, before.rooms).values())),
            "office_only": before.hours == {},
            "approvers": "\n".join(each.email or each.username for each in people),
            "seen": digest(before),
        }

    def clean_name(self) -> str:
        return " ".join(self.cleaned_data["name"].split())

    def clean_approvers(self) -> list[int]:
        texts = set(re.findall(r"[^\s,;]+", self.cleaned_data["approvers"]))
        if len(texts) > MAX_APPROVERS:
            raise forms.ValidationError(f"Name at most {MAX_APPROVERS}.")
        scope = self.scope
        return sorted({pk for text in sorted(texts) for pk in self._accounts(scope, text)}) if scope else []

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if self.errors or not self.scope:
            return values
        hours = {day: values[day] for day in WEEKDAYS if values[day]}
        if hours and values["office_only"]:
            raise forms.ValidationError({"office_only": "Untick this, or empty the opening hours"})
        values |= {
            "hours": hours if hours or values["office_only"] else None,
            "rooms": sorted(values["rooms"]),
        }
        values["state"] = GroupState(
            **{name: values[name] for name in GroupState.__struct_fields__ if name in values}
        )
        return values

    def _accounts(self, scope: Scope, text: str) -> list[int]:
        """One who approves already stays, even while they cannot sign in."""
        named = User.objects.filter(Q(username=text) | Q(email__iexact=text))
        if kept := [each.pk for each in named if each.pk in self.before.approvers]:
            return kept
        found = [each for each in named if may_use_site(each, scope)]
        if not found:
            raise forms.ValidationError(f"Nobody who can use self-service in this scope is known as {text}.")
        if len(found) > 1:
            names = ", ".join(each.username for each in found)
            raise forms.ValidationError(
                f"Several accounts have {text}. Give one of their user names: {names}."
            )
        return [found[0].pk]
