from django.db import transaction

from apps.booking.models import Resource
from apps.core.audit import Operator, audit
from apps.core.models import Scope, Side
from timetabler_bridge.references import LocalRef


def put_resource(*, scope: Scope, id: str, name: str, capacity: int | None, by: Operator) -> Resource:
    """Make or replace one of Resource Booking's own resources."""
    with transaction.atomic():
        resource, created = Resource.objects.update_or_create(
            scope=scope, key=str(LocalRef(id)), defaults={"name": name, "capacity": capacity}
        )
        audit(scope, Side.BOOKING, "resource.create" if created else "resource.update", resource.key, by=by)
    return resource
