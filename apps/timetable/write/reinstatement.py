"""Writing back a booking's date that Timetabler has forgotten, while a recovery has the scope paused.

It takes no reservation: the ledger is seeded afterwards, from the timetable that these writes leave.
"""

import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from apps.core.audit import Operator, audit
from apps.core.errors import Invalid, NotAllowedNow
from apps.core.models import Flags, Mode, Scope, Side
from apps.outbox.capture import Head
from apps.timetable.models import Owner
from apps.timetable.write.booking_activities import is_booking_activity, refuse_clashes_with_bookings
from apps.timetable.write.pipeline import States, Write
from apps.timetable.write.plan import RequestedState, plan_changes
from apps.timetable.write.reemission import ORIGIN
from timetabler_bridge.reservations import BOOKING_ORIGIN
from timetabler_bridge.restores import Reinstatement
from timetabler_bridge.states import Key
from timetabler_bridge.wire import Member


def reinstate_occurrence(*, scope: Scope, occurrence: Reinstatement, by: Operator) -> None:
    """Write the date, or refuse it if it clashes or names a resource that is gone."""
    key = Key("activity", occurrence.id)
    if not is_booking_activity(key):
        raise Invalid("occurrence.id", "Must be booking:ID/DATE")
    ReinstatingWrite(scope=scope, origin=ORIGIN, alone=True, key=key, occurrence=occurrence, by=by).commit()


@dataclass(kw_only=True)
class ReinstatingWrite(Write):
    key: Key
    occurrence: Reinstatement
    by: Operator
    mends_a_restore: bool = True

    def admit(self, flags: Flags) -> Collection[Key]:
        if flags.mode != Mode.PAUSED:
            raise NotAllowedNow("A booking is reinstated only while Timetabler is paused.")
        return [self.key]

    def plan(self, heads: Mapping[Key, Head]) -> States:
        states = {self.key: self.occurrence.state}
        plan_changes(self.scope, {self.key: RequestedState("occurrence", self.occurrence.state)})
        refuse_clashes_with_bookings(self.scope, states)
        return states

    def fence(self, flags: Flags, states: States, members: Mapping[Key, Member]) -> None:
        member, wanted = members[self.key], self.occurrence
        owner, _ = Owner.objects.get_or_create({"fencing_token": 0}, scope=self.scope, key=wanted.id)
        owner.fencing_token = max(owner.fencing_token, wanted.fencing_token)
        member.booking_version = owner.booking_version = wanted.booking_version
        owner.save()
        # The booking's user did not ask to lose the room, so that counts as an edit made in Timetabler.
        member.origin = None if wanted.is_displaced else BOOKING_ORIGIN
        action = "activity.displace" if wanted.is_displaced else "activity.reinstate"
        audit(self.scope, Side.TIMETABLER, action, wanted.id, by=self.by, holds=wanted.state is not None)

    def record(self, flags: Flags, members: Mapping[Key, Member]) -> None:
        self.capture(flags, members.values(), request_id=f"{ORIGIN}:{uuid.uuid4()}")
