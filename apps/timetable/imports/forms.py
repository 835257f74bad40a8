"""The console's forms for uploading a timetable or a room list, and for applying its preview."""

import re
from dataclasses import fields
from typing import Any

from django import forms
from django.contrib.auth.models import User
from unfold import widgets

from apps.core.access.submissions import FORM_ID
from apps.core.admin.actions import ReasonForm, ScopeForm, typed
from apps.core.errors import BridgeError, Invalid
from apps.core.imports.drafts import Options
from apps.core.imports.headings import CLASSES
from apps.timetable.imports.rooms.rows import ROOMS
from apps.timetable.models import Upload
from timetabler_bridge.files.cells import MINUTES_A_DAY
from timetabler_bridge.files.content import MAX_FILE_BYTES, read_bounded
from timetabler_bridge.files.dates import DATE_ORDERS
from timetabler_bridge.files.headings import TableKind

ENCODINGS = {
    "": "UTF-8",
    "cp1252": "Windows, Western European",
    "cp1250": "Windows, Central European",
    "utf-16": "UTF-16 (Unicode text)",
    "mac-roman": "Mac OS Roman",
}
OPTION = re.compile(
    r"--(sheet|separator|horizon|day-start|slot-minutes|map|first-day|last-day|date-order|encoding|solution"
    r"|no-new-rooms)\b"
)


def in_form_terms(message: str) -> str:
    """Name the form's field where a message names the command's option."""
    labels = {"map": "Headings"}
    return OPTION.sub(
        lambda match: f'"{labels.get(match[1], match[1].replace("-", " ").capitalize())}"', message
    )


def as_typed(options: Options) -> dict[str, str]:
    """Give the values of the upload form that lead to these options, less the file that it cannot keep."""
    values = vars(options) | {"map": "\n".join(map("=".join, options.mapping.items()))}
    return {
        name: str(value) for name, value in values.items() if value and name not in ("mapping", "solution")
    }


def _text(help_text: str) -> forms.CharField:
    return forms.CharField(required=False, max_length=100, help_text=help_text, widget=typed("text"))


def _date(help_text: str) -> forms.DateField:
    widget = typed("date")
    return forms.DateField(required=False, input_formats=["%Y-%m-%d"], help_text=help_text, widget=widget)


def _choice(choices: dict[str, str], help_text: str) -> forms.ChoiceField:
    widget = widgets.UnfoldAdminSelectWidget
    return forms.ChoiceField(required=False, choices=choices, help_text=help_text, widget=widget)


def _file(kinds: str) -> forms.FileField:
    help_text = f"{kinds}, of up to {MAX_FILE_BYTES // 2**20} MiB."
    return forms.FileField(
        allow_empty_file=True, widget=widgets.UnfoldAdminFileFieldWidget, help_text=help_text
    )


def _headings(table: TableKind, example: str) -> forms.CharField:
    return forms.CharField(
        label="Headings",
        required=False,
        max_length=5000,
        widget=widgets.UnfoldAdminTextareaWidget({"rows": 3}),
        help_text=f"For unusual ones, a line each, such as {example}. The fields: {', '.join(table.usual)}.",
    )


class FileForm(ScopeForm):
    """A file to preview. The fields that are not `USUAL` are folded away."""

    TITLE: str
    ABOUT = ""
    TABLE: TableKind
    USUAL: tuple[str, ...]

    def particulars(self) -> dict[str, Any]:
        """Give what an upload of this kind keeps besides its file and its options."""
        raise NotImplementedError

    def prepare(self, user: User, row: Any) -> None:
        super().prepare(user, row)
        del self.fields["reason"]  # A preview changes nothing. Applying it asks for one.
        for name in self.query.keys() & self.fields.keys() - {FORM_ID}:
            self.initial[name] = self.query[name]
        scopes = self.fields["scope"].queryset[:2]  # type: ignore[attr-defined]
        if len(scopes) == 1:
            self.initial["scope"] = scopes[0].key

    def usual(self) -> list[forms.BoundField]:
        return [self[name] for name in self.USUAL]

    def unusual(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in self.USUAL]

    def unusual_in_use(self) -> bool:
        return any(field.errors or field.value() for field in self.unusual())

    def options(self) -> Options:
        values = {field.name: self.cleaned_data.get(field.name) for field in fields(Options)}
        given = {name: value for name, value in values.items() if value not in (None, "")}
        if "solution" in given:
            given["solution"] = read_bounded(self.cleaned_data["solution"], "solution")
        pairs = filter(str.strip, self.cleaned_data["map"].splitlines())
        return Options(**given, mapping=self.TABLE.read_mapping(list(pairs)))

    def refuse(self, error: BridgeError) -> None:
        if isinstance(error, Invalid):
            error = Invalid(error.field.removeprefix("--").replace("-", "_"), in_form_terms(error.message))
        super().refuse(error)


class UploadForm(FileForm):
    file = _file("CSV, XLSX, iCalendar or an ITC 2019 problem")
    source = _text("A new version replaces what its source had. Leave it empty to use the file's name.")
    first_day = _date("The first day of week 1, if the file counts in weeks or gives only days.")
    last_day = _date("The last day of teaching, if the file gives days and no weeks or dates.")
    date_order = _choice(
        {"": "Ask me if the file does not tell"} | {order: order.capitalize() for order in DATE_ORDERS},
        "Day-first reads 01/02/2027 as 1 February.",
    )
    map = _headings(CLASSES, "locations=Sala")
    no_new_rooms = forms.BooleanField(
        required=False,
        widget=widgets.UnfoldBooleanWidget,
        help_text="Refuse the file if it names a room that is not known. Use it after loading a room list.",
    )
    sheet = _text("Of a workbook. Leave it empty to read the first with a timetable.")
    separator = _text("The one sign between the rooms or staff in a cell, if their names hold commas.")
    encoding = _choice(ENCODINGS, "Of a CSV or iCalendar file.")
    horizon = _date("The last day of a calendar's endless series. Otherwise each runs at least a year ahead.")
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

    TITLE, TABLE = "Upload a timetable", CLASSES
    USUAL = ("scope", "file", "source", "first_day", "last_day", "date_order", "map", "no_new_rooms", FORM_ID)

    def particulars(self) -> dict[str, Any]:
        source = self.cleaned_data["source"] or self.cleaned_data["file"].name
        return {"source": source, "no_new_rooms": self.cleaned_data["no_new_rooms"]}


class RoomsForm(FileForm):
    file = _file("CSV or XLSX")
    map = _headings(ROOMS, "capacity=Plazas")
    sheet = _text("Of a workbook. Leave it empty to read the first that lists rooms.")
    separator = _text("The one sign between the features, aliases or parts in a cell, if they hold commas.")
    encoding = _choice(ENCODINGS, "Of a CSV file.")

    TITLE, TABLE = "Upload a room list", ROOMS
    ABOUT = (
        "Give each room a row, under headings such as Room, Seats, Building, Equipment, Aliases and Parts. "
        "Rooms that are known are updated, an empty cell changes nothing, and no room is deleted."
    )
    USUAL = ("scope", "file", "map", FORM_ID)

    def particulars(self) -> dict[str, Any]:
        return {"source": "room list", "kind": Upload.Kind.ROOMS}


class ApplyForm(ReasonForm):
    confirm_removals = forms.BooleanField(label="Remove them", widget=widgets.UnfoldBooleanWidget)
    allow_chunks = forms.BooleanField(
        label="Write several change sets",
        widget=widgets.UnfoldBooleanWidget,
        help_text="This is too large for one. Classes that swap places may be refused part-way.",
    )

    def prepare(self, user: User, row: Any) -> None:
        removed = row.preview["summary"]["removed"]
        self.fields[
            "confirm_removals"
        ].help_text = f"Over a fifth of this source would be removed: {removed}."
        for name, needed in (("confirm_removals", "removes_much"), ("allow_chunks", "needs_chunks")):
            if not row.preview.get(needed):
                del self.fields[name]
