import uuid

import psycopg

from tests.live import http_client
from tests.support import ALL_TIME, activity, eventually, location, request_body


def test_two_sides_on_two_databases_mirror_and_repair(split_stack):
    key = f"s-{uuid.uuid4().hex[:10]}"
    secret = split_stack.manage_json("create_scope", key, "--timezone", "UTC", "--sandbox")["api_key"]
    with (
        http_client(split_stack.timetabler_url, secret) as timetabler,
        http_client(split_stack.booking_url, secret) as booking,
    ):

        def occupancy():
            return booking.get("occupancy", params=ALL_TIME).json()["results"]

        timetabler.post("timetable/changes", json=request_body(location("R1"), activity("A1", "R1")))
        mirrored = eventually(occupancy)
        assert [(row["resource"], row["owner"]) for row in mirrored] == [("location:R1", "activity:A1")]

        for method, route, statuses in [
            ("GET", "outbox/snapshot", [200, 404]),
            ("GET", "timetable/activities", [200, 404]),
            ("POST", "timetable/port/status", [403, 404]),
            ("GET", "resources", [404, 200]),
            ("POST", "authority/port/status", [404, 403]),
            ("GET", "status", [200, 200]),
        ]:
            assert [side.request(method, route).status_code for side in (timetabler, booking)] == statuses

        with psycopg.connect(split_stack.variables("booking")["BRIDGE_DATABASE_URL"]) as database:
            assert database.execute(
                "SELECT count(*) FROM outbox_changeset WHERE side = 'timetabler'"
            ).fetchone() == (0,)
            database.execute(
                "DELETE FROM booking_allocation WHERE scope_id = (SELECT id FROM core_scope WHERE key = %s)",
                [key],
            )
        assert occupancy() == []

        counts = split_stack.manage_json("reconcile", "--scope", key, "--repair")
        assert counts == {"watermark": 1, "missing": 0, "stale": 1, "orphaned": 0}
        assert occupancy() == mirrored
