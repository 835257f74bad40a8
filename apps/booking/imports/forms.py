"""The console's forms for uploading bookings, and for withdrawing one that waits."""

from datetime import date
from typing import Any

from django import forms
from django.contrib.auth.models import User
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from apps.core.access.submissions import FORM_ID
from apps.core.admin.actions import ReasonForm
from apps.core.imports import forms as shared
from apps.core.imports.headings import BOOKINGS
from timetabler_bridge.dates_in_words import period_in_words


class BookingsFileForm(shared.FileForm):
    file = shared.file_field("CSV, XLSX or iCalendar")
    since = shared.date_field("Leave out the dates before this day. Otherwise past dates are booked too.")
    date_order = shared.date_order_field()
    map = shared.headings_field(BOOKINGS, "organiser=Society")
    first_day = shared.date_field("The first day of week 1, if the file counts in weeks or gives only days.")
    last_day = shared.date_field("The last day, if the file gives days and no weeks or dates.")
    sheet = shared.text_field("Of a workbook. Leave it empty to read the first with bookings.")
    separator = shared.text_field("The one sign between the rooms in a cell, if their names hold commas.")
    encoding = shared.choice_field(shared.ENCODINGS, "Of a CSV or iCalendar file.")
    horizon = shared.date_field("The last day of a calendar's endless series.")
    since.label = "Only from"

    TITLE, TABLE = "Upload bookings", BOOKINGS
    ABOUT = (
        "Give a calendar, or a table with headings such as Title, Room, Date, Start, End and Booked by. "
        "What can be booked is booked, and the rest is listed. The same file can be uploaded again safely."
    )
    USUAL = ("scope", "file", "since", "date_order", "map", FORM_ID)

    def particulars(self) -> dict[str, Any]:
        return {"since": self.cleaned_data["since"]}


class WithdrawForm(ReasonForm):
    days = forms.TypedMultipleChoiceField(
        label="Dates to withdraw",
        coerce=date.fromisoformat,
        required=False,
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
        help_text="Tick none to withdraw them all.",
    )

    def prepare(self, user: User, row: Any) -> None:
        choices = [
            (str(each.day), period_in_words(each.start, each.end, row.scope.zone)) for each in row.dates.all()
        ]
        self.fields["days"].choices = choices  # type: ignore[attr-defined]
        if len(choices) == 1:
            del self.fields["days"]
