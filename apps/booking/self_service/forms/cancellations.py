"""Cancelling a booking, its dates from one on, or one date."""

from django.http import Http404

from apps.booking.forms import date_forms, series_forms
from apps.booking.names import ResourceNames
from apps.booking.self_service.forms.base import SiteForm
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import period_in_words


class CancelForm(SiteForm, series_forms.CancelForm):
    heading = button = "Cancel the booking"
    outcome = "It is cancelled."

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        if not self.row.rrule and (slot := self.holding.get(self.first)):
            event = self.aggregate.series.event(self.first, slot)
            places = ResourceNames.of(scope, slot.resources).joined(slot.resources) or "its time"
            self.notes.append(
                f"This gives up {places} on {period_in_words(event.start, event.end, scope.zone)}."
            )


class CancelDateForm(SiteForm, date_forms.CancelDateForm):
    heading = button = "Cancel this date"
    outcome = "The date is cancelled."

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        if not self.slot:
            raise Http404
