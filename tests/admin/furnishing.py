"""A scope with a row on every screen."""

from django.contrib import admin

from apps.adapter.inbox import receive_records
from apps.booking.models import Mirror
from apps.core.admin.screens import Screen
from apps.core.audit import Operator
from apps.core.keys import create_key
from apps.core.models import Side
from apps.cutover.evidence import import_evidence
from apps.outbox.models import ChangeSet
from apps.outbox.replay import replay_change_set
from apps.reconciliation.reconciling import reconcile
from apps.timetable.engine.responses import receive_responses
from tests.gate.reports import sealed
from tests.support import Api, activity, change_sets, deliver, location, record, staff, term, write

SCREENS = [screen for screen in admin.site._registry.values() if isinstance(screen, Screen)]


def name_of(screen):
    return screen.opts.label_lower


def rows_of(screen, scope):
    return screen.model.objects.filter(**{screen.scope_path or "pk": scope.pk}).order_by("pk")


def furnish(scope, text="Algebra"):
    """Fill a scope, with `text` wherever a user may type."""
    by = Operator(text, text)
    api = Api(create_key(scope=scope, name="client", rights=["all"], by=by))
    named = {"name": text}
    changes = [
        term(text, **named),
        location(text, **named),
        staff(text, **named),
        activity(text, text, **named),
    ]
    write(scope, *changes, request_id=text)
    deliver(scope)
    api.put("resources/van", named)
    times = {"start": "2027-02-01T09:00", "end": "2027-02-01T10:00"}
    api.put("bookings/trip", {"version": 1, "title": text, "resources": ["local:van"], **times})
    api.post("timetable/engine-requests", {"request_id": "solve-1", "problem": named})
    receive_responses([record(scope.key, b'{"request_id": "solve-1", "changes": []}')])
    Mirror.objects.filter(scope=scope, aggregate_type="staff").delete()
    reconcile(scope=scope, repair=False, by=by)
    receive_records([record(scope.key, b"\xff not an envelope")])
    change_sets(scope).update(attempts=3)
    replay_change_set(scope=scope, side=Side.TIMETABLER, sequence=1, by=by)
    change_sets(scope).update(status=ChangeSet.Status.DEAD_LETTER, last_error="KafkaTimeoutError")
    import_evidence(scope=scope, document=sealed(hardware=text), by=by)
    return scope
