"""What django-prometheus measures. Its series outlive a test, so these tests look at how much they grow."""

from collections import Counter
from contextlib import contextmanager

import pytest
from django.db import DataError, OperationalError, connection, transaction
from prometheus_client import REGISTRY

from apps.core.db.sql import run_prepared, run_sql
from tests.support import location

HTTP = "bridge_http_request_seconds_count"


@contextmanager
def growth():
    """Give what a block adds to each series that it changes, by name and label values."""

    def read():
        samples = (sample for family in REGISTRY.collect() for sample in family.samples)
        return Counter({(s.name, *map(s.labels.get, sorted(s.labels))): s.value for s in samples})

    before, added = read(), Counter()
    yield added
    added.update(read() - before)


def timed(added):
    return {series[1:]: count for series, count in added.items() if series[0] == HTTP}


def test_a_request_is_counted_timed_and_logged_once(telemetry, api):
    with growth() as added:
        reply = api.get("timetable/receipts/unknown")

    route = reply.resolver_match.route
    assert "<" in route
    assert timed(added) == {("GET", route, "404"): 1}
    assert added["django_http_requests_total_by_method_total", "GET"] == 1
    assert added["django_http_responses_total_by_status_total", "404"] == 1
    assert added["django_http_requests_latency_including_middlewares_seconds_count",] == 1
    assert added["django_http_responses_body_total_bytes_sum",] == len(reply.content)
    [line] = telemetry.logged("request_answered")
    assert (line["method"], line["route"], line["status"], type(line["ms"])) == ("GET", route, 404, int)
    assert telemetry.metric("bridge_http_request_seconds_sum", route=route) > 0


def test_a_request_that_crashes_is_timed_once(telemetry, api, monkeypatch):
    monkeypatch.setattr("apps.timetable.write.pipeline.store_states", None)
    api.client.raise_request_exception = False
    with growth() as added:
        api.change(location("B1"))

    assert timed(added) == {("POST", "api/v1/timetable/changes", "500"): 1}


def test_a_request_that_no_view_answers_is_timed_and_a_probe_is_not(client):
    with growth() as added:
        client.get("/healthz")
        client.get("/admin/", headers={"Host": "elsewhere"})

    assert timed(added) == {("GET", "other", "400"): 1}


def test_invented_methods_and_paths_make_no_new_series(telemetry, api):
    def series_after(word):
        api.client.generic(word.upper(), f"/{word}")
        api.client.generic(word.upper(), f"/api/v1/timetable/receipts/{word}?{word}")
        return {(sample.name, *sample.labels.values()) for sample in telemetry.samples()}

    assert series_after("first") == series_after("second")
    assert telemetry.metric(HTTP, method="OTHER", route="other") == 2


@pytest.mark.parametrize("length", ["many", "9" * 400], ids=["text", "huge"])
def test_measuring_an_unusable_content_length_fails_no_request(api, length):
    with growth() as added:
        api.client.get("/api/v1/status", CONTENT_LENGTH=length)

    assert timed(added) == {("GET", "api/v1/status", "200"): 1}


def test_statements_are_counted_and_timed_and_their_text_stays_out(telemetry, db):
    with transaction.atomic():
        with growth() as added:
            run_prepared("SELECT %s AS private_column", [1])
            with pytest.raises(DataError, match="private_value"):
                run_sql("SELECT %s::integer", ["private_value"])
        transaction.set_rollback(True)

    assert added["django_db_execute_total", "default", "postgresql"] == 2
    assert added["django_db_query_duration_seconds_count", "default", "postgresql"] == 2
    assert added["django_db_errors_total", "default", "InvalidTextRepresentation", "postgresql"] == 1
    assert telemetry.metric("django_db_query_duration_seconds_sum", alias="default") > 0
    assert telemetry.outlets_with("private_column", "private_value") == set()


def test_connections_are_counted_and_keep_their_options(db):
    good, bad = connection.copy(), connection.copy()
    bad.settings_dict["NAME"] = "no_such_database"
    with growth() as added:
        with good.temporary_connection() as cursor:
            assert cursor.execute("SHOW lock_timeout").fetchone() == ("20s",)
        with pytest.raises(OperationalError):
            bad.ensure_connection()

    assert added["django_db_new_connections_total", "default", "postgresql"] == 2
    assert added["django_db_new_connection_errors_total", "default", "postgresql"] == 1
