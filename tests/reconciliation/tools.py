from datetime import UTC, datetime

from apps.adapter.projection import RESOURCE_FIELDS
from apps.booking.models import Allocation, Mirror, Resource
from apps.booking.queries import ALLOCATION_FIELDS
from apps.core.models import Alert
from apps.reconciliation.reconciler import reconcile
from apps.timetable.models import Activity
from apps.timetable.port import LocalTimetabler
from tests.enforcing import enforce
from tests.factories import MirrorFactory
from tests.support import OPERATOR, activity, write

HOUR = {"start": datetime(2027, 6, 1, 9, tzinfo=UTC), "end": datetime(2027, 6, 1, 10, tzinfo=UTC)}


def report(scope):
    return reconcile(scope=scope, repair=False, by=OPERATOR).first


def repair(scope):
    return reconcile(scope=scope, repair=True, by=OPERATOR)


def found(run):
    return {str(finding): (finding.kind, finding.cause) for finding in run.findings.all()}


def lose_an_activity(scope):
    """Leave an enforcing scope with one finding: the activity `lost` is gone with no tombstone."""
    enforce(scope)
    write(scope, activity("lost"))
    Activity.objects.filter(scope=scope).delete()
    report(scope)


def mirror(scope, id):
    return Mirror.objects.filter(scope=scope, aggregate_id=id)


def invent_mirror(scope, id, type="activity", **fields):
    MirrorFactory(scope=scope, aggregate_type=type, aggregate_id=id, **fields)


def holdings(scope):
    """All that Resource Booking holds, in a form that can be compared."""
    tables = {
        Mirror: ("aggregate_type", "aggregate_id", "version", "sequence", "state"),
        Resource: ("key", *RESOURCE_FIELDS),
        Allocation: (*ALLOCATION_FIELDS, "status"),
    }
    return [
        list(model.objects.filter(scope=scope).order_by(*fields).values_list(*fields))
        for model, fields in tables.items()
    ]


def open_alerts(scope):
    return {alert.name: alert.details for alert in Alert.objects.filter(scope=scope, resolved_at=None)}


def on_each_page(monkeypatch, hook):
    """Pass each snapshot page through `hook`, which may change it, raise, or do something meanwhile."""
    real = LocalTimetabler.snapshot

    def snapshot(self, scope_key, **position):
        page = real(self, scope_key, **position)
        hook(page)
        return page

    monkeypatch.setattr(LocalTimetabler, "snapshot", snapshot)
