"""The console's forms for uploading a timetable or a room list, and for applying its preview."""

from typing import Any

from django import forms
from django.contrib.auth.models import User
from unfold import widgets

from apps.core.access.models import scopes_for
from apps.core.access.submissions import FORM_ID
from apps.core.admin.actions import ReasonForm, refusal
from apps.core.errors import BridgeError
from apps.core.imports.forms import (
    ENCODINGS,
    FileForm,
    choice_field,
    file_field,
    headings_field,
    text_field,
)
from apps.core.imports.headings import CLASSES
from apps.timetable.imports.rooms.rows import ROOMS
from apps.timetable.imports.sources.adoption import adopt_sources, find_source
from apps.timetable.imports.sources.forms import OptionFields
from apps.timetable.imports.sources.words import refusal_in_words
from apps.timetable.models import ImportSource, Upload


class UploadForm(OptionFields, FileForm):
    file = file_field("CSV, XLSX, iCalendar or an ITC 2019 problem")
    replaces = choice_field({}, "The file replaces this source's classes, and is read with its options.")
    source = text_field("If it replaces none. Leave it empty to use the file's name.")

    replaces.label, source.label = "New version of", "Name of a new source"

    TITLE, TABLE = "Upload a timetable", CLASSES
    ABOUT = "A source remembers its options, so for a new version fill in only those that change."
    USUAL = (
        *("scope", "file", "replaces", "source", "first_day", "last_day", "date_order", "map"),
        *("on_clash", "no_new_rooms", FORM_ID),
    )

    def prepare(self, user: User, row: Any) -> None:
        super().prepare(user, row)
        adopt_sources(scopes := scopes_for(user))
        by_scope: dict[str, dict[str, str]] = {}
        sources = ImportSource.objects.filter(scope__in=scopes).order_by("scope__key", "name")
        for scope, name in sources.values_list("scope__key", "name"):
            by_scope.setdefault(scope, {})[name] = name
        self.fields["replaces"].choices = {"": "None, or the one with the file's name", **by_scope}  # type: ignore[attr-defined]
        self.offer_displacing_to(user)

    def clean(self) -> dict[str, Any]:
        scope, replaces, named = (self.cleaned_data.get(name) for name in ("scope", "replaces", "source"))
        if replaces and named and named != replaces:
            self.add_error("source", "Choose the source that the file replaces, or name a new one, not both.")
        elif replaces and scope and not find_source(scope, replaces):
            self.add_error("replaces", f"That source is not in {scope}.")
        return self.cleaned_data

    def particulars(self) -> dict[str, Any]:
        named = self.cleaned_data["replaces"] or self.cleaned_data["source"]
        return {"source": named or self.cleaned_data["file"].name, "source_named": bool(named)}


class RoomsForm(FileForm):
    file = file_field("CSV or XLSX")
    map = headings_field(ROOMS, "capacity=Plazas")
    sheet = text_field("Of a workbook. Leave it empty to read the first that lists rooms.")
    separator = text_field(
        "The one sign between the features, aliases or parts in a cell, if they hold commas."
    )
    encoding = choice_field(ENCODINGS, "Of a CSV file.")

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
        self.row, removed = row, row.preview["summary"]["removed"]
        self.fields[
            "confirm_removals"
        ].help_text = f"Over a fifth of this source would be removed: {removed}."
        for name, needed in (("confirm_removals", "removes_much"), ("allow_chunks", "needs_chunks")):
            if not row.preview.get(needed):
                del self.fields[name]

    def refuse(self, error: BridgeError) -> None:
        message = refusal_in_words(self.row.scope, error.code, str(error), self.row.preview)
        self.add_error(None, refusal(message, error))
