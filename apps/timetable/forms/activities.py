"""An activity as a person types it."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from django import forms
from django.db.models import Q
from django.http import Http404
from unfold import widgets

from apps.core.admin.actions import typed
from apps.core.admin.forms import span
from apps.core.admin.pickers import Picker, with_offer
from apps.core.errors import Invalid, ResourceConflict
from apps.core.models import Scope
from apps.timetable.calendar import meetings_of
from apps.timetable.class_words import Names
from apps.timetable.classes import WholeClass, load_class
from apps.timetable.forms.displacement import DisplacingForm
from apps.timetable.forms.entities import ACTIVITIES, ROOMS, STAFF
from apps.timetable.models import Term
from apps.timetable.write.class_edits import edited_class, read_class
from timetabler_bridge.changes import ActivityChange
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.files.cells import Unreadable, read_weeks, write_weeks
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import MAX_WEEKS, WEEKDAYS, ActivityState
from timetabler_bridge.wire import digest
from timetabler_bridge.words import first_few, listed

PATTERN_FIELDS = ("weeks", "days", "start", "minutes")
EXCEPTIONS_KEPT = (
    "A cancelled date stays cancelled. A changed date keeps what was changed, and follows the class in the "
    "rest. If the class would lose one of these dates, you are asked first."
)
DATED = re.compile(r"(?P<day>\d{4}-\d\d-\d\d)[ T]+(?P<start>\S+) +to +(?:(?P<last>\S+) +)?(?P<end>\S+)")


class OpenedActivityForm(DisplacingForm):
    """It is out of date once the class, or any of its dates, has changed."""

    catalogue, conflict = ACTIVITIES, ResourceConflict.title()
    whole: WholeClass | None = None

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        self.whole = load_class(scope, self.row.key) if self.row else None
        if self.row and not self.whole:
            raise Http404
        self.initial["seen"] = self.whole.fingerprint if self.whole else ""


def offer_resources(form: OpenedActivityForm, scope: Scope) -> None:
    """Fill the pickers. A link may suggest a `room` in place of one that is `taken`."""
    fields: dict[str, Any] = form.fields
    rooms = ROOMS.choices(scope)
    fields["locations"].offer(rooms)
    fields["staff"].offer(STAFF.choices(scope))
    if room := form.query.get("room"):
        taken = rooms.resolve([form.query.get("taken", "")], strict=False)[0]
        form.initial["locations"] = with_offer(form.initial.get("locations", []), taken, room)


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
        if self.whole:
            self.initial.update(_as_typed(self.whole.state, scope))
            if days := [day_in_words(day) for day, dated in self.whole.dates.items() if not dated.is_usual]:
                self.lead = [f"Changed or cancelled one by one: {first_few(days)}.", EXCEPTIONS_KEPT]
        fields: dict[str, Any] = self.fields
        offer_resources(self, scope)
        usable = Q(archived=False) | Q(key=self.initial.get("term") or "")
        terms = Term.objects.filter(usable, scope=scope).order_by("first_day").values_list("key", "name")
        fields["term"].choices = [("", "None"), *terms]

    def clean(self) -> dict[str, Any]:
        whole = self.whole
        current = whole and whole.state.skip and whole.fingerprint == self.cleaned_data.get("seen")
        if whole and current and not self.errors.keys() - {"reason"}:
            try:
                new = read_class(whole.scope, read_activity(whole.key.id, self.cleaned_data))
                if losses := list(_lost_exceptions(whole, edited_class(whole, new))):
                    why = "The class would no longer have these dates. Tick each if that is what you mean."
                    self.ask_to_confirm({digest(words): words for words in losses}, why)
            except Invalid as error:
                self.refuse(error)
        return self.cleaned_data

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


def _lost_exceptions(before: WholeClass, after: WholeClass) -> Iterator[str]:
    lost = [dated for day, dated in before.dates.items() if not (dated.is_usual or day in after.dates)]
    names = Names(before.scope, [dated.held for dated in lost if dated.held])
    for dated in lost:
        day, week = day_in_words(dated.day), dated.day.isocalendar()[:2]
        others = [
            each.day for each in after.dates.values() if each.held and each.day.isocalendar()[:2] == week
        ]
        then = f"meets on {listed(map(day_in_words, others))}" if others else "does not meet"
        if dated.held:
            what = f"The change of {day} to {names.in_words(dated.held)}"
        else:
            what = f"The cancellation of {day}"
        yield f"{what} is dropped. That week the class {then}."


def _as_typed(state: ActivityState, scope: Scope) -> dict[str, Any]:
    values = {name: getattr(state, name) for name in ("name", "locations", "staff", "term", "share_key")}
    if not state.pattern:
        dates = (span(each.start, each.end, scope.zone) for each in meetings_of(state, None, scope.zone))
        return values | {"occurrences": "\n".join(dates)}
    weeks = write_weeks(state.pattern.weeks)
    return values | msgspec.structs.asdict(state.pattern) | {"weeks": weeks}
