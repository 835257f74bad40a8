"""Giving a scope a long past quickly, by copying the rows that its latest work left behind."""

from django.db import transaction
from django.db.models import Model, QuerySet

from apps.adapter.models import Cursor, InboxEntry
from apps.booking.models import Booking, BookingRequest, Mirror, Occurrence, Workflow
from apps.core.db.sql import run_sql
from apps.core.models import AuditEntry, Scope, Side
from apps.ledger.models import Ownership, Reservation
from apps.outbox.models import Aggregate, ChangeSet, Delivery, Stream
from apps.outbox.queries import position
from apps.timetable.models import Owner, Receipt, ReservationReceipt

MEMBERS_A_CHANGE_SET, AGGREGATES = 5, 500
MEMBERS = """
    INSERT INTO outbox_memberentry
        (scope_id, side, aggregate_type, aggregate_id, version, sequence, operation_key)
    SELECT %(scope)s, 'timetabler', 'activity', %(after)s || '-' || m %% %(aggregates)s,
        m / %(aggregates)s + 1, %(after)s + m / %(each)s + 1, ''
    FROM generate_series(0, %(members)s - 1) AS m
"""
RECORDS = """
    INSERT INTO core_heldrecord (
        consumer, scope_id, topic, partition, "offset", key, payload, size, sha256, state, reason, held_at
    )
    SELECT 'adapter', %(scope)s, '', 0, %(after)s + n, '', '', 0, '', 'processed', '', now()
    FROM generate_series(1, %(count)s) AS n
"""
LAST_ID = "SELECT max(last_value) FROM pg_sequences WHERE sequencename ~ '_id_seq$'"


def age(scope: Scope, members: int) -> None:
    """Add closed history to an idle scope that has had a booking on Timetabler's resources.

    Each five members bring a change set, its receipts, inbox row and held record, an audit entry,
    and a booking with its command, reservation, workflow, mapping and mirror.
    """
    count = members // MEMBERS_A_CHANGE_SET
    after, commands = (position(scope, side).source_sequence for side in (Side.TIMETABLER, Side.BOOKING))
    # Copies of one number have one id, so that they can refer to each other.
    base = count + run_sql(LAST_ID)[0][0]
    id, name = f"{base} + n", f"'old-' || {base} + n"
    unique = {"transaction_id": "gen_random_uuid()", "request_id": name}

    def copy(rows: QuerySet[Model], **changed: str) -> None:
        table, template = rows.model._meta.db_table, rows.latest("pk")
        values = {field.attname: f'"{field.attname}"' for field in rows.model._meta.concrete_fields}
        values |= {"id": id} | ({"correlation_id": name} if "correlation_id" in values else {}) | changed
        run_sql(
            f"""INSERT INTO {table} ("{'", "'.join(values)}") SELECT {", ".join(values.values())}
            FROM {table}, generate_series(1, {count}) AS n WHERE id = {template.pk}"""
        )
        run_sql(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")

    def ours(model: type[Model], **conditions: object) -> QuerySet[Model]:
        return model._default_manager.filter(scope=scope, **conditions)

    sizes = {"members": members, "count": count, "each": MEMBERS_A_CHANGE_SET, "aggregates": AGGREGATES}
    with transaction.atomic():
        for statement in (MEMBERS, RECORDS):
            run_sql(statement, {"scope": scope.pk, "after": after, **sizes})
        ids = {"id": f"{base - count} + n", "sequence": f"{after} + n", **unique}
        copy(ours(ChangeSet, side=Side.TIMETABLER), member_count=str(MEMBERS_A_CHANGE_SET), **ids)
        copy(ours(ChangeSet, side=Side.BOOKING), sequence=f"{commands} + n", **unique)
        copy(ours(Aggregate), aggregate_id=name)
        copy(ours(Mirror), aggregate_id=name)
        copy(ours(Receipt), request_id=name)
        copy(ours(InboxEntry), sequence=f"{after} + n", event_id=name)
        copy(ours(AuditEntry), subject=name)
        copy(ours(Reservation), key=name, fencing_token="nextval('ledger_fencing_token')")
        copy(ours(ReservationReceipt), reservation_id=name)
        copy(ours(Ownership), owner=name)
        copy(ours(Owner), key=name)
        copy(ours(Booking), key=name)
        copy(Occurrence.objects.filter(booking__scope=scope), booking_id=id)
        copy(BookingRequest.objects.filter(booking__scope=scope), booking_id=id)
        copy(ours(Workflow), request_id=id, reservation_id=id, command_id=id)
        for side, last in ((Side.TIMETABLER, after + count), (Side.BOOKING, commands + count)):
            ours(Stream, side=side).update(last_sequence=last)
            ours(Delivery, side=side).update(published_sequence=last)
        ours(Cursor).update(applied_sequence=after + count)
