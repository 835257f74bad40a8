"""A database that the release filled is migrated, and goes on working.

`recorder/campus.py` shows what it holds. Each test has a copy of its own, and really commits.
"""

import json
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from django.apps import apps
from django.contrib.auth.models import Group
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import connection

from apps.adapter.hold_recovery import holds, recover_overdue_holds
from apps.adapter.inbox import receive_records
from apps.core.db.sql import run_sql
from apps.core.models import HeldRecord, Scope, Side
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet
from apps.outbox.publisher import publish_pending
from apps.timetable.backfill.uncaptured import count_uncaptured
from apps.timetable.booking_commands.consumer import receive_commands
from apps.timetable.engine.responses import response_runner
from tests.enforcing import pump
from tests.release.recorder.inventory import migration_hashes
from tests.release.recording import FOLDER, INVENTORY, REPLIES
from tests.support import Api, activity, booking, change_sets, manage, read_topic, refusal, stored_rows

COLUMNS = """
    SELECT table_name, string_agg(quote_ident(column_name), ', ' ORDER BY ordinal_position)
    FROM information_schema.columns WHERE table_schema = 'public' GROUP BY table_name
"""


@contextmanager
def connected_to(name):
    def switch(database):
        connection.close()
        connection.settings_dict["NAME"] = database
        ContentType.objects.clear_cache()

    before = connection.settings_dict["NAME"]
    switch(name)
    try:
        yield
    finally:
        switch(before)


@contextmanager
def new_database(blocker, template):
    name = f"released_{uuid.uuid4().hex}"
    with blocker.unblock(), connected_to("postgres"):
        run_sql(f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        yield name
    finally:
        with blocker.unblock(), connected_to("postgres"):
            run_sql(f"DROP DATABASE {name} WITH (FORCE)")


def rows_of(columns):
    return {
        (table, row)
        for table, names in columns
        for (row,) in run_sql(f"SELECT to_json(row)::text FROM (SELECT {names} FROM {table}) AS row")
    }


@pytest.fixture(scope="module")
def migrated(django_db_blocker):
    """The migrated database's name, and its columns and rows as the release left them."""
    with new_database(django_db_blocker, "template0") as name:
        with django_db_blocker.unblock(), connected_to(name):
            run_sql((FOLDER / "database.sql").read_text(encoding="utf-8"))
            columns = run_sql(COLUMNS)
            rows = rows_of(columns)
            call_command("migrate", verbosity=0)
        yield name, columns, rows


@pytest.fixture
def campus(migrated, django_db_blocker, settings):
    with (
        new_database(django_db_blocker, migrated[0]) as name,
        django_db_blocker.unblock(),
        connected_to(name),
    ):
        settings.SECRET_KEY = name  # Otherwise it would take another copy's records for its own losses.
        yield Scope.objects.get(key="campus")


@pytest.fixture
def client(campus):
    """The API, with the key that the release made."""
    return Api(REPLIES["keys"]["all"])


def hour(day, start):
    return f"2100-02-{day:02}T{start:02}:00", f"2100-02-{day:02}T{start + 1:02}:00"


def occupancy(client, resource, owner=""):
    rows = client.occupancy(**{"from": "2100-01-01T00:00Z", "to": "2101-01-01T00:00Z"}, resource=resource)
    return [(row["start"][5:13], row["status"]) for row in rows if row["owner"].startswith(owner)]


def expire_holds(scope):
    """End the leases that remain, whatever the clock says, and take the sweep's turn."""
    holds(scope).update(lease_expires_at=datetime(2000, 1, 1, tzinfo=UTC))
    recover_overdue_holds(scope)


def assert_all_agree(scope):
    pump(scope)
    expire_holds(scope)
    report = manage("reconcile", "--scope", scope.key)
    assert report["watermark"] == change_sets(scope).last().sequence
    assert (report["missing"], report["stale"], report["orphaned"]) == (0, 0, 0)
    assert count_uncaptured(scope) == 0


def released_part(today, released):
    """Leave out the fields that a reply has gained since the release."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {
            name: released_part(value, released[name]) for name, value in today.items() if name in released
        }
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(released_part, today, released))
    return today


def test_released_migrations_are_unedited():
    today = migration_hashes()

    assert {path: today.get(path) for path in INVENTORY["migrations"]} == INVENTORY["migrations"]


def test_migrating_keeps_every_stored_value(migrated, campus):
    _, columns, rows = migrated

    assert sorted(table for table, _ in columns) == INVENTORY["tables"]
    booker = f'"group_id":{Group.objects.get(name="Booker").pk},'  # It has given up the operators' screens.
    lost = rows - rows_of(columns)
    assert [
        (table, row) for table, row in lost if table != "auth_group_permissions" or booker not in row
    ] == []


def test_everything_reads_back_as_the_release_gave_it(client, settings):
    settings.BRIDGE_ENVIRONMENT = REPLIES["reads"]["status"]["environment"]
    for path, released in REPLIES["reads"].items():
        assert released_part(client.client.get(f"/api/v1/{path}").json(), released) == released, path
    for model in apps.get_models():
        if model.__module__.startswith("apps."):
            assert len(model.objects.all()) == model.objects.count()  # Each of today's columns exists.
    for change_set in ChangeSet.objects.all():
        assert change_set.envelope().transaction_hash == change_set.transaction_hash


def test_nothing_looks_uncaptured_and_reconciliation_is_clean(campus):
    assert count_uncaptured(campus) == 0
    assert_all_agree(campus)


def test_the_unsent_change_set_and_command_go_through_kafka(client, campus, broker, topics):
    def publish(side, topic):
        publish_pending(scope=campus, side=side, broker=broker)
        return read_topic(topics[topic], campus.key)

    unsent = change_sets(campus).get(request_id="unsent")
    assert occupancy(client, "location:R2", "activity:unsent") == []
    assert client.get("bookings/pending").json()["status"] == "pending"

    records = publish(Side.TIMETABLER, "change-sets")
    assert [each.value for each in records] == [bytes(unsent.payload)]
    receive_records(records)
    assert occupancy(client, "location:R2", "activity:unsent") == [("02-04T09", "confirmed")]

    receive_commands(publish(Side.BOOKING, "booking-commands"))
    receive_records(publish(Side.TIMETABLER, "change-sets"))
    assert client.get("bookings/pending").json()["status"] == "confirmed"
    assert occupancy(client, "location:R2", "booking:pending") == [("02-04T14", "confirmed")]


def test_the_open_hold_keeps_its_room_until_it_is_recovered(client, campus):
    pump(campus)
    hold, rival = holds(campus).get(), booking("location:R2", at=hour(4, 11))
    assert hold.owners == ["activity:crashed"]
    assert refusal(client.put("bookings/rival", rival))[:2] == (409, "resource_conflict")

    expire_holds(campus)

    hold.refresh_from_db()
    assert (hold.state, hold.reason) == (Reservation.State.RELEASED, "lease_expired")
    assert client.put("bookings/rival", rival).status_code == 202
    assert Reservation.objects.latest("pk").fencing_token > hold.fencing_token
    assert_all_agree(campus)


def test_the_series_can_be_changed_and_its_cancelled_date_stays_cancelled_and_free(client, campus):
    assert client.put("bookings/other", booking("location:R1", at=hour(8, 14))).status_code == 202
    longer = booking(
        "location:R1", at=(hour(1, 13)[0], hour(1, 14)[1]), rrule="FREQ=WEEKLY;COUNT=4", version=3
    )

    assert client.put("bookings/series", longer).status_code == 202

    assert_all_agree(campus)
    assert occupancy(client, "location:R1", "booking:") == [
        (start, "confirmed") for start in ("02-01T13", "02-08T14", "02-15T13", "02-22T13")
    ]


def test_released_bookings_keep_their_changed_and_cancelled_dates_through_a_patch(client, campus):
    for key in ("series", "moved"):
        assert client.patch(f"bookings/{key}", {"version": 3, "title": "New"}).status_code == 202
    later = {"version": 4, "from": "2100-02-08", "start": hour(9, 16)[0]}
    assert client.patch("bookings/series", later).status_code == 202

    assert_all_agree(campus)
    assert occupancy(client, "location:R1", "booking:") == [
        ("02-01T14", "confirmed"),
        ("02-16T16", "confirmed"),
    ]
    assert occupancy(client, "location:R2", "booking:moved") == [("02-02T16", "confirmed")]


def test_what_the_release_placed_still_refuses_a_clash(client):
    for resource, at, owner in [
        ("location:R1", hour(1, 9), "activity:algebra"),
        ("location:R1", hour(15, 14), "booking:series/2100-02-15"),
        ("local:van", hour(3, 9), "booking:van/2100-02-03"),
    ]:
        reply = client.put("bookings/clash", booking(resource, at=at))
        assert refusal(reply)[:2] == (409, "resource_conflict")
        assert [row["owner"] for row in reply.json()["conflicts"]] == [owner]
    assert refusal(client.change(activity("clash", "R1", at=hour(1, 14))))[:2] == (409, "resource_conflict")


def test_a_released_request_is_still_a_repeat(client, campus, tmp_path):
    before = stored_rows()
    for name, request in REPLIES["requests"].items():
        body = json.dumps(request["body"]) if request["body"] else ""
        reply = client.client.generic(
            request["method"], f"/api/v1/{request['path']}", body, "application/json"
        )
        assert reply.status_code in (200, 202), (name, reply.json())
    assert stored_rows() == before

    [(name, table)] = REPLIES["files"].items()
    (tmp_path / name).write_text(table)
    report = manage("import_timetable", tmp_path / name, "--scope", campus.key)
    assert [report[count] for count in ("occurrences", "created", "updated", "removed")] == [2, 0, 0, 0]


def test_the_parked_record_is_applied_and_the_quarantined_one_is_kept(client, campus):
    response_runner.sweep()

    assert client.get("timetable/receipts/parked").json()["outcome"] == "applied"
    kept = HeldRecord.objects.get(state__in=HeldRecord.OPEN)
    assert (kept.state, bytes(kept.payload)) == (HeldRecord.State.QUARANTINED, b"not JSON")
    assert_all_agree(campus)


def test_a_released_key_keeps_its_rights_and_no_more(campus):
    reader = Api(REPLIES["keys"]["reader"])

    assert occupancy(reader, "local:van") == [("02-02T09", "confirmed"), ("02-03T09", "confirmed")]
    assert reader.put("resources/bus", {"name": "Bus"}).status_code == 403
