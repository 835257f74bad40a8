"""Booking a room, once or as a series."""

import re
import secrets
from typing import Any

from django import forms
from django.shortcuts import get_object_or_404
from django.utils.crypto import salted_hmac

from apps.booking.approvals.queries import requests_of
from apps.booking.approvals.records import body_of
from apps.booking.bodies import BookingBody
from apps.booking.forms import series_forms
from apps.booking.rooms import RoomSearch, rooms_in_use
from apps.booking.rules.offers import judged
from apps.booking.rules.rulebook import Rulebook
from apps.booking.self_service.forms.room import RoomForm
from apps.core.models import Scope
from timetabler_bridge.parsers import printable


class NewBookingForm(RoomForm, series_forms.CreateForm):
    outcome = "Your booking is confirmed."

    def list_rooms(self, scope: Scope) -> None:
        """The room is the link's, or one that was offered in its place."""
        key = self.data.get("room") or self.query.get("room", "")
        room = self.room_shown = get_object_or_404(rooms_in_use(scope), key=printable(key))
        self.fields["room"] = forms.CharField(initial=key, widget=forms.HiddenInput)
        self.exact = {}  # A search cannot say which of a repeated hour it means, so the form must ask.
        self.initial["key"] = secrets.token_hex(8)
        self._show_request(scope, self.query.get("like", ""))
        rulebook = Rulebook(scope)
        [offer] = judged(rulebook, RoomSearch(scope).describe([room]), [])
        self.verb, self.rules = "request" if offer.needs_approval else "book", rulebook.in_words(key)
        self.notes += [offer.refusal] if offer.refusal and not self.is_bound else []
        self.heading = f"{self.verb.capitalize()} {room.name}"
        self.button = "Send the request" if offer.needs_approval else "Book the room"

    def _show_request(self, scope: Scope, pk: str) -> None:
        """Open with all that an earlier request asked for."""
        earlier = requests_of(self.user).filter(scope=scope, is_change=False)
        asked = earlier.filter(pk=pk).first() if re.fullmatch("[0-9]{1,18}", pk) else None
        if asked and isinstance(body := body_of(asked), BookingBody):
            self.initial.update(
                {name: getattr(body, name) or None for name in series_forms.MINUTES}, title=body.title
            )
            self.show_repeat(body.rrule or "", asked.events[0].start, len(asked.events), body.skip)

    def edited_particulars(self) -> dict[str, Any]:
        """All is new, even what the form opened with."""
        return {name: self.cleaned_data[name] or 0 for name in series_forms.MINUTES}

    def clean_key(self) -> str:
        """The id is made from the form's, so that nobody can choose one that another system will want."""
        return "s-" + salted_hmac("booking id", f"{self.user.pk} {self.cleaned_data['key']}").hexdigest()[:16]
