"""Rooms and people as a person types them."""

import re
import uuid
from collections.abc import Mapping
from functools import partial
from itertools import chain, count
from typing import Any

from django import forms
from django.utils.html import format_html
from unfold import widgets

from apps.core.admin.actions import typed
from apps.core.admin.catalogue.base import Catalogue
from apps.core.admin.catalogue.refusals import obstacles_of
from apps.core.admin.display import link, page_of
from apps.core.admin.forms import EDITED_SINCE, EditingForm
from apps.core.admin.pickers import Picker, SinglePicker
from apps.core.edits import EditedSince, fingerprint
from apps.core.errors import BridgeError, Invalid, ResourceConflict
from apps.core.models import Scope
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.resolver import Named, in_building, normalised
from timetabler_bridge.states import MAX_LABELS, Id, State, as_json

LONGEST_SUGGESTED_ID = 80
DOUBLE_BOOKING = "Nothing was saved, since this would make a double booking. Move what is in the way first."


class OpenedForm(EditingForm):
    """Remembers which form it is, and what its row was when it was opened."""

    catalogue: Catalogue
    conflict = DOUBLE_BOOKING

    form_id = forms.CharField(widget=forms.HiddenInput)
    seen = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, catalogue: Catalogue | None = None, **options: Any) -> None:
        self.catalogue = catalogue or self.catalogue
        super().__init__(*args, **options)

    def fill(self, scope: Scope) -> None:
        self.state = self.catalogue.state_of(self.row) if self.row else None
        self.initial.update({"form_id": uuid.uuid4(), "seen": fingerprint(self.state)})

    def refuse(self, error: BridgeError) -> None:
        assert self.scope, "A form with no scope is not valid."
        said = {EditedSince: EDITED_SINCE, ResourceConflict: self.conflict}.get(type(error))
        super().refuse(type(error)(said) if said else error)
        names = partial(self.catalogue.names, self.scope)
        for obstacle in obstacles_of(error, self.scope.zone, names):
            self.add_error(None, obstacle)

    def ask_to_confirm(self, statements: Mapping[str, str], why: str) -> None:
        """Go on only once each statement is ticked. A tick counts for what it was shown with, and no more."""
        widget = widgets.UnfoldAdminCheckboxSelectMultipleWidget()
        self.fields["confirmed"] = forms.MultipleChoiceField(
            label="Before you go on", choices=list(statements.items()), widget=widget
        )
        self.order_fields(["confirmed"])
        if not statements.keys() <= set(widget.value_from_datadict(self.data, self.files, "confirmed") or ()):
            self.add_error("confirmed", why)


class EntityForm(OpenedForm):
    """Makes or edits a row. It gives its `id` and its whole `state`, with what it does not show kept."""

    name = forms.CharField(max_length=500, widget=typed("text"))
    id = forms.CharField(
        required=False,
        max_length=200,
        widget=typed("text"),
        help_text="What other systems know it by. It never changes. Left empty, it is made from the name.",
    )

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        self.namesakes = self.catalogue.namesakes(scope)
        if self.state:
            del self.fields["id"]
            self.initial.update(as_json(self.state))

    def clean(self) -> dict[str, Any]:
        if self.scope and not self.errors.keys() - {"reason"}:
            try:
                state = parse_value((as_json(self.state) or {}) | self.typed_state(), self.catalogue.shape)
                self.check(state)
                self.cleaned_data.update(id=self._id(state), state=state)
            except Invalid as error:
                self.refuse(error)
        return self.cleaned_data

    def typed_state(self) -> dict[str, Any]:
        """A field that is left alone stays exactly as it is stored, which an input may be unable to show."""
        names = self.changed_data if self.state else self.fields
        return {
            name: self.cleaned_data[name] for name in names if name in self.catalogue.shape.__struct_fields__
        }

    def check(self, state: Any) -> None:
        """Refuse a state, or ask to have it confirmed."""

    def _id(self, state: State) -> str:
        if self.row:
            return self.catalogue.id_of(self.row.key)
        if given := self.cleaned_data.get("id"):
            return str(parse_value(given, Id, "id"))
        plain, full = map(self._as_id, [state.name, _full_name(state)])
        ids = chain([plain, full], (f"{full}-{number}" for number in count(2)))
        return next(id for id in ids if not self.namesakes.candidates(id))

    def _as_id(self, name: str) -> str:
        # Marks stay as marks: an id of `110` for room 1.10 would catch the rows that mean room 110.
        return (
            re.sub(r"[^\w.]+", "-", normalised(name))[:LONGEST_SUGGESTED_ID].strip("-.")
            or self.catalogue.noun
        )


def _full_name(state: State) -> str:
    return in_building(getattr(state, "building", "") or "", state.name)


class Labels(forms.CharField):
    """A list, typed as text."""

    def __init__(self, *, separators: str, **options: Any) -> None:
        super().__init__(required=False, **options)
        self.separators = separators

    def prepare_value(self, value: Any) -> Any:
        joint = ", " if "," in self.separators else "\n"
        return joint.join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        pieces = map(str.strip, re.split(f"[{self.separators}]", value or ""))
        return list({normalised(piece): piece for piece in pieces if normalised(piece)}.values())

    def validate(self, value: Any) -> None:
        if len(value) > MAX_LABELS:
            raise forms.ValidationError(f"Give at most {MAX_LABELS}.")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.to_python(self.prepare_value(initial)) != self.to_python(data))


class ResourceForm(EntityForm):
    """A person, or what a room has in common with one. It keeps one of them from getting two entries."""

    aliases = Labels(
        separators="\r\n",
        widget=widgets.UnfoldAdminTextareaWidget({"rows": 2}),
        help_text="Other names that files and people use, one a line.",
    )

    def check(self, state: Any) -> None:
        spelt = [("id", self.cleaned_data.get("id", "")), ("name", state.name)]
        if (full := _full_name(state)) != state.name:
            spelt.append(("name", full))
        spelt += [("aliases", alias) for alias in state.aliases or ()]
        own = self.namesakes.resolver.known.get(self.row.key) if self.row else None
        known = own.spellings if own else set()
        alike: dict[str, Named] = {}
        for field, text in ((field, text) for field, text in spelt if text and normalised(text) not in known):
            for other in self.namesakes.resolver.namesakes(text):
                if field == "name" and self.may_share_a_name(state, other):
                    alike[other.id] = other
                elif field not in self.errors:
                    self._refuse_second_entry(field, text, other)
            if text == full != state.name:
                continue  # Its building alone would make it near to its neighbours.
            alike |= {other.id: other for other in self.namesakes.resolver.near(text) if other != own}
        if alike and not self.errors.keys() - {"reason"}:
            noun = self.catalogue.noun
            statements = {
                key: format_html("This is a different {} from {}", noun, self._link(key)) for key in alike
            }
            why = f"The names are alike, and a {noun} with two entries can be booked twice. Tick to go on."
            self.ask_to_confirm(statements, why)

    def may_share_a_name(self, state: Any, other: Named) -> bool:
        return False

    def advice(self, field: str) -> str:
        return "If this is somebody else, add what tells them apart." if field == "name" else ""

    def _refuse_second_entry(self, field: str, text: str, other: Named) -> None:
        message = format_html("“{}” already means {}. {}", text, self._link(other.id), self.advice(field))
        self.add_error(field, message)

    def _link(self, key: str) -> str:
        return link(page_of(self.namesakes.rows.get(key=key)), self.namesakes.labels([key])[key])


class RoomForm(ResourceForm):
    capacity = forms.IntegerField(
        label="Seats", required=False, min_value=0, max_value=1_000_000, widget=typed("number")
    )
    building = forms.CharField(required=False, max_length=200, widget=typed("text"))
    features = Labels(separators=",;", widget=typed("text"), help_text="Such as: projector, step-free access")
    parts = Picker(
        required=False,
        help_text="For a room that divides, the rooms that it is made of. Using it takes all of them.",
    )
    exclusive = forms.BooleanField(
        required=False,
        initial=True,
        widget=widgets.UnfoldBooleanWidget,
        help_text="It holds one class or booking at a time. Clear this for a place such as “Online”.",
    )
    field_order = ["name", "id", "capacity", "building", "features", "aliases", "parts", "exclusive"]

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        self.fields["parts"].offer(self.catalogue.choices(scope))  # type: ignore[attr-defined]
        self.initial["parts"] = list(map(self.catalogue.key_for, self.initial.get("parts", ())))

    def clean_parts(self) -> list[str]:
        return list(map(self.catalogue.id_of, self.cleaned_data["parts"]))

    def check(self, state: Any) -> None:
        if self.row and normalised(self.row.building) != (here := normalised(state.building or "")):
            for other in self.namesakes.resolver.namesakes(state.name):
                if other.id != self.row.key and here in ("", self._building_of(other)):
                    raise Invalid(
                        "building", f"Only its building tells this room from {other}. {self.advice('name')}"
                    )
        super().check(state)

    def may_share_a_name(self, state: Any, other: Named) -> bool:
        here, there = normalised(state.building or ""), self._building_of(other)
        return bool(here and there and here != there)

    def _building_of(self, other: Named) -> str:
        return normalised(self.namesakes.rows.get(key=other.id).building)

    def advice(self, field: str) -> str:
        return (
            "Two rooms may share a name only if each has a building, and these differ."
            if field == "name"
            else ""
        )


class MergeForm(OpenedForm):
    kept = SinglePicker(label="Merge it into", help_text="This one stays. Where the two differ, it is right.")

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        self.fields["kept"].offer(self.catalogue.choices(scope))  # type: ignore[attr-defined]
