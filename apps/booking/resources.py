from typing import Any

from django.db import transaction
from msgspec.structs import replace

from apps.booking.catalogue.own_resources import lock_catalogue, save_resource, stored_states
from apps.booking.models import Resource
from apps.core.audit import Operator
from apps.core.cleared_fields import cleared_fields, report_cleared
from apps.core.models import AuditEntry, Scope, Side
from timetabler_bridge.references import LocalRef
from timetabler_bridge.states import LocationState


def put_resource(
    *, scope: Scope, id: str, name: str, capacity: int | None, by: Operator, **more: Any
) -> Resource:
    """Make or replace one of Resource Booking's own resources. `more` is other fields of a location's state.

    Whether it is archived or exclusive is set in the console alone, and stays as it is.
    """
    with transaction.atomic():
        lock_catalogue(scope)
        state = LocationState(name, capacity, **more)
        if before := stored_states(scope, [id]).get(id):
            state = replace(state, archived=before.archived, exclusive=before.exclusive)
        key = str(LocalRef(id))
        if fields := cleared_fields(before, state):
            edits = AuditEntry.objects.filter(scope=scope, side=Side.BOOKING, subject=key).order_by("at")
            if edits.exclude(action__startswith="feed.").values_list("actor", flat=True).last() != by.name:
                report_cleared(scope, Side.BOOKING, key, fields, by.name)
        return save_resource(scope=scope, id=id, state=state, by=by)
