"""A closure as a person types it, and as a screen shows it."""

from datetime import datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from unfold import widgets

from apps.core.admin.actions import typed
from apps.core.admin.catalogue.forms import OpenedForm
from apps.core.admin.forms import DayField
from apps.core.errors import Invalid
from apps.core.models import Scope
from timetabler_bridge.closures import read_closure
from timetabler_bridge.dates_in_words import days_or_period_in_words
from timetabler_bridge.periods import whole_days
from timetabler_bridge.references import StaffRef
from timetabler_bridge.states import Closure, Period
from timetabler_bridge.wire import digest


def when(period: Period, zone: ZoneInfo) -> str:
    return days_or_period_in_words(period, zone) + (", all day" if whole_days(period, zone) else "")


def token_of(closure: Closure) -> str:
    """Stand for a closure in a form or an address, where its reason does not belong."""
    return digest(closure)[:16]


class ClosureForm(OpenedForm):
    """Gives a `closure`. A room's has the audited reason. That of an absence may be private."""

    first_day = DayField("First day", required=True)
    last_day = DayField("Last day", help_text="It is included. Leave it empty for one day.")
    start = forms.TimeField(
        label="From", required=False, widget=typed("time"), help_text="On the first day. Empty for its start."
    )
    end = forms.TimeField(label="Until", required=False, widget=typed("time"))
    note = forms.CharField(
        label="Note",
        required=False,
        max_length=500,
        widget=typed("text"),
        help_text="It is not audited, and no grid or calendar shows it. Other systems may read it.",
    )

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        self.fields["end"].help_text = f"On the last day. Empty for its end. Times are in {scope.timezone}."
        if not (self.row and StaffRef.matches(self.catalogue.reference(self.row.key))):
            del self.fields["note"]
            reason = self.fields["reason"]
            reason.help_text = "Shown with the closure, and kept in the audit log with your name."

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if self.errors or not self.scope:
            return values
        first, last = values["first_day"], values["last_day"] or values["first_day"]
        if last < first:
            raise forms.ValidationError({"last_day": "Must not be before the first day"})
        start = datetime.combine(first, values["start"] or time())
        end = datetime.combine(last, values["end"] or time()) + timedelta(days=values["end"] is None)
        try:
            asked = Closure(start.isoformat(), end.isoformat(), values.get("note", values["reason"]))
            values["closure"] = read_closure(asked, self.scope.zone)
        except Invalid as error:
            self.refuse(error)
        return values


class BuildingClosureForm(ClosureForm):
    def offer(self, buildings: list[str]) -> None:
        self.fields["building"] = forms.ChoiceField(
            choices=[("", ""), *((each, each) for each in buildings)],
            widget=widgets.UnfoldAdminSelectWidget,
            help_text="" if buildings else "No room in this scope has a building yet.",
        )
        self.order_fields(["scope", "building"])


class ReopeningForm(OpenedForm):
    closure = forms.ChoiceField(
        label="Which",
        widget=widgets.UnfoldAdminSelectWidget,
        error_messages={"invalid_choice": "It has been removed already."},
    )
    whole_building = forms.BooleanField(required=False, widget=widgets.UnfoldBooleanWidget)

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        self.closures: dict[str, Closure] = {
            token_of(each): each for each in getattr(self.state, "closures", None) or ()
        }
        choices = [
            (token, " · ".join(filter(None, [when(each.period, scope.zone), each.reason])))
            for token, each in self.closures.items()
        ]
        self.fields["closure"].choices = [("", ""), *choices]  # type: ignore[attr-defined]
        self.initial["closure"] = self.query.get("closure")
        if building := getattr(self.row, "building", ""):
            self.fields["whole_building"].label = f"Remove it from every room in {building} that has it"
        else:
            del self.fields["whole_building"]

    def clean_closure(self) -> Closure:
        return self.closures[self.cleaned_data["closure"]]
