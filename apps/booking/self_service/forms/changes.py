"""Changing a booking or one of its dates, and finding a date another room."""

from collections.abc import Sequence

from django.http import Http404

from apps.booking.forms import date_forms, series_forms
from apps.booking.models import Resource
from apps.booking.obstacles import Enquiry
from apps.booking.rooms import RoomSearch
from apps.booking.self_service.forms.room import NO_ROOM, RoomForm
from apps.booking.self_service.room_offers import offers_instead
from apps.core.models import Scope
from timetabler_bridge.parsers import printable
from timetabler_bridge.references import LocationRef, occurrence_owner


class ChangeForm(RoomForm, series_forms.ChangeForm):
    heading, button = "Change the booking", "Save the change"


class ChangeDateForm(RoomForm, date_forms.ChangeDateForm):
    heading, button = "Change one date", "Save the change"

    is_in_trouble = False  # It lacks a room, or its room is taken or closed.

    def list_rooms(self, scope: Scope) -> None:
        if not (self.slot and self.day):
            raise Http404
        self.claimed = self.holding.get(self.day) or self.aggregate.unheld(self.day)
        super().list_rooms(scope)
        if self.day not in self.holding:
            self.heading, self.button = "Book this date", "Book the room"
            self.outcome = "Your booking is confirmed."
        offered = Resource.objects.filter(scope=scope, key=printable(self.query.get("room", ""))).first()
        if offered and self.fields["room"].valid_value(offered.key):  # type: ignore[attr-defined]
            self.initial["room"] = offered.key
            self.notes = [f"{offered.name} is chosen below. It is not yours until you send this form."]
        elif self.is_in_trouble and not self.is_bound:
            self.notes = [f"You need another room for {self.in_words(scope, self.slot)}."]
            self.offers = offers_instead(scope, self.replaced or LocationRef.prefix, [self.claimed])
            self.no_offer = NO_ROOM

    def room_at_fault(self, scope: Scope, held: Sequence[str]) -> str:
        assert self.day
        if self.aggregate.has_lost_room(self.day):
            self.is_in_trouble = True
            return ""
        enquiry = Enquiry([self.claimed.period], owner=occurrence_owner(self.row.key, self.day))
        [blocked] = RoomSearch(scope).blocked([enquiry])
        at_fault = [key for key in held if key in blocked]
        self.is_in_trouble = bool(at_fault or not self.held)
        return super().room_at_fault(scope, at_fault or held)
