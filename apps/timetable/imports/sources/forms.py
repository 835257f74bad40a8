"""The fields for a source's options, and the form that edits them."""

from typing import Any

from django import forms
from django.contrib.auth.models import User
from unfold import widgets

from apps.core.access.groups import DISPLACE
from apps.core.admin.actions import ReasonForm, typed
from apps.core.errors import BridgeError
from apps.core.imports.forms import (
    ENCODINGS,
    ON_CLASH,
    as_typed,
    choice_field,
    date_field,
    date_order_field,
    for_form,
    headings_field,
    options_in,
    text_field,
)
from apps.core.imports.headings import CLASSES
from apps.timetable.imports.sources.options import FLAGS, SourceOptions, write_interval
from timetabler_bridge.files.cells import MINUTES_A_DAY

USUAL_HOURS = (1, 6, 12, 24, 48, 72, 7 * 24)
NEW_ROOMS = {"on": "Yes, refuse a file that names an unknown room", "off": "No, add unknown rooms"}


class OptionFields(forms.Form):
    first_day = date_field("The first day of week 1, if the file counts in weeks or gives only days.")
    last_day = date_field("The last day of teaching, if the file gives days and no weeks or dates.")
    date_order = date_order_field()
    map = headings_field(CLASSES, "locations=Sala")
    on_clash = choice_field(
        {"": "As before, or else refuse the whole file"} | ON_CLASH,
        "A skipped class stays as it was. Displacing cancels booked dates, and skips other clashes.",
    )
    no_new_rooms = choice_field(
        {"": "As before, or else add unknown rooms"} | NEW_ROOMS, "Choose Yes after loading a room list."
    )
    sheet = text_field("Of a workbook. Leave it empty to read the first with a timetable.")
    separator = text_field("The one sign between the rooms or staff in a cell, if their names hold commas.")
    encoding = choice_field(ENCODINGS, "Of a CSV or iCalendar file.")
    horizon = date_field(
        "The last day of a calendar's endless series. Otherwise each runs at least a year ahead."
    )
    solution = forms.FileField(
        required=False, widget=widgets.UnfoldAdminFileFieldWidget, help_text="Of an ITC problem."
    )
    day_start = forms.TimeField(
        required=False,
        widget=typed("time"),
        help_text="When an ITC day's first slot starts, unless a day has 288 slots.",
    )
    slot_minutes = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MINUTES_A_DAY,
        widget=widgets.UnfoldAdminIntegerFieldWidget,
        help_text="The length of such a slot.",
    )

    on_clash.label = "On a clash"

    def options(self) -> SourceOptions:
        values = self.cleaned_data
        return SourceOptions.of(
            options_in(values, CLASSES),
            on_clash=values["on_clash"] or None,
            no_new_rooms={"on": True, "off": False}.get(values["no_new_rooms"]),
        )

    def offer_displacing_to(self, user: User) -> None:
        if not user.has_perm(DISPLACE):
            field: Any = self.fields["on_clash"]
            field.choices = [each for each in field.choices if each[0] != "displace"]
            field.error_messages = field.error_messages | {"invalid_choice": "You may not displace bookings."}


def typed_options(options: SourceOptions) -> dict[str, str]:
    """Give the values of the fields that lead to these options."""
    answer = {} if options.no_new_rooms is None else {"no_new_rooms": "on" if options.no_new_rooms else "off"}
    return as_typed(options) | answer


class SourceForm(OptionFields, ReasonForm):
    """It opens with all that the source remembers, so a field that is emptied is forgotten."""

    expected_every = forms.TypedChoiceField(
        label="Expected",
        coerce=int,
        widget=widgets.UnfoldAdminSelectWidget,
        help_text="An alert opens if no file has been imported for a little longer than this.",
    )
    forget_solution = forms.BooleanField(
        label="Forget the solution", required=False, widget=widgets.UnfoldBooleanWidget
    )

    def prepare(self, user: User, row: Any) -> None:
        remembered = SourceOptions.unpacked(row.options)
        usual = {"on_clash": "refuse", "no_new_rooms": "off", "expected_every": 0}
        self.initial = usual | typed_options(remembered)
        hours = sorted({*USUAL_HOURS, row.expected_hours} - {0})
        encodings = {remembered.encoding: remembered.encoding} if remembered.encoding else {}
        choices: dict[str, Any] = {
            "expected_every": {0: "Never"} | {each: f"Every {write_interval(each)}" for each in hours},
            "on_clash": ON_CLASH,
            "no_new_rooms": NEW_ROOMS,
            "encoding": ENCODINGS | encodings | ENCODINGS,
        }
        for name, offered in choices.items():
            self.fields[name].choices = offered  # type: ignore[attr-defined]
        if remembered.on_clash != "displace":  # Otherwise editing another option would turn it off.
            self.offer_displacing_to(user)
        if remembered.solution:
            self.fields["solution"].help_text = "Of an ITC problem. Leave it empty to keep the one it has."
        else:
            del self.fields["forget_solution"]
        self.order_fields(["expected_every", "on_clash", "no_new_rooms"])

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        try:
            options = self.options()
        except BridgeError as error:
            self.refuse(for_form(error))
            return self.cleaned_data
        kept = () if self.cleaned_data.get("forget_solution") else ("solution",)
        forget = tuple(name for name in FLAGS if name not in kept)
        given = SourceOptions.of(options, expected_every=self.cleaned_data["expected_every"], forget=forget)
        return self.cleaned_data | {"given": given}
