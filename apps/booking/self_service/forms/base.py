"""What makes one of the shared forms the site's: fewer fields, plain inputs and its own addresses."""

from datetime import date

from django import forms
from django.urls import reverse

from apps.booking.approvals.queries import own_changes_awaiting
from apps.booking.bodies import Cancellation
from apps.booking.bookings import Body
from apps.booking.forms import series_forms
from apps.booking.forms.base import VersionForm
from apps.booking.models import Booking
from apps.booking.rules.offers import REFUSALS
from apps.booking.self_service.access import SiteRequest
from apps.booking.self_service.forms.fields import use_plain_widgets
from apps.core.admin.actions import refusal
from apps.core.errors import BridgeError
from apps.core.models import Scope

OFFICE_FIELDS = ("reason", "organiser", "email", "resources", "rrule")
EXTRA_FIELDS = ("end_day", *series_forms.MINUTES)
REPLACES = "A change to this booking awaits approval. Moving or cancelling the same dates here replaces it."
ROUTES = {"edit_date": "change-date", "edit": "change", "cancel_date": "cancel-date", "cancel": "cancel"}


class SiteForm(VersionForm):
    heading = button = ""
    outcome = "The booking is changed."

    def __init__(self, request: SiteRequest, row: Booking | None = None, day: date | None = None) -> None:
        self.chosen_scope, query = request.scope, request.GET.dict() | ({"day": str(day)} if day else {})
        posted = request.POST if request.method == "POST" else None
        super().__init__(posted, user=request.user, row=row, query=query)
        for name in OFFICE_FIELDS:
            self.fields.pop(name, None)
        use_plain_widgets(self)
        if row and own_changes_awaiting(request.user, row).exists():
            self.notes.append(REPLACES)

    def body(self) -> Body | None:
        """Give what a valid form asks for, or None if it changes nothing."""
        values = self.cleaned_data
        return values["body"] if "body" in values else Cancellation(values["version"], values.get("since"))

    def choose_scope(self) -> Scope:
        return self.chosen_scope

    def refuse(self, error: BridgeError) -> None:
        if error.code in REFUSALS:
            self.add_error(None, refusal(REFUSALS[error.code], error))
        else:
            super().refuse(error)

    def may(self, action: str) -> bool:
        """One date has a page only under its own day."""
        return bool(self.day) or not action.endswith("_date")

    def address(self, action: str, **query: object) -> str:
        if action.endswith("_date"):
            return reverse(f"book:{ROUTES[action]}", args=[self.row.pk, query["day"]])
        kept = {name: value for name, value in query.items() if value}
        return reverse(f"book:{ROUTES[action]}", args=[self.row.pk], query=kept)

    @property
    def main_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name not in EXTRA_FIELDS]

    @property
    def extra_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name in EXTRA_FIELDS]

    @property
    def uses_extras(self) -> bool:
        return any(field.value() or field.errors for field in self.extra_fields)
