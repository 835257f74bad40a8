"""The fields that say what, where and when, and the rooms that are offered after a refusal."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date, time, timedelta
from itertools import groupby
from typing import Any

from django import forms
from django.http import QueryDict

from apps.booking.forms import series_forms
from apps.booking.forms.base import NO_OTHER_ROOM, TIMES, SlotForm
from apps.booking.forms.preview_words import Preview
from apps.booking.forms.repeat_fields import RULE
from apps.booking.models import Resource
from apps.booking.names import ResourceNames
from apps.booking.offers import BookingClosed, BookingConflict, Obstructed
from apps.booking.rooms import RoomSearch, in_natural_order, rooms_in_use
from apps.booking.rules.offers import Offer
from apps.booking.rules.rulebook import Rulebook, RuleBroken
from apps.booking.self_service.forms.base import SiteForm
from apps.booking.self_service.forms.fields import MIDNIGHT, clock_field, day_of_end
from apps.booking.self_service.room_offers import offers_instead
from apps.booking.self_service.titles import visible_titles
from apps.core.admin.forms import DayField
from apps.core.admin.pickers import with_offer
from apps.core.errors import BridgeError, MirrorOnly
from apps.core.models import Scope
from timetabler_bridge.references import LocalRef

OVERNIGHT = "If it runs past midnight, give the day on which it ends under More options."
NO_ROOM = "No other room that you can book is free then. Try another time."


class RoomForm(SiteForm, SlotForm):
    """Of what a booking uses, one room can be changed here. Anything else that the office gave it stays."""

    title = forms.CharField(
        label="What is it for?",
        max_length=500,
        help_text="The booking office and any approver see this. Others on this site see only “Booked”.",
    )
    room = forms.ChoiceField(error_messages={"invalid_choice": "That room cannot be booked here."})
    on = DayField("Date", required=True)
    end_day = DayField("Day on which it ends", help_text="Only if it runs past midnight.")
    start, end = clock_field("From"), clock_field("To")  # type: ignore[assignment]
    field_order = ["title", "room", "on", "end_day", "start", "end"]

    replaced = ""  # The key of the room that `room` stands for.
    may_book_the_past = False
    offers: Sequence[Offer] = ()

    def fill(self, scope: Scope) -> None:
        self.order_fields([*RoomForm.field_order, *series_forms.SeriesForm.field_order])
        super().fill(scope)
        self.fields["start"].help_text = self.fields["end"].help_text = ""
        for name in ("title", *TIMES):  # The office's form lets a request name only what it changes.
            self.fields[name].required = True
        if repeat := self.fields.get("repeat"):
            repeat.choices = [each for each in repeat.choices if each[0] != RULE]  # type: ignore[attr-defined]
        if self.exact.keys() >= {"start", "end"}:
            start, end = self.exact["start"], self.exact["end"]
            usual = start.date() + timedelta(end.time() == MIDNIGHT)
            self.initial.update(on=start.date(), end_day=None if end.date() == usual else end.date())
        if isinstance(self.data, QueryDict) and "offer" in self.data:
            self.data = data = self.data.copy()
            data["room"] = str(data["offer"])
        self.list_rooms(scope)

    def list_rooms(self, scope: Scope) -> None:
        rooms = in_natural_order(rooms_in_use(scope))
        held = [room.key for room in rooms if room.key in self.held]
        self.replaced = self.query.get("taken") or self.room_at_fault(scope, held)
        others = [key for key in self.held if key != self.replaced]
        alike = [room for room in rooms if LocalRef.matches(room.key) != self.row.shared]
        described = RoomSearch(scope).describe(alike)
        opened = {room.key for room in described if room.reason != MirrorOnly.code}
        keys = (opened | {self.replaced}).difference(others)
        buildings = groupby((room for room in rooms if room.key in keys), lambda room: room.building)
        groups = [(name or "Other rooms", list(map(_choice, each))) for name, each in buildings]
        blank = [] if self.replaced in held else [("", "No room")]
        self.fields["room"].choices = [*blank, *groups]  # type: ignore[attr-defined]
        self.fields["room"].required = not (blank and others)
        self.initial["room"] = self.replaced
        if others:
            self.notes.append(f"It also uses {ResourceNames.of(scope, others).joined(others)}.")

    def room_at_fault(self, scope: Scope, held: Sequence[str]) -> str:
        return next(iter(held), "")

    def clean_start(self) -> str:
        return _moment(self.cleaned_data.get("on"), self.cleaned_data["start"])

    def clean_end(self) -> str:
        day, start, end = (self.cleaned_data.get(name) for name in ("on", "start", "end"))
        if day and start and end is not None and not self.cleaned_data.get("end_day"):
            day = day_of_end(day, time.fromisoformat(start.partition("T")[2]), end, OVERNIGHT)
        return _moment(self.cleaned_data.get("end_day") or day, self.cleaned_data["end"])

    def compose(self, scope: Scope) -> None:
        if not self.errors:
            room = self.cleaned_data["room"]
            self.cleaned_data["resources"] = with_offer(self.held, self.replaced, room) if room else self.held
            super().compose(scope)
            if preview := getattr(self, "preview", None):
                self._require_rules_kept(preview)

    def _require_rules_kept(self, preview: Preview) -> None:
        """Dates that would be refused must not first be shown as free."""
        aggregate = self.aggregate if self.row else None
        held, wanted = aggregate.expected() if aggregate else {}, preview.wanted
        changes = ((each.day, held.get(each.was or each.day), wanted.get(each.day)) for each in preview.dates)
        Rulebook(preview.scope).judge(aggregate, changes)

    def titles(self, owners: Collection[str]) -> Mapping[str, str]:
        assert self.scope
        return visible_titles(self.user, self.scope, owners)

    def offer_rooms(self, obstructed: Obstructed) -> None:
        cause, chosen = obstructed.cause, self.cleaned_data.get("room", "")
        is_ours = cause == "room" and obstructed.lost_room(obstructed.scope) == chosen
        self.offers = offers_instead(obstructed.scope, chosen, obstructed.slots) if is_ours else []
        self.no_offer = NO_ROOM if is_ours else NO_OTHER_ROOM["other" if cause == "room" else cause]

    def refuse(self, error: BridgeError) -> None:
        if isinstance(error, BookingConflict | BookingClosed) and not error.overlaps_itself:
            error.args = (f"It is not free then, so nothing was {'changed' if self.row else 'booked'}.",)
        if isinstance(error, RuleBroken):
            self.offers, self.no_offer = [], ""
        super().refuse(error)


def _moment(day: date | None, clock: time) -> str:
    return f"{day}T{clock:%H:%M}"


def _choice(room: Resource) -> tuple[str, Any]:
    return room.key, room.name if room.capacity is None else f"{room.name} ({room.capacity} seats)"
