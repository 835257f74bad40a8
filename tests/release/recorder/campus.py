"""Filling a database by using the release, and stopping with work in flight.

The timetable is in 2100, so that its dates are always still to come. 1 February is a Monday.
"""

import json
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

from apps.outbox.publishing import publish_pending
from django.conf import settings
from django.core.management import call_command

from apps.adapter.port import LocalAuthority
from apps.core.flags import set_flags
from apps.core.keys import create_key
from apps.core.models import Side
from apps.core.scopes import create_scope
from apps.timetable.engine.responses import receive_responses
from tests.enforcing import pump
from tests.support import OPERATOR, Api, activity, booking, deleted, location, manage, record, request_body
from timetabler_bridge.kafka import KafkaBroker

KEY = "tb_" + "released-example-key".ljust(43, "0")
READ_ONLY_KEY = "tb_" + "released-example-reader".ljust(43, "0")
TABLE = (
    "Name,Room,Date,Start,End\nPottery,Studio,2100-02-03,09:00,10:00\nPottery,Studio,2100-02-10,09:00,10:00\n"
)
TERM = {
    "name": "Spring",
    "first_day": "2100-01-25",
    "weeks": 4,
    "breaks": ["2100-02-15"],
    "closed": ["2100-02-08"],
}
PATTERN = {"weeks": [2, 3, 4], "days": ["mon"], "start": "09:00", "minutes": 60}
BOOKINGS = ("series", "moved", "dropped", "van", "pending")
READS = (
    "status",
    "occupancy?from=2100-01-01T00:00:00Z&to=2101-01-01T00:00:00Z",
    "resources",
    "outbox/snapshot",
    "outbox/change-sets/1",
    *(f"timetable/{name}" for name in ("terms", "staff", "locations", "activities", "receipts/unsent")),
    *(f"bookings/{key}" for key in BOOKINGS),
)


class Crash(BaseException):
    pass


def hour(day, start):
    return f"2100-02-{day:02}T{start:02}:00", f"2100-02-{day:02}T{start + 1:02}:00"


def fill_database():
    """Return the keys, the release's replies to reads, and requests that can be repeated."""
    settings.ALLOWED_HOSTS = ["testserver"]
    call_command("migrate", verbosity=0)
    settings.BRIDGE_KAFKA.create_topics(list(settings.BRIDGE_TOPICS.values()), partitions=1)
    broker = KafkaBroker(settings.BRIDGE_KAFKA)
    scope, _ = create_scope(key="campus", timezone="Europe/London", sandbox=True, by=OPERATOR, secret=KEY)
    create_key(scope=scope, name="reader", rights=["occupancy.read"], by=OPERATOR, secret=READ_ONLY_KEY)
    api, repeats = Api(KEY), {}

    def carry():
        publish_pending(scope=scope, side=Side.BOOKING, broker=broker)
        pump(scope)
        publish_pending(scope=scope, side=Side.TIMETABLER, broker=broker)

    def ask(method, path, body=None, *, repeat=None, carried=True):
        text = json.dumps(body) if body else ""
        reply = api.client.generic(method, f"/api/v1/{path}", text, content_type="application/json")
        assert reply.status_code in (200, 202), reply.content
        if repeat:
            repeats[repeat] = {"method": method, "path": path, "body": body}
        if carried:
            carry()

    def change(request_id, *changes, **options):
        ask("POST", "timetable/changes", request_body(*changes, request_id=request_id), **options)

    change(
        "term",
        {"type": "term", "id": "spring", "state": TERM},
        {"type": "staff", "id": "s1", "state": {"name": "Tutor"}},
        location("R1", capacity=80),
        location("R2"),
        location("Online", exclusive=False),
        activity("algebra", "R1", "Online", name="Algèbre", term="spring", staff=["s1"], pattern=PATTERN),
        activity("exam", "R2", at=hour(5, 9), share_key="exams"),
        activity("resit", "R2", at=hour(5, 9), share_key="exams"),
        activity("gone", "R2", at=hour(5, 11)),
        repeat="timetable change",
    )
    change("removal", deleted("activity", "gone"))
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "evening.csv")).write_text(TABLE)
        manage("import_timetable", file, "--scope", scope.key)
    with mock.patch("apps.cutover.attesting.let_others_work", carry):
        manage("cutover", "run", "--scope", scope.key, "--operator", "operator", "--reason", "go live")

    ask("PUT", "bookings/series", booking("location:R1", at=hour(1, 14), rrule="FREQ=WEEKLY;COUNT=3"))
    ask("DELETE", "bookings/series/occurrences/2100-02-08?version=2", repeat="cancelled date")
    ask("PUT", "bookings/moved", booking("location:R2", at=hour(2, 14)))
    moved = dict(zip(("start", "end"), hour(2, 16), strict=True), version=2)
    ask("PUT", "bookings/moved/occurrences/2100-02-02", moved, repeat="changed date")
    ask("PUT", "resources/van", {"name": "Van"})
    ask(
        "PUT",
        "bookings/van",
        booking("local:van", at=hour(2, 9), rrule="FREQ=DAILY;COUNT=2"),
        repeat="booking",
    )
    ask("PUT", "bookings/dropped", booking("local:van", at=hour(4, 9)))
    ask("DELETE", "bookings/dropped?version=2", repeat="cancelled booking")

    # From here on nothing is carried: a change set and a command stay unsent.
    change("unsent", activity("unsent", "R2", at=hour(4, 9)), repeat="unsent change", carried=False)
    ask(
        "PUT",
        "bookings/pending",
        booking("location:R2", at=hour(4, 14)),
        repeat="pending booking",
        carried=False,
    )

    # Timetabler dies between reserving and committing, which leaves a hold.
    reserve = LocalAuthority.reserve

    def reserve_and_die(*arguments, **keywords):
        reserve(*arguments, **keywords)
        raise Crash

    with mock.patch.object(LocalAuthority, "reserve", reserve_and_die), suppress(Crash):
        change("crashed", activity("crashed", "R2", at=hour(4, 11)), carried=False)

    # One engine response is quarantined, and one comes while they are switched off.
    receive_responses([record(scope.key, b"not JSON")])
    set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, engine_responses=False)
    response = request_body(activity("scheduled", "R1", at=hour(4, 16)), request_id="parked")
    receive_responses([record(scope.key, json.dumps(response).encode())])
    set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, engine_responses=True)

    broker.close()
    reads = {path: api.client.get(f"/api/v1/{path}") for path in READS}
    assert [path for path, reply in reads.items() if reply.status_code != 200] == []
    return {
        "keys": {"all": KEY, "reader": READ_ONLY_KEY},
        "files": {file.name: TABLE},
        "requests": repeats,
        "reads": {path: reply.json() for path, reply in reads.items()},
    }
