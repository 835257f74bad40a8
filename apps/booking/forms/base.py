"""What a booking's forms share. Each carries the version that it was opened at, and asks if in doubt."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any

from django import forms

from apps.booking.aggregate import BookingAggregate
from apps.booking.bookings import StaleVersion
from apps.booking.catalogue.queries import current_keys
from apps.booking.forms.doubts import Doubt, clock_doubt, past_doubt
from apps.booking.forms.pickers import resource_choices
from apps.booking.names import holders_in_words
from apps.booking.offers import BookingClosed, BookingConflict, Obstructed
from apps.booking.slots import Slot
from apps.core.admin.actions import typed
from apps.core.admin.forms import EDITED_SINCE, EditingForm
from apps.core.admin.pickers import Picker
from apps.core.errors import BridgeError
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.parsers import parse_instant, parse_moment, to_utc
from timetabler_bridge.references import RESOURCES, TIMETABLER_RESOURCES, LocalRef
from timetabler_bridge.wire import digest

MAX_OBSTACLES_SHOWN = 8
INPUT_FORMAT = "%Y-%m-%dT%H:%M"
TIMES = ("start", "end")
UNCHANGED = "Nothing was changed, because the form was as it opened."
NO_OTHER_ROOM = {
    "room": "No other room is free at all of those times. Try another time.",
    "person": "Another room would not help, because a person is not free. Try another time.",
    "itself": "Its own dates overlap. The end must be that of the first date, and not of the last.",
    "other": "Changing one room would not be enough. Try another time.",
}


def half(kind: str, **attrs: object) -> forms.Widget:
    """An input that shares its line with the next."""
    return typed(kind, **{"data-half": True}, **attrs)


def day_from(text: object) -> date | None:
    try:
        return date.fromisoformat(str(text))
    except ValueError:
        return None


class VersionForm(EditingForm):
    """It comes back unsent, and with no error, while the user has yet to see its doubts or its dates."""

    version = forms.IntegerField(widget=forms.HiddenInput)
    verb = "change"  # The word for what it does, and the names of its actions for one date and for more.
    actions = ("edit_date", "edit")
    day: date | None = None  # The date that the user came from.
    reach = ""  # "one", "from" or "all", for a series.
    unready = False  # It has no date to act on, so its fields are not shown.
    waits = False

    def fill(self, scope: Scope) -> None:
        self.now = scope.now()
        self.doubts: list[Doubt] = []
        self.notes: list[str] = []
        self.initial["version"] = self.row.version + 1 if self.row else 1
        if self.row:
            self.aggregate = BookingAggregate(self.row)

    def is_valid(self) -> bool:
        return super().is_valid() and not self.waits

    def clean(self) -> dict[str, Any]:
        try:
            if self.scope and "version" in self.cleaned_data:
                if self.cleaned_data["version"] != self.initial["version"]:
                    raise StaleVersion()
                self.compose(self.scope)
        except BridgeError as error:
            self.refuse(error)
        return self.cleaned_data

    def compose(self, scope: Scope) -> None:
        """Put the request in `cleaned_data`, as `body`. Some fields may have errors already."""

    def refuse(self, error: BridgeError) -> None:
        super().refuse(StaleVersion(EDITED_SINCE) if isinstance(error, StaleVersion) else error)

    def require_agreement(self, *shown: object) -> None:
        """Wait unless the user was last shown just these doubts and things, and has answered."""
        self.shown = digest([[doubt.text for doubt in self.doubts], *shown])
        answered = all(self.fold_of(doubt.field) is not None for doubt in self.doubts if doubt.readings)
        if self.doubts or shown:
            self.waits = self.data.get("shown") != self.shown or not answered

    def fold_of(self, field: str) -> int | None:
        return {"0": 0, "1": 1}.get(self.data.get(f"{field}_fold", ""))

    def doubt_if_begun(self, scope: Scope, slot: Slot) -> None:
        if slot.start <= self.now:
            when = period_in_words(slot.start, slot.end, scope.zone)
            self.doubts.append(Doubt(f"{when} {'is over' if slot.end <= self.now else 'has begun'}."))

    @property
    def questions(self) -> list[tuple[Doubt, int | None]]:
        return [(doubt, self.fold_of(doubt.field)) for doubt in self.doubts]

    @property
    def reaches(self) -> list[tuple[str, str, bool]]:
        """The label and address of this form for one date, from it on and for all, and which is open."""
        if not (self.reach and self.row.rrule):
            return []
        one, more = self.actions
        day = str(self.day or "")
        choices = [
            ("one", "This date only" if day else "Choose a date", one, {"day": day}),
            *([("from", "From this date on", more, {"from": day})] if day else []),
            ("all", "All dates", more, {"day": day}),
        ]
        return [
            (label, self.address(action, **query), reach == self.reach)
            for reach, label, action, query in choices
            if self.may(action)
        ]

    def may(self, action: str) -> bool:
        """Say whether to link to another action's form."""
        raise NotImplementedError

    def address(self, action: str, **query: object) -> str:
        raise NotImplementedError


class SlotForm(VersionForm):
    """What, where and when. Refused a room, it says what is in the way and offers others."""

    title = forms.CharField(max_length=500, widget=typed("text"))
    resources = Picker(label="Rooms, staff and equipment")
    start = forms.CharField(widget=half("datetime-local"))
    end = forms.CharField(widget=half("datetime-local"))

    exact: Mapping[str, datetime] = {}
    held: Sequence[str] = ()
    may_book_the_past = sees_occupancy = True

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        kinds = RESOURCES if not self.row else TIMETABLER_RESOURCES if self.row.shared else [LocalRef]
        self.choices = resource_choices(scope, kinds)
        self.fields["resources"].offer(self.choices)  # type: ignore[attr-defined]
        self.fields["start"].help_text = f"Times are in {scope.timezone}."

    def show_slot(self, scope: Scope, slot: Slot) -> None:
        """Open with what is held, but for a resource that has been deleted."""
        keys = current_keys(scope, slot.resources)
        self.held = sorted(self.choices.labels(keys))
        if not self.held or len(self.held) < len(keys):
            self.notes.append(
                "Something that it used has been deleted. Choose another room, if it needs one."
            )
        self.fields["resources"].required = bool(self.held)
        self.initial.update(title=slot.title, resources=self.held)
        self.show_times(scope, {"start": slot.start, "end": slot.end})

    def show_times(self, scope: Scope, exact: Mapping[str, datetime]) -> None:
        self.exact = {name: instant.astimezone(scope.zone) for name, instant in exact.items()}
        self.initial.update({name: f"{local:{INPUT_FORMAT}}" for name, local in self.exact.items()})

    def is_edited(self, *names: str) -> bool:
        """A field that was not sent, or is empty where it cannot be, is as it was."""
        return any(self.cleaned_data.get(name) not in ("", None, self.initial.get(name)) for name in names)

    def edited_slot(self) -> dict[str, Any]:
        edits = {"title": self.cleaned_data["title"]} if self.is_edited("title") else {}
        resources = self.cleaned_data["resources"]
        return edits | ({"resources": resources} if resources and sorted(resources) != self.held else {})

    def typed_time(self, scope: Scope, name: str) -> datetime:
        """Left alone, a time stays exact: the input holds no seconds, nor which of a repeated hour it is."""
        if name in self.exact and not self.is_edited(name):
            return self.exact[name]
        parse_instant(self.cleaned_data[name], scope.zone, name)
        moment = parse_moment(self.cleaned_data[name], name)
        return moment.astimezone(scope.zone) if moment.tzinfo else moment

    def read_times(self, scope: Scope, later: timedelta = timedelta()) -> dict[str, str]:
        """Give the start and end for a request, some days `later`, and note what is doubtful in them."""
        times = {name: self.typed_time(scope, name) for name in TIMES}
        for name in TIMES:
            times[name] = times[name].replace(tzinfo=None) + later if later else times[name]
            if doubt := clock_doubt(name, times[name], scope.zone):
                self.doubts.append(doubt)
                if doubt.readings and self.fold_of(name):
                    times[name] = times[name].replace(tzinfo=scope.zone, fold=1)
        start = to_utc(times["start"], scope.zone)
        is_new = not (self.row and self.aggregate.expected()) or later or self.is_edited("start")
        if is_new and self.may_book_the_past and (doubt := past_doubt(start, scope.zone, self.now)):
            self.doubts.append(doubt)
        return {name: moment.isoformat() for name, moment in times.items()}

    def titles(self, owners: Collection[str]) -> Mapping[str, str]:
        """Give the titles of those owners that this user may see."""
        raise NotImplementedError

    def refuse(self, error: BridgeError) -> None:
        super().refuse(error)
        if not (isinstance(error, BookingConflict | BookingClosed) and self.sees_occupancy):
            return
        scope = error.scope
        if isinstance(error, BookingConflict):
            rows = error.conflicts[:MAX_OBSTACLES_SHOWN]
            self.obstacles = list(holders_in_words(scope, error.key, rows, self.titles).values())
            self.more_obstacles = len(error.conflicts) > MAX_OBSTACLES_SHOWN
        else:
            self.obstacles = [each.in_words(scope.zone) for each in error.closures[:MAX_OBSTACLES_SHOWN]]
            self.more_obstacles = len(error.closures) > MAX_OBSTACLES_SHOWN
        self.offer_rooms(error)

    def offer_rooms(self, obstructed: Obstructed) -> None:
        """Set the `offers`, and what is said if there is `no_offer`."""
        raise NotImplementedError
