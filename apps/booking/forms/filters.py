"""The fields by which a page chooses among rooms."""

from collections.abc import Iterable, Sequence
from typing import Any

from django import forms
from django.http import HttpRequest, QueryDict
from unfold.widgets import UnfoldAdminSelectWidget

from apps.booking.models import Resource
from apps.booking.rooms import Needs
from apps.core.admin.actions import typed
from timetabler_bridge.parsers import printable
from timetabler_bridge.resolver import normalised


def asked_or(request: HttpRequest, **defaults: Any) -> QueryDict:
    """Give a page's query, with a default for each value that is missing or empty."""
    query = request.GET.copy()
    for name, value in defaults.items():
        if not query.get(name, "").strip():
            query.setlist(name, value if isinstance(value, list) else [value])
    return query


class BuildingForm(forms.Form):
    """Its choices are what some rooms have. A link may spell them in any case."""

    building = forms.ChoiceField(
        required=False,
        widget=UnfoldAdminSelectWidget,
        error_messages={"invalid_choice": "No room is in a building called “%(value)s”."},
    )

    def __init__(self, query: QueryDict, rooms: Sequence[Resource]) -> None:
        self.query = query.copy()
        super().__init__(self.query)
        self.offer("building", (room.building for room in rooms), ("", "All buildings"))

    def offer(self, name: str, labels: Iterable[str], *first: tuple[str, str]) -> None:
        known = {normalised(label): label for label in sorted(set(labels), reverse=True) if normalised(label)}
        asked = [known.get(normalised(text), printable(text)) for text in self.query.getlist(name) if text]
        self.query.setlist(name, asked)
        choices = [*first, *((label, label) for _, label in sorted(known.items()))]
        self.fields[name].choices = choices  # type: ignore[attr-defined]
        if not known and not asked:
            del self.fields[name]


class NeedsForm(BuildingForm):
    capacity = forms.IntegerField(
        label="Seats, at least", required=False, min_value=0, max_value=1_000_000, widget=typed("number")
    )
    feature = forms.MultipleChoiceField(
        label="Features",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"invalid_choice": "No room has a feature called “%(value)s”."},
    )

    def __init__(self, query: QueryDict, rooms: Sequence[Resource]) -> None:
        super().__init__(query, rooms)
        self.offer("feature", (feature for room in rooms for feature in room.features))

    @property
    def needs(self) -> Needs:
        asked = self.cleaned_data
        return Needs(
            asked["capacity"] or 0, asked.get("building", ""), asked.get("feature", ()), asked.get("name", "")
        )
