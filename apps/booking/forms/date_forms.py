"""Changing, bringing back and cancelling one date of a booking."""

from django import forms

from apps.booking.bodies import OccurrenceBody
from apps.booking.forms.base import TIMES, SlotForm, VersionForm, day_from
from apps.booking.slots import Slot
from apps.core.admin.pickers import with_offer
from apps.core.errors import Invalid
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.parsers import parse_value


class DateForm(VersionForm):
    """Its link names the date. Without one, it lists the dates to choose from."""

    reach = "one"
    slot: Slot | None = None  # What the date holds or would hold, with the event's own time.

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        series, self.holding = self.aggregate.series, self.aggregate.expected()
        slots = {day: self.aggregate.unheld(day) for day in series.periods} | self.holding
        events = {day: series.event(day, slots[day]) for day in sorted(slots)}
        asked = day_from(self.data.get("day") or self.query.get("day")) or (
            None if series.rrule else min(events)
        )
        self.fields["day"] = forms.DateField(widget=forms.HiddenInput, required=False)
        self.unready = asked not in events
        if asked and asked in events:
            self.day = self.initial["day"] = asked
            self.slot = events[asked]
            self.notes.append(f"The date is {self.in_words(scope, self.slot)}.")
            return
        self.dates = [
            (self.in_words(scope, slot), self.address(self.actions[0], day=day), day in self.holding)
            for day, slot in events.items()
            if slot.end > self.now
        ]
        self.notes.append("Choose the date." if self.dates else "All its dates are over.")

    def compose(self, scope: Scope) -> None:
        if not self.slot:
            raise Invalid("day", "The booking has no such date.")
        self.cleaned_data["day"] = self.day
        self.doubt_if_begun(scope, self.slot)
        self.require_agreement()

    def in_words(self, scope: Scope, slot: Slot) -> str:
        return period_in_words(slot.start, slot.end, scope.zone)


class CancelDateForm(DateForm):
    verb, actions = "cancel", ("cancel_date", "cancel")


class ChangeDateForm(DateForm, SlotForm):
    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        if not self.slot:
            return
        self.show_slot(scope, self.slot)
        if self.is_bound and "title" not in self.data:  # A request may name only what it changes.
            for name in ("title", "resources", *TIMES):
                self.fields[name].required = False
        if self.day not in self.holding:
            self.notes.append("It is not booked now. This form books it, in the same room or another.")
        if instead := self.query.get("resource"):
            taken = self.choices.resolve([self.query.get("taken", "")], strict=False)[0]
            self.initial["resources"] = with_offer(self.held, taken, instead)

    def compose(self, scope: Scope) -> None:
        if self.slot and not self.errors.keys() - {"reason"}:
            edits = self.edited_slot() | (self.read_times(scope) if self.is_edited(*TIMES) else {})
            if self.day not in self.holding and len(self.held) < len(self.slot.resources):
                edits["resources"] = self.cleaned_data["resources"]
            is_unchanged = not edits and self.day in self.holding
            body = parse_value(edits | {"version": self.cleaned_data["version"]}, OccurrenceBody)
            self.cleaned_data["body"] = None if is_unchanged else body
        super().compose(scope)
