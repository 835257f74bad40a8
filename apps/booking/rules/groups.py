"""Making, editing and removing groups of rooms. No booking is changed by any of it."""

from datetime import date

import msgspec
from django.db import transaction
from msgspec import Struct

from apps.booking.approvals.queries import awaiting
from apps.booking.catalogue.own_resources import lock_catalogue
from apps.booking.models import Resource
from apps.booking.rooms import ROOMS
from apps.booking.rules.models import RoomGroup
from apps.core.audit import Operator, audit
from apps.core.edits import EditedSince
from apps.core.errors import Invalid, NotAllowedNow, or_not_found
from apps.core.models import Scope, Side
from timetabler_bridge.wire import digest


class GroupState(Struct):
    """All that is kept of a group. Its approvers are the numbers of their accounts."""

    name: str
    rooms: list[str] = []
    buildings: list[str] = []
    hours: dict[str, list[int]] | None = None
    notice_hours: int | None = None
    horizon_days: int | None = None
    longest_minutes: int | None = None
    later_dates_from: date | None = None
    later_dates_open_on: date | None = None
    needs_approval: bool = False
    approvers: list[int] = []


def state_of(group: RoomGroup) -> GroupState:
    columns = {name: getattr(group, name) for name in GroupState.__struct_fields__}
    columns["approvers"] = sorted(each.pk for each in group.approvers.all())
    return GroupState(**columns)


def save_group(
    *, scope: Scope, state: GroupState, by: Operator, pk: int | None = None, seen: str | None = None
) -> RoomGroup:
    """Make a group, or replace the group `pk`. `seen` is the digest that its state must still have."""
    with transaction.atomic():
        lock_catalogue(scope)
        groups = RoomGroup.objects.filter(scope=scope)
        group = or_not_found(groups.filter(pk=pk).first()) if pk else RoomGroup(scope=scope)
        before = state_of(group) if pk else GroupState("")
        if pk and seen not in (None, digest(before)):
            raise EditedSince()
        _check(scope, state)
        if groups.filter(name__iexact=state.name).exclude(pk=group.pk).exists():
            raise Invalid("name", "Another group has this name")
        if before.needs_approval and not state.needs_approval:
            _require_none_waiting(group)
        old, new = msgspec.structs.asdict(before), msgspec.structs.asdict(state)
        for name in new.keys() - {"approvers"}:
            setattr(group, name, new[name])
        group.save()
        group.approvers.set(state.approvers)
        changed = msgspec.to_builtins({name: value for name, value in new.items() if value != old[name]})
        audit(scope, Side.BOOKING, f"room_group.{'update' if pk else 'create'}", group, by=by, **changed)
    return group


def remove_group(*, group: RoomGroup, by: Operator) -> None:
    with transaction.atomic():
        lock_catalogue(group.scope)
        _require_none_waiting(group)
        or_not_found(RoomGroup.objects.filter(pk=group.pk).first()).delete()
        audit(group.scope, Side.BOOKING, "room_group.remove", group, by=by)


def _check(scope: Scope, state: GroupState) -> None:
    if not (state.rooms or state.buildings):
        raise Invalid("rooms", "Choose some rooms, some buildings or both")
    if other := Resource.objects.filter(scope=scope, key__in=state.rooms).exclude(ROOMS).first():
        raise Invalid("rooms", f"{other.name} is not a room, so it cannot be booked by self-service at all")
    if bool(state.later_dates_from) != bool(state.later_dates_open_on):
        missing = "later_dates_open_on" if state.later_dates_from else "later_dates_from"
        raise Invalid(missing, "Give both days, or neither")
    if state.horizon_days is not None and (state.notice_hours or 0) >= (state.horizon_days + 1) * 24:
        raise Invalid("notice_hours", "This is longer than how far ahead, so nothing could be booked")
    if state.approvers and not state.needs_approval:
        raise Invalid("approvers", "Tick “A booking needs approval”, or name nobody")


def _require_none_waiting(group: RoomGroup) -> None:
    if count := awaiting(group.scope).filter(awaits__contains=[group.pk]).count():
        raise NotAllowedNow(f"Requests that await this group's approval: {count}. Decide them first.")
