"""Emitting activities again as they are, under a new reservation, when reconciliation asks for it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from apps.core.audit import Operator, audit
from apps.core.errors import MirrorOnly, NotAllowedNow, Paused
from apps.core.models import Flags, Mode, Scope, Side
from apps.outbox.capture import Head
from apps.timetable.models import Receipt
from apps.timetable.queries import last_members, read_heads
from apps.timetable.storage import load_states
from apps.timetable.write.pipeline import States
from apps.timetable.write.plan import RequestedState, plan_changes
from apps.timetable.write.reservations import OwnWrite
from timetabler_bridge.states import Key, State
from timetabler_bridge.wire import Member, digest, state_of

ORIGIN = "repair"


def reemit_activities(*, scope: Scope, versions: Mapping[str, int], restore: bool, by: Operator) -> Receipt:
    """Emit activities as they stand, all or none, under a new reservation so that the ledger follows.

    Each must still be at the version named, so a repeat gets the first receipt. One that is gone with no
    tombstone is refused, unless `restore` approves bringing back its last captured state.
    """
    id = f"{ORIGIN}:{digest(dict(versions))}"
    write = Reemission(
        scope=scope, origin=ORIGIN, request_id=id, actor=by.name, seen=versions, restore=restore, by=by
    )
    return write.commit_reserving()[0]


@dataclass(kw_only=True)
class Reemission(OwnWrite):
    seen: Mapping[str, int]  # Each activity's version when it was inspected.
    restore: bool
    by: Operator

    def admit(self, flags: Flags) -> Collection[Key] | None:
        if not self.claim_request_id(digest(self.request_id))[1]:
            return None
        if flags.mode != Mode.ENFORCING:
            raise Paused() if flags.mode == Mode.PAUSED else MirrorOnly("The scope does not enforce.")
        return [Key("activity", id) for id in self.seen]

    def plan(self, heads: Mapping[Key, Head]) -> States:
        stored = load_states(self.scope, heads)
        states: dict[Key, State | None] = {}
        for key in (Key("activity", id) for id in self.seen):
            head = heads[key]
            if head.version != self.seen[key.id]:
                raise NotAllowedNow(f"{key} has changed since it was inspected. Reconcile again.")
            states[key] = stored.get(key)
            if key not in stored and head.version and not head.deleted:
                if not self.restore:
                    raise NotAllowedNow(f"{key} is gone with no tombstone. Restoring it needs approval.")
                states[key] = state_of(last_members(self.scope, {key: head})[key])
        wanted = {key: RequestedState("", state) for key, state in states.items()}
        return states | plan_changes(self.scope, wanted)

    def fence(self, flags: Flags, states: States, members: Mapping[Key, Member]) -> None:
        deleted = read_heads(self.scope, (key for key, state in states.items() if state is None))
        for key, tombstone in last_members(self.scope, deleted).items():
            members[key].displaced_by = tombstone.displaced_by
        super().fence(flags, states, members)
        assert self.reservation, "While the scope enforces, an activity is never written unreserved."
        action, ids = "activity.restore" if self.restore else "activity.reemit", sorted(self.seen)
        audit(self.scope, Side.TIMETABLER, action, self.reservation.id, by=self.by, activities=ids)
