"""Factories for users, and for rows that no use case would write, such as damaged or half-finished ones.

Every other row comes from the product's own use cases. No value is drawn from Faker, so each run is the same.
"""

import csv
import io
from datetime import UTC, datetime, timedelta

import msgspec
from django.contrib.auth.models import Group, Permission, User
from django.utils import timezone
from factory import (
    LazyAttribute,
    LazyFunction,
    SelfAttribute,
    Sequence,
    SubFactory,
    lazy_attribute,
    post_generation,
)
from factory.django import DjangoModelFactory, Password

from apps.adapter.inbox import receive_records
from apps.booking.aggregate import slot_held_by
from apps.booking.approvals.models import ApprovalRequest, RequestedDate
from apps.booking.bodies import BookingBody
from apps.booking.calendars.feeds import create_feed
from apps.booking.imports import uploads as booking_uploads
from apps.booking.imports.loader import import_bookings
from apps.booking.models import Allocation, Booking, BookingRequest, Mirror, Organiser, Resource, Workflow
from apps.booking.notices.models import DateChange, Message, Notice, Webhook
from apps.booking.notices.webhooks import create_webhook
from apps.booking.rules.groups import GroupState, save_group
from apps.booking.slots import Slot
from apps.core.access.models import ScopeGrant
from apps.core.audit import Operator
from apps.core.errors import Invalid
from apps.core.imports.drafts import Options
from apps.core.keys import create_key
from apps.core.models import Side
from apps.cutover.evidence import import_evidence
from apps.cutover.models import Approval
from apps.ledger.models import Reservation
from apps.ledger.reservations import next_token
from apps.outbox.models import ChangeSet, Delivery
from apps.outbox.replay import replay_change_set
from apps.reconciliation.models import Run
from apps.reconciliation.reconciler import reconcile
from apps.timetable.engine.responses import receive_responses
from apps.timetable.imports.sources.records import fail_run, new_run
from apps.timetable.imports.uploads import preview_upload
from apps.timetable.models import ImportRun, ImportSource, Owner, ReservationReceipt
from tests.gate.reports import sealed
from tests.support import Api, activity, change_sets, deliver, location, record, staff, term, write


class UserFactory(DjangoModelFactory):
    """A console user. `permissions` are named as `app.codename`, and each of `scopes` is granted."""

    class Meta:
        model = User
        skip_postgeneration_save = True

    username = Sequence("operator-{:05}".format)
    password = Password(None)
    is_staff = True

    @post_generation
    def permissions(user, create, names):
        for name in names or ():
            app, codename = name.split(".")
            user.user_permissions.add(Permission.objects.get(content_type__app_label=app, codename=codename))

    @post_generation
    def scopes(user, create, scopes):
        for scope in scopes or ():
            ScopeGrantFactory(user=user, scope=scope)


class ScopeGrantFactory(DjangoModelFactory):
    class Meta:
        model = ScopeGrant

    user = SubFactory(UserFactory)


class GroupFactory(DjangoModelFactory):
    class Meta:
        model = Group

    name = Sequence("Group {}".format)


class ApprovalFactory(DjangoModelFactory):
    class Meta:
        model = Approval

    side = Side.BOOKING
    approver = SubFactory(UserFactory)


class MirrorFactory(DjangoModelFactory):
    class Meta:
        model = Mirror

    aggregate_type = "activity"
    aggregate_id = Sequence("invented-{}".format)
    version = sequence = 1
    state = LazyAttribute(lambda mirror: {"name": mirror.aggregate_id})


class ResourceFactory(DjangoModelFactory):
    class Meta:
        model = Resource

    key = Sequence("location:invented-{}".format)
    name = SelfAttribute("key")


class AllocationFactory(DjangoModelFactory):
    class Meta:
        model = Allocation

    owner = Sequence("activity:invented-{}".format)
    resource = "location:R1"
    start = datetime(2027, 6, 1, 9, tzinfo=UTC)
    end = LazyAttribute(lambda allocation: allocation.start + timedelta(hours=1))


class DeliveryFactory(DjangoModelFactory):
    """A publisher's place in a stream, with a lease that has just run out."""

    class Meta:
        model = Delivery

    side = Side.TIMETABLER
    lease_expires_at = LazyFunction(timezone.now)


class RunFactory(DjangoModelFactory):
    class Meta:
        model = Run

    operator = "operator"


class ReservationFactory(DjangoModelFactory):
    """A hold that has no claims, and an hour of its lease left."""

    class Meta:
        model = Reservation

    key = Sequence("hold-{}".format)
    fencing_token = LazyFunction(next_token)
    owners = LazyAttribute(lambda hold: [hold.key])
    lease_expires_at = LazyFunction(lambda: timezone.now() + timedelta(hours=1))


class WorkflowFactory(DjangoModelFactory):
    """An open workflow. It borrows the first booking request and change set of its scope."""

    class Meta:
        model = Workflow

    reservation = SubFactory(ReservationFactory, scope=SelfAttribute("..scope"))
    request = LazyAttribute(lambda flow: BookingRequest.objects.filter(booking__scope=flow.scope).first())
    command = LazyAttribute(lambda flow: change_sets(flow.scope).first())


class ReservationReceiptFactory(DjangoModelFactory):
    class Meta:
        model = ReservationReceipt

    reservation_id = Sequence("hold-{}".format)
    outcome = "rejected"


class OwnerFactory(DjangoModelFactory):
    class Meta:
        model = Owner

    key = Sequence("activity:invented-{}".format)
    fencing_token = LazyFunction(next_token)


class NoticeFactory(DjangoModelFactory):
    """It says that the first booking of its scope was displaced, by a class with that booking's title."""

    class Meta:
        model = Notice

    booking = LazyAttribute(lambda notice: Booking.objects.filter(scope=notice.scope).earliest("pk"))
    version, kind = 1, Notice.Kind.DISPLACED
    resources = LazyAttribute(lambda notice: {"local:van": {"name": notice.booking.title}})

    @lazy_attribute
    def dates(notice):
        date = notice.booking.occurrences.first()
        return msgspec.to_builtins([DateChange(date.day, slot_held_by(date), None, "activity:A", date.title)])


class ApprovalRequestFactory(DjangoModelFactory):
    """It asks for the van on a morning when that is free, and has no notice."""

    class Meta:
        model = ApprovalRequest

    key, kind, is_change, rooms = "asked-for", "booking", False, ["local:van"]
    start = expires_at = datetime(2027, 2, 8, 9, tzinfo=UTC)
    end = datetime(2027, 2, 8, 10, tzinfo=UTC)

    @lazy_attribute
    def body(asked):
        times = asked.start.isoformat(), asked.end.isoformat()
        return msgspec.to_builtins(BookingBody(1, asked.title, asked.rooms, *times))

    @lazy_attribute
    def dates(asked):
        slot = Slot(asked.title, asked.rooms, asked.start, asked.end)
        return msgspec.to_builtins([RequestedDate(asked.start.date(), None, slot)])


def furnish(scope, text="Algebra"):
    """Give a scope a row on every screen, with `text` wherever a user may type."""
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
    create_webhook(scope=scope, url="http://127.0.0.1:1/", by=by)
    sent = {"notice": NoticeFactory(scope=scope), "webhook": Webhook.objects.get(scope=scope)}
    Message.objects.create(
        scope=scope, state=Message.State.FAILED, result="The receiver answered 500.", **sent
    )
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
    skipped = [{"name": text, "place": "row 2", "reason": text, "stays": True}]
    ImportSource.objects.create(scope=scope, name=text, skipped=skipped)
    run = new_run(
        scope=scope, source=text, filename=text, origin=ImportRun.Origin.COMMAND, by=by, dry_run=True
    )
    fail_run(run, Invalid("file", text))
    rows = io.StringIO()
    csv.writer(rows).writerows(
        [
            ("Title", "Room", "Date", "Start", "End", "Booked by"),
            (text, f"location:{text}", "2027-02-02", "09:00", "10:00", text),
        ]
    )
    file = {"filename": text, "content": rows.getvalue().encode(), "options": Options(), "since": None}
    import_bookings(scope=scope, by=by, **file)
    booking_uploads.preview_upload(
        scope=scope, by=by, **file | {"content": file["content"].replace(b"02-02", b"02-03")}
    )
    state = GroupState(text, [f"location:{text}"], [text], needs_approval=True)
    group, asker = save_group(scope=scope, state=state, by=by), Organiser.objects.get(scope=scope)
    ApprovalRequestFactory(scope=scope, title=text, organiser=asker, awaits=[group.pk])
    import_evidence(scope=scope, document=sealed(hardware=text), by=by)
    # Phase 2's rows are written directly, so that the scope stays mirror-only for the other screens.
    hold = WorkflowFactory(scope=scope, reservation__key=text).reservation
    ReservationReceiptFactory(scope=scope, reservation_id=text)
    OwnerFactory(scope=scope, key=text, fencing_token=hold.fencing_token)
    return scope
