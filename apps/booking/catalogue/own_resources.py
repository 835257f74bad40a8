"""Making, editing and closing Resource Booking's own resources."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext

import msgspec
from django.db import transaction
from msgspec.structs import replace

from apps.booking.aggregate import slot_held_by
from apps.booking.catalogue.lookalikes import report_lookalikes
from apps.booking.catalogue.queries import floor_plan
from apps.booking.local_claims import claim_at_once
from apps.booking.models import Occurrence, Resource, Status
from apps.booking.notices.closures import noticing_closures
from apps.booking.notices.models import Asker
from apps.booking.slots import Wanted
from apps.core.audit import Operator, audit
from apps.core.db import locks
from apps.core.db.rows import upsert
from apps.core.edits import EditedSince, fingerprint
from apps.core.errors import Invalid, NotFound
from apps.core.flags import lock_flags
from apps.core.models import Scope, Side
from timetabler_bridge.closures import read_closure
from timetabler_bridge.references import LocalRef
from timetabler_bridge.resource_states import read_resource, with_closure
from timetabler_bridge.states import Closure, LocationState, as_json

FIELDS = LocationState.__struct_fields__


def save_resource(
    *, scope: Scope, id: str, state: LocationState, by: Operator, seen: str | None = None
) -> Resource:
    """Make or replace a resource. `seen` is the fingerprint that it must still have, empty for a new one."""
    with transaction.atomic():
        lock_catalogue(scope)
        key, before = str(LocalRef(id)), stored_states(scope, [id]).get(id)
        if seen is not None and fingerprint(before) != seen:
            raise EditedSince() if seen else Invalid("id", "A resource has this id already")
        state = read_resource(replace(state, parts=_part_ids(scope, id, state.parts or ())), scope.zone)
        old = before or LocationState(state.name)
        if (state.parts or None, state.exclusive) != (old.parts or None, old.exclusive):
            with changing_catalogue(scope):
                earlier = floor_plan(scope)
                store_resources(scope, {id: state})
                plan = floor_plan(scope)
                plan.check({key: "parts"})
                claim_at_once(scope, plan, dates_in(scope, plan.containing(key) | earlier.containing(key)))
        else:
            is_closed_alike = (state.closures or None) == (old.closures or None)
            with nullcontext() if is_closed_alike else changing_catalogue(scope):
                store_resources(scope, {id: state})
        changed = [name for name in FIELDS if before and getattr(before, name) != getattr(state, name)]
        details = {"changed": changed} if before else {}
        audit(scope, Side.BOOKING, "resource.update" if before else "resource.create", key, by=by, **details)
        report_lookalikes(scope)
        return Resource.objects.get(scope=scope, key=key)


def add_closure(*, scope: Scope, ids: Collection[str], closure: Closure, by: Operator) -> None:
    """Give each of some resources a closure. What is booked in it stays. A repeat changes nothing."""
    _set_closure(scope, ids, closure, by, present=True)


def remove_closure(*, scope: Scope, ids: Collection[str], closure: Closure, by: Operator) -> None:
    _set_closure(scope, ids, closure, by, present=False)


def state_of_resource(resource: Resource) -> LocationState:
    return msgspec.convert(resource, LocationState, from_attributes=True)


def lock_catalogue(scope: Scope) -> None:
    """Keep other edits of the scope's own resources out. This lock comes before the side's flags."""
    locks.transaction_lock(locks.CATALOGUE, scope.pk)


@contextmanager
def changing_catalogue(scope: Scope) -> Iterator[None]:
    """Keep bookings out, so that none claims by the old floor plan, or slips into a closure unnoticed."""
    lock_catalogue(scope)
    lock_flags(scope, Side.BOOKING, exclusive=True)
    with noticing_closures(scope, Asker.OFFICE):
        yield


def stored_states(scope: Scope, ids: Collection[str]) -> dict[str, LocationState]:
    rows = Resource.objects.filter(scope=scope, key__in=[str(LocalRef(id)) for id in ids])
    return {row.key.removeprefix(LocalRef.prefix): state_of_resource(row) for row in rows}


def existing_states(scope: Scope, ids: Collection[str]) -> dict[str, LocationState]:
    states = stored_states(scope, ids)
    if missing := set(ids) - states.keys():
        raise NotFound(f"There is no {LocalRef(min(missing))}.")
    return states


def store_resources(scope: Scope, states: Mapping[str, LocationState]) -> None:
    rows = (Resource(scope=scope, key=str(LocalRef(id)), **as_json(state)) for id, state in states.items())
    upsert(Resource, rows, key=["scope", "key"], update=[*FIELDS, "changed_at"])


def dates_in(scope: Scope, keys: Collection[str]) -> dict[str, Wanted]:
    """Give each booking's dates that hold any of some resources."""
    held = Occurrence.objects.filter(
        booking__scope=scope, status=Status.CONFIRMED, resources__overlap=list(keys)
    )
    dates: dict[str, Wanted] = defaultdict(dict)
    for occurrence in held.select_related("booking"):
        dates[occurrence.booking.key][occurrence.day] = slot_held_by(occurrence)
    return dates


def _part_ids(scope: Scope, id: str, parts: Collection[str]) -> list[str]:
    """Check that each part exists. It may be written as its key, which is how a booking names it."""
    spellings = {part: [part, part.removeprefix(LocalRef.prefix)] for part in parts}
    known = (
        {id, *stored_states(scope, [each for both in spellings.values() for each in both])}
        if parts
        else set()
    )
    for part, both in spellings.items():
        if known.isdisjoint(both):
            raise Invalid("parts", f"Resource Booking has no resource {part} of its own")
    return [next(each for each in both if each in known) for both in spellings.values()]


def _set_closure(
    scope: Scope, ids: Collection[str], closure: Closure, by: Operator, *, present: bool
) -> None:
    closure = read_closure(closure, scope.zone)
    with transaction.atomic(), changing_catalogue(scope):
        for id, before in existing_states(scope, ids).items():
            if (state := with_closure(before, closure, present=present)) != before:
                store_resources(scope, {id: state})
                action, times = (
                    "closure.add" if present else "closure.remove",
                    {"start": closure.start, "end": closure.end},
                )
                audit(scope, Side.BOOKING, action, LocalRef(id), by=by, **times)
