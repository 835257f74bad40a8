"""What the forms that make and edit things in a scope have in common."""

import re
from datetime import date, datetime
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html, format_html_join

from apps.core.access.models import scopes_for
from apps.core.admin.actions import Call, ReasonForm, refusal, typed
from apps.core.admin.display import link
from apps.core.admin.names import names_in, with_names
from apps.core.errors import BridgeError, Invalid
from apps.core.models import Scope
from timetabler_bridge.parsers import check_year

EDITED_SINCE = "It has changed since this form was opened, so nothing was saved. Open the form again."


class DayField(forms.DateField):
    def __init__(self, label: str, *, required: bool = False, help_text: str = "") -> None:
        super().__init__(label=label, required=required, help_text=help_text, widget=typed("date"))

    def validate(self, value: date | None) -> None:
        super().validate(value)
        try:
            if value:
                check_year(value, "day")
        except Invalid as error:
            raise forms.ValidationError(error.message) from None


def wall_clock(instant: datetime, zone: ZoneInfo) -> str:
    """Write an instant so that it reads back the same: with an offset only where the clock repeats."""
    local = instant.astimezone(zone)
    exact = local if local.fold else local.replace(tzinfo=None)
    return exact.isoformat(" ", "seconds" if local.second else "minutes")


def span(start: datetime, end: datetime, zone: ZoneInfo) -> str:
    first, last = wall_clock(start, zone), wall_clock(end, zone)
    return f"{first} to {last.removeprefix(first[: len('2027-02-01 ')])}"


def done(call: Call, message: str, page: str) -> HttpResponse:
    """End an action on another page than the one it began on."""
    messages.success(call.request, message)
    return redirect(page)


class EditingForm(ReasonForm):
    """A form in one scope: its row's, or else the one that was asked for, or else the user's first."""

    scope: Scope | None

    def prepare(self, user: User, row: Any) -> None:
        self.user, self.row = user, row
        self.scope = row.scope if row else self.choose_scope()
        if self.scope:
            self.fill(self.scope)

    def fill(self, scope: Scope) -> None:
        """Give the fields their choices and first values."""

    def refuse(self, error: BridgeError) -> None:
        """Show a refusal with names for its ids. The path to a field that is not shown would mean nothing."""
        message = error.message if isinstance(error, Invalid) else str(error)
        if self.scope:
            message = with_names(message, names_in(self.scope))
        field = self.field_named_in(error.field) if isinstance(error, Invalid) else None
        self.add_error(field, refusal(message, error))

    def field_named_in(self, path: str) -> str | None:
        """A refusal names a path, such as changes[0].state.pattern.weeks[3]."""
        visible = {field.name for field in self.visible_fields()}
        return next((part for part in re.findall(r"\w+", path) if part in visible), None)

    def choose_scope(self) -> Scope | None:
        granted = scopes_for(self.user)
        asked = self.data.get("scope") or self.query.get("scope") or None
        scope = next((each for each in granted if asked in (None, each.key)), None)
        others = [(link(f"?{urlencode({'scope': s.key})}", s.key),) for s in granted if s != scope]
        self.fields["scope"] = forms.ModelChoiceField(
            granted,
            to_field_name="key",
            initial=scope and scope.key,
            widget=typed("text", readonly=True),
            help_text=format_html("Switch to {}.", format_html_join(", ", "{}", others)) if others else "",
        )
        self.order_fields(["scope"])
        return scope
