"""Scopes, keys, rights and flags, and what every route has in common."""

import io
import json

import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError
from django.test import Client

from apps.core.management.commands import create_key
from apps.core.models import AuditEntry, Right
from apps.timetable import api as timetable_api
from tests.support import Api, activity, booking, deliver, location, manage, refusal, staff, stored_rows

ROUTES = [
    ("POST", "timetable/changes", Right.TIMETABLE_WRITE),
    ("GET", "timetable/receipts/r", Right.TIMETABLE_READ),
    ("GET", "timetable/activities", Right.TIMETABLE_READ),
    ("GET", "outbox/change-sets/1", Right.OUTBOX_READ),
    ("GET", "occupancy", Right.OCCUPANCY_READ),
    ("GET", "resources", Right.OCCUPANCY_READ),
    ("PUT", "resources/van", Right.RESOURCES_WRITE),
    ("GET", "bookings", Right.BOOKINGS_READ),
    ("GET", "bookings/b", Right.BOOKINGS_READ),
    ("PUT", "bookings/b", Right.BOOKINGS_WRITE),
    ("DELETE", "bookings/b", Right.BOOKINGS_WRITE),
]


def test_the_status_names_the_deployed_release(api, settings):
    settings.BRIDGE_COMMIT = "0123abc"
    assert api.get("status").json()["release"] == "0123abc"


def test_a_new_scope_has_a_working_key_of_which_only_the_hash_is_kept(db):
    made = manage("create_scope", "north", "--timezone", "Europe/Prague")

    assert set(made) == {"scope", "api_key"}
    status = Api(made["api_key"]).get("status").json()
    assert (status["scope"], status["mode"], status["source_sequence"]) == ("north", "mirror_only", 0)
    assert made["api_key"] not in str(stored_rows())
    flags = manage("flags", "--scope", "north")["timetabler"]
    assert (flags["capture"], flags["publication"]) == (True, False)
    assert len(set(AuditEntry.objects.values_list("correlation_id"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["north", "--timezone", "UTC"], "exists already"),
        (["a b", "--timezone", "UTC"], "key"),
        (["south", "--timezone", "Europe/Nowhere"], "timezone"),
        (["south", "--timezone", "UTC", "--sandbox"], "production"),
    ],
)
def test_a_refused_scope_leaves_nothing(db, settings, arguments, message):
    settings.BRIDGE_ENVIRONMENT = "production"
    manage("create_scope", "north", "--timezone", "UTC")
    before = stored_rows()

    with pytest.raises(CommandError, match=message):
        manage("create_scope", *arguments)

    assert stored_rows() == before


def test_a_command_that_is_called_twice_reads_its_scope_and_operator_afresh(make_scope):
    command, runs = create_key.Command(), [(make_scope().key, "first"), (make_scope().key, "second")]
    for key, operator in runs:
        call_command(
            command, "reader", "--scope", key, "--right=all", operator=operator, stdout=io.StringIO()
        )

    made = AuditEntry.objects.filter(action="key.create", subject="reader")
    assert set(made.values_list("scope__key", "actor")) == set(runs)


def test_a_revoked_key_stops_at_once_and_frees_its_name(scope):
    create = ("create_key", "reader", "--scope", scope.key, "--right", "occupancy.read")
    reader = Api(manage(*create)["api_key"])
    assert reader.get("resources").status_code == 200
    with pytest.raises(CommandError, match="exists already"):
        manage(*create)

    manage("revoke_key", "reader", "--scope", scope.key, "--operator", "operator", "--reason", "Lost")

    assert Api(manage(*create)["api_key"]).get("resources").status_code == 200
    assert refusal(reader.get("resources"))[:2] == (401, "unauthenticated")
    assert set(AuditEntry.objects.filter(action="key.revoke").values_list("actor", "reason")) == {
        ("operator", "Lost")
    }


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer ", "Bearer wrong", "Bearer é\0", "Basic eDp5"])
def test_no_route_answers_without_a_key(db, header):
    for method, path, _ in [*ROUTES, ("GET", "status", None), ("GET", "schema", None)]:
        reply = Client().generic(method, f"/api/v1/{path}", headers={"Authorization": header})
        assert refusal(reply)[:2] == (401, "unauthenticated"), path
        assert reply["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(("method", "path", "right"), ROUTES)
def test_a_route_needs_exactly_its_right(api_for, scope, method, path, right):
    def call(rights):
        return api_for(scope, rights).client.generic(method, f"/api/v1/{path}")

    assert refusal(call(sorted(set(Right.values) - {right, Right.ALL})))[:2] == (403, "forbidden")
    assert call([right]).status_code in {200, 400, 404}


def test_the_peer_token_reads_but_cannot_write(scope, settings):
    settings.BRIDGE_PEER_TOKEN = "shared-by-the-two-sides"
    peer = Client(
        headers={"Authorization": f"Bearer {settings.BRIDGE_PEER_TOKEN}", "X-Bridge-Scope": scope.key}
    )

    assert peer.get("/api/v1/status").json()["scope"] == scope.key
    assert refusal(peer.post("/api/v1/timetable/changes"))[:2] == (403, "forbidden")


def test_a_key_sees_nothing_of_another_scope(api, scope, api_for, make_scope):
    api.change(location("R"), activity("A", "R"), request_id="r")
    deliver(scope)
    api.put("resources/van", {"name": "Van"})
    api.put("bookings/b", booking("local:van"))
    other = api_for(make_scope())

    for path in ("timetable/receipts/r", "outbox/change-sets/1", "bookings/b"):
        assert (api.get(path).status_code, refusal(other.get(path))[:2]) == (200, (404, "not_found"))
    assert other.delete("bookings/b", version=2).status_code == 404
    assert other.occupancy() == other.get("resources").json()["results"] == []
    assert other.get("timetable/locations").json() == {"results": [], "next": None}
    assert other.change(activity("B", "R")).status_code == 400
    assert other.change(staff("s"), request_id="r").json()["source_sequence"] == 1
    other.put("resources/van", {"name": "Van"})
    assert other.put("bookings/b", booking("local:van")).status_code == 200
    assert len(api.occupancy()) == 2


@pytest.mark.parametrize("method", ["PATCH", "POST", "OPTIONS", "TRACE", "DISPATCH"])
def test_a_wrong_method_is_a_problem(api, method):
    reply = api.client.generic(method, "/api/v1/status")

    assert refusal(reply)[:2] == (405, "method_not_allowed")
    assert reply["Allow"] == "GET"


def test_a_wrong_route_or_host_is_a_problem(api):
    assert refusal(api.client.get("/api/v2/status", headers={"Accept": "text/html"}))[:2] == (
        404,
        "not_found",
    )
    assert refusal(api.client.get("/api/v1/status", headers={"Host": "a b"}))[:2] == (400, "invalid")


@pytest.mark.parametrize(
    ("error", "expected"), [(OperationalError, (503, "unavailable")), (RuntimeError, (500, "internal_error"))]
)
def test_a_failure_is_a_problem_that_tells_nothing(api, monkeypatch, error, expected):
    def fail(**_):
        raise error("private")

    monkeypatch.setattr(timetable_api, "apply_changes", fail)
    api.client.raise_request_exception = False

    reply = api.change(staff("s"))

    assert refusal(reply)[:2] == expected
    assert b"private" not in reply.content


def test_the_correlation_id_follows_a_request_into_its_envelope(api):
    api.client.defaults["HTTP_X_CORRELATION_ID"] = "c-1"

    assert api.change(staff("s"), request_id="r")["X-Correlation-ID"] == "c-1"

    del api.client.defaults["HTTP_X_CORRELATION_ID"]
    assert api.get("outbox/change-sets/1").json()["envelope"]["correlation_id"] == "c-1"
    assert api.get("timetable/receipts/r").json()["correlation_id"] == "c-1"


def test_the_schema_is_valid_openapi_with_no_warnings(api):
    output = io.StringIO()
    call_command("spectacular", "--validate", "--fail-on-warn", "--format", "openapi-json", stdout=output)

    paths = api.get("schema").json()["paths"]
    assert paths.keys() == json.loads(output.getvalue())["paths"].keys()
    assert set(paths["/api/v1/bookings/{id}"]) == {"get", "put", "patch", "delete"}
    assert (
        "application/problem+json"
        in paths["/api/v1/timetable/changes"]["post"]["responses"]["default"]["content"]
    )


def test_a_flag_change_is_audited_once(scope):
    for _ in range(2):
        assert (
            manage("flags", "--scope", scope.key, "--off", "application")["booking"]["application"] is False
        )

    assert AuditEntry.objects.get(action="flags.set").details == {"application": False}


@pytest.mark.parametrize(
    "switches", ["--off capture", "--on reverse_delivery", "--on application --off application"]
)
def test_unsafe_flags_are_refused(scope, switches):
    before = stored_rows()

    with pytest.raises(CommandError):
        manage("flags", "--scope", scope.key, *switches.split())

    assert stored_rows() == before
