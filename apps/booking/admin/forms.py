"""The console's booking forms: the shared ones, with the office's addresses, permissions and offers."""

from collections.abc import Collection, Mapping

from django.http import QueryDict
from django.urls import reverse

from apps.booking.admin.links import SEE_OCCUPANCY, seen_titles
from apps.booking.forms import date_forms, series_forms
from apps.booking.forms.base import NO_OTHER_ROOM, SlotForm, VersionForm
from apps.booking.offers import Obstructed
from apps.core.admin.pickers import with_offer
from apps.core.models import Scope


class ConsoleForm(VersionForm):
    class Media:
        css = {"all": ("bridge/booking-forms.css",)}

    preface, aside = "booking/applies.html", "booking/review.html"

    def may(self, action: str) -> bool:
        return self.user.has_perm(f"booking.{action}_booking")

    def address(self, action: str, **query: object) -> str:
        kept = {name: value for name, value in (query | {"next": self.query.get("next")}).items() if value}
        return reverse(f"admin:booking_booking_{action}", args=[self.row.pk], query=kept)


class ConsoleSlotForm(ConsoleForm, SlotForm):
    """Each room that it offers has a button, which sends the form again with that room."""

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        self.sees_occupancy = self.user.has_perm(SEE_OCCUPANCY)
        if isinstance(self.data, QueryDict) and "instead" in self.data:
            self.data = data = self.data.copy()
            asked = data.getlist("resources") or data.getlist("asked")
            data.setlist("resources", with_offer(asked, data.get("taken"), str(data["instead"])))

    def titles(self, owners: Collection[str]) -> Mapping[str, str]:
        assert self.scope
        return seen_titles(self.user, self.scope, owners)

    def offer_rooms(self, obstructed: Obstructed) -> None:
        scope = obstructed.scope
        self.offers, self.taken = obstructed.free_rooms(scope), obstructed.lost_room(scope)
        self.asked = self.cleaned_data.get("resources") or obstructed.slots[0].resources
        self.no_offer = NO_OTHER_ROOM[obstructed.cause]


class CreateForm(ConsoleSlotForm, series_forms.CreateForm):
    pass


class ChangeForm(ConsoleSlotForm, series_forms.ChangeForm):
    pass


class ChangeDateForm(ConsoleSlotForm, date_forms.ChangeDateForm):
    pass


class CancelForm(ConsoleForm, series_forms.CancelForm):
    pass


class CancelDateForm(ConsoleForm, date_forms.CancelDateForm):
    pass
