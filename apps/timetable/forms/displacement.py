"""Showing who would lose what, when bookings alone refuse a form, and going on only with those."""

import msgspec

from apps.core.access.groups import DISPLACE
from apps.core.admin.catalogue.forms import OpenedForm
from apps.core.errors import BridgeError, Invalid, ResourceConflict
from apps.core.models import Scope
from apps.timetable.write.displacement import Loss
from timetabler_bridge.claims import OwnerName
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.parsers import parse_json
from timetabler_bridge.words import listed

BOOKED = "Nothing was saved, since that time is booked."
NOT_ALLOWED = "You may not displace a booking. Ask somebody who may, or choose another room or time."


class DisplacingForm(OpenedForm):
    """Its values hold `may_displace`: the dates that the user was shown, once they have agreed to that."""

    def full_clean(self) -> None:
        super().full_clean()
        if self.is_bound:
            self.cleaned_data["may_displace"] = self._agreed()

    def refuse(self, error: BridgeError) -> None:
        if not (self.scope and (losses := _sole_obstacles(error))):
            super().refuse(error)
            return
        self.add_error(None, BOOKED)
        self.aside, self.losses = "timetable/losses.html", self._in_words(self.scope, losses)
        self.shown = msgspec.json.encode([loss.owner for loss in losses]).decode()
        self.hindrance = "" if self.user.has_perm(DISPLACE) else NOT_ALLOWED

    def _agreed(self) -> list[str]:
        if not (shown := self.data.get("displace")):
            return []
        if not self.user.has_perm(DISPLACE):
            self.add_error(None, NOT_ALLOWED)
            return []
        try:
            return parse_json(shown.encode(), list[OwnerName])
        except Invalid:
            return []  # The refusal then shows the list again.

    def _in_words(self, scope: Scope, losses: list[Loss]) -> list[tuple[str, str, str]]:
        names = self.catalogue.names(scope, {key for loss in losses for key in loss.resources})
        return [
            (
                loss.title,
                listed(names.get(key, key) for key in loss.resources),
                period_in_words(loss.period.start, loss.period.end, scope.zone),
            )
            for loss in losses
        ]


def _sole_obstacles(error: BridgeError) -> list[Loss]:
    """Give the dates whose displacement would get round a refusal, or none if more is in the way."""
    if not isinstance(error, ResourceConflict):
        return []
    rows = error.rows
    try:
        losses = error.losses() if all(row.status == "confirmed" for row in rows) else []
    except BridgeError:  # The timetable has changed since, and the request is no longer valid.
        return []
    return losses if {row.owner for row in rows} <= {loss.owner for loss in losses} else []
