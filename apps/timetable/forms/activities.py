"""An activity as a person types it."""

import re
from typing import Any

import msgspec
from django import forms
from django.db.models import Q
from unfold import widgets

from apps.core.admin.actions import typed
from apps.core.admin.catalogue.forms import OpenedForm
from apps.core.admin.forms import span
from apps.core.admin.pickers import Picker, with_offer
from apps.core.errors import Invalid, ResourceConflict
from apps.core.models import Scope
from apps.timetable.forms.entities import ACTIVITIES, ROOMS, STAFF
from apps.timetable.models import Term
from timetabler_bridge.changes import ActivityChange
from timetabler_bridge.files.cells import Unreadable, read_weeks, write_weeks
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import MAX_WEEKS, WEEKDAYS, ActivityState

PATTERN_FIELDS = ("weeks", "days", "start", "minutes")
DATED = re.compile(r"(?P<day>\d{4}-\d\d-\d\d)[ T]+(?P<start>\S+) +to +(?:(?P<last>\S+) +)?(?P<end>\S+)")


class OpenedActivityForm(OpenedForm):
    catalogue, conflict = ACTIVITIES, ResourceConflict.title()


class ActivityForm(OpenedActivityForm):
    id = forms.CharField(widget=typed("text"), help_text="Such as MATH101-L1. It never changes.")
    name = forms.CharField(widget=typed("text"))
    locations = Picker(label="Rooms", required=False)
    staff = Picker(required=False)
    term = forms.ChoiceField(required=False, widget=widgets.UnfoldAdminSelectWidget)
    weeks = forms.CharField(
        required=False,
        max_length=500,
        widget=typed("text"),
        help_text="For a weekly class: the term's weeks, such as 1-5, 7. Then its days, start and length.",
    )
    days = forms.MultipleChoiceField(
        required=False,
        choices=[(day, day.title()) for day in WEEKDAYS],
        widget=widgets.UnfoldAdminCheckboxSelectMultipleWidget,
    )
    start = forms.CharField(required=False, widget=typed("time"))
    minutes = forms.IntegerField(label="Length in minutes", required=False, widget=typed("number"))
    occurrences = forms.CharField(
        label="Or dates",
        required=False,
        widget=widgets.UnfoldAdminTextareaWidget({"rows": 4}),
        help_text="One a line, in the scope's zone, such as 2027-02-01 09:00 to 11:00.",
    )
    share_key = forms.CharField(
        required=False, widget=typed("text"), help_text="Activities with one key may share rooms and staff."
    )

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        if self.row:
            del self.fields["id"]
        if isinstance(self.state, ActivityState):
            self.initial.update(_as_typed(self.state, scope))
        fields: dict[str, Any] = self.fields
        rooms = ROOMS.choices(scope)
        fields["locations"].offer(rooms)
        fields["staff"].offer(STAFF.choices(scope))
        if room := self.query.get("room"):
            taken = rooms.resolve([self.query.get("taken", "")], strict=False)[0]
            self.initial["locations"] = with_offer(self.initial.get("locations", []), taken, room)
        usable = Q(archived=False) | Q(key=self.initial.get("term") or "")
        terms = Term.objects.filter(usable, scope=scope).order_by("first_day").values_list("key", "name")
        fields["term"].choices = [("", "None"), *terms]

    def clean_weeks(self) -> list[int]:
        try:
            return read_weeks(self.cleaned_data["weeks"]) if self.cleaned_data["weeks"] else []
        except Unreadable:
            raise forms.ValidationError(f"Write weeks as in 1-5, 7, from 1 to {MAX_WEEKS}.") from None

    def clean_occurrences(self) -> list[dict[str, str]]:
        dated = []
        for number, line in enumerate(self.cleaned_data["occurrences"].splitlines(), 1):
            if found := DATED.fullmatch(line.strip()):
                last = found["last"] or found["day"]
                dated.append({"start": f"{found['day']}T{found['start']}", "end": f"{last}T{found['end']}"})
            elif line.strip():
                raise forms.ValidationError(f"Write line {number} as in 2027-02-01 09:00 to 11:00.")
        return dated


def read_activity(id: str, values: dict[str, Any]) -> ActivityChange:
    """Turn an `ActivityForm`'s values into the change that the API would take."""
    state = {name: values[name] for name in ("name", "locations", "staff", "occurrences")}
    state |= {name: values[name] or None for name in ("term", "share_key")}
    if any(values[name] for name in PATTERN_FIELDS):
        for name in PATTERN_FIELDS:
            if not values[name]:
                raise Invalid(name, "A weekly class needs its weeks, days, start and length")
        state["pattern"] = {name: values[name] for name in PATTERN_FIELDS}
    change: ActivityChange = parse_value({"type": "activity", "id": id, "state": state}, ActivityChange)
    return change


def _as_typed(state: ActivityState, scope: Scope) -> dict[str, Any]:
    values = {name: getattr(state, name) for name in ("name", "locations", "staff", "term", "share_key")}
    if not state.pattern:
        dates = (span(each.start, each.end, scope.zone) for each in state.occurrences)
        return values | {"occurrences": "\n".join(dates)}
    weeks = write_weeks(state.pattern.weeks)
    return values | msgspec.structs.asdict(state.pattern) | {"weeks": weeks}
