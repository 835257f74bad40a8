from typing import Any

from django.db import transaction
from msgspec.structs import replace

from apps.booking.catalogue.own_resources import lock_catalogue, save_resource, stored_states
from apps.booking.models import Resource
from apps.core.audit import Operator
from apps.core.models import Scope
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
        return save_resource(scope=scope, id=id, state=state, by=by)
