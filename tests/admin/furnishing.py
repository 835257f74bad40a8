"""A scope with a row on every screen."""

from datetime import timedelta

from django.contrib import admin
from django.utils import timezone

from apps.adapter.inbox import receive_records
from apps.booking.feeds import create_feed
from apps.booking.models import BookingRequest, Mirror, Resource, Workflow
from apps.core.admin.screens import Screen
from apps.core.audit import Operator
from apps.core.keys import create_key
from apps.core.models import Side
from apps.cutover.evidence import import_evidence
from apps.ledger.models import Reservation
from apps.ledger.reservations import next_token
from apps.outbox.models import ChangeSet
from apps.outbox.replay import replay_change_set
from apps.reconciliation.reconciler import reconcile
from apps.timetable.engine.responses import receive_responses
from apps.timetable.imports.drafts import Options
from apps.timetable.imports.uploads import preview_upload
from apps.timetable.models import Owner, ReservationReceipt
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
    create_feed(resource=Resource.objects.get(scope=scope, key="local:van"), name=text, by=by)
    api.post("timetable/engine-requests", {"request_id": "solve-1", "problem": named})
    receive_responses([record(scope.key, b'{"request_id": "solve-1", "changes": []}')])
    Mirror.objects.filter(scope=scope, aggregate_type="staff").delete()
    reconcile(scope=scope, repair=False, by=by)
    receive_records([record(scope.key, b"\xff not an envelope")])
    change_sets(scope).update(attempts=3)
    replay_change_set(scope=scope, side=Side.TIMETABLER, sequence=1, by=by)
    change_sets(scope).update(status=ChangeSet.Status.DEAD_LETTER, last_error="KafkaTimeoutError")
    table = f"Name,Date,Start,End\n'{text},2027-02-01,09:00,10:00".encode()
    preview_upload(scope=scope, source=text, filename=text, content=table, options=Options(), by=by)
    import_evidence(scope=scope, document=sealed(hardware=text), by=by)
    _leave_a_hold(scope, text)
    return scope


def _leave_a_hold(scope, text):
    """Phase 2's rows, written directly so that the scope stays mirror-only for the other screens."""
    hold = Reservation.objects.create(
        scope=scope,
        key=text,
        fencing_token=next_token(),
        owners=[text],
        lease_expires_at=timezone.now() + timedelta(hours=1),
    )
    request = BookingRequest.objects.filter(booking__scope=scope).first()
    Workflow.objects.create(
        scope=scope, request=request, reservation=hold, command=change_sets(scope).first()
    )
    ReservationReceipt.objects.create(scope=scope, reservation_id=text, outcome="rejected")
    Owner.objects.create(scope=scope, key=text, fencing_token=hold.fencing_token)
