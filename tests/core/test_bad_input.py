"""Bad input gets a 4xx that names the field, and changes nothing."""

import io
import json

import pytest
from hypothesis import given, settings

from tests.support import (
    activity,
    booking,
    change,
    damaged,
    deleted,
    location,
    refusal,
    request_body,
    rolled_back,
    staff,
    stored_rows,
    term,
)

PATTERN = {"weeks": [1, 2], "days": ["mon"], "start": "09:00", "minutes": 60}
HOUR = {"start": "2027-02-01T09:00", "end": "2027-02-01T10:00"}
WINDOW = "from=2027-01-01&to=2028-01-01"


def patterned(**parts):
    return activity("A", term="spring", pattern=PATTERN | parts)


@pytest.fixture
def api(api):
    """A key to a scope with a little in it. Whatever the test sends, nothing may have changed after."""
    api.change(term(), location("R"), staff("s"))
    api.put("resources/van", {"name": "Van"})
    before = stored_rows()
    yield api
    assert stored_rows() == before


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        (activity("A", "unknown"), "state.locations"),
        (activity("A", "new", "new"), "state.locations"),
        (activity("A", staff=["R"]), "state.staff"),
        (activity("A", term="unknown"), "state.term"),
        (activity("A", pattern=PATTERN), "state.term"),
        (activity("A", term="spring", pattern=PATTERN, occurrences=[HOUR]), "state.occurrences"),
        (activity("A", occurrences=[HOUR, HOUR]), "state.occurrences"),
        (activity("A", occurrences=[HOUR] * 2001), "state.occurrences"),
        (activity("A", at=("2027-02-01T10:00", "2027-02-01T09:00")), "state.occurrences[0].end"),
        (activity("A", at=("2027-02-01T10:00", "2027-02-01T10:00")), "state.occurrences[0].end"),
        (activity("A", at=("2027-02-01T10:00", "2030-02-01T10:00")), "state.occurrences[0].end"),
        (activity("A", at=("2027-02-30T10:00", "2027-03-01T10:00")), "state.occurrences[0].start"),
        (activity("A", at=("0001-01-01T00:00+10:00", "2027-03-01")), "state.occurrences[0].start"),
        (activity("A", at=("2027-03-01", "9999-12-31T23:59-10:00")), "state.occurrences[0].end"),
        (activity("A", share_key=""), "state.share_key"),
        (patterned(weeks=[13]), "state.pattern.weeks"),
        (patterned(weeks=[0]), "state.pattern.weeks[0]"),
        (patterned(days=["someday"]), "state.pattern.days[0]"),
        (patterned(start="24:00"), "state.pattern.start"),
        (patterned(start="09:00\n"), "state.pattern.start"),
        (patterned(minutes=10**12), "state.pattern.minutes"),
        (term(weeks=10**9), "state.weeks"),
        (term(first_day="9999-12-27"), "state.first_day"),
        (term(breaks=["2027-01-19"]), "state.breaks[0]"),
        (term(closed=["0001-01-01"]), "state.closed[0]"),
        (location("new"), "id"),
        (deleted("location", "new"), "id"),
        (location(""), "id"),
        (location("a\0"), "id"),
        (location("x" * 201), "id"),
        (location("S", name="a\0b"), "state.name"),
        (location("S", capacity=-1), "state.capacity"),
        (location("S", capacity=10**40), "state.capacity"),
        (location("S", capacity=1.5), "state.capacity"),
        (location("S", capcity=3), "state.capcity"),
        (change("location", "S", {}), "state.name"),
        ({"type": "location", "id": "R"}, "state"),
        (change("building", "B", None), "type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_change(api, bad, field):
    assert refusal(api.change(location("new"), bad)) == (400, "invalid", f"changes[1].{field}")


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b" ", "body"),
        (b"[]", "body"),
        (b'{"request_id": "r", "changes": [', "body"),
        (b'{"request_id": "\xff", "changes": []}', "body"),
        (b'{"request_id": "\\ud800", "changes": []}', "body"),
        (b'{"request_id": NaN}', "body"),
        (b'{"changes": []}', "request_id"),
        (b'{"request_id": "r", "changes": ' + b"[" * 100_000, "changes[0]"),
        (b'{"request_id": "r", "changes": [{"state": ' + b"[" * 100_000, "body"),
        (b'{"request_id": "r", "changes": [], "\\u0000": 1}', "?"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_that_is_not_the_right_json(api, body, field):
    assert refusal(api.post("timetable/changes", body)) == (400, "invalid", field)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"version": 0}, "version"),
        ({"version": 2**31}, "version"),
        ({"title": "\0"}, "title"),
        ({"resources": []}, "resources"),
        ({"resources": ["local:unknown"]}, "resources[0]"),
        ({"resources": ["local:van", "local:van"]}, "resources[1]"),
        ({"start": "soon"}, "start"),
        ({"end": "2027-02-01T08:00"}, "end"),
        ({"rrule": "FREQ=SECONDLY;COUNT=5"}, "rrule"),
        ({"rule": "FREQ=DAILY;COUNT=5"}, "rule"),
    ],
)
def test_a_bad_booking(api, fields, field):
    assert refusal(api.put("bookings/b", booking("local:van") | fields)) == (400, "invalid", field)


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("occupancy", "from"),
        ("occupancy?from=2027-01-01", "to"),
        ("occupancy?from=&to=2027-01-01", "from"),
        ("occupancy?from=%00&to=2027-01-01", "from"),
        ("occupancy?from=2027-01-02&to=2027-01-01", "to"),
        (f"occupancy?{WINDOW}&resource=R", "resource"),
        (f"occupancy?{WINDOW}&resource=local:%00", "resource"),
        (f"occupancy?{WINDOW}&resource=local:van&resource=location:R", "resource"),
        (f"occupancy?{WINDOW}&limit=0", "limit"),
        (f"occupancy?{WINDOW}&limit=1e999", "limit"),
        (f"occupancy?{WINDOW}&after=99999999999999-1", "after"),
        ("occupancy?" + "a=1&" * 2000, "query"),
        ("resources?after=%00", "after"),
        ("timetable/staff?limit=many", "limit"),
        ("timetable/receipts/%00", "request_id"),
        ("bookings/" + "x" * 201, "id"),
    ],
    ids=lambda value: value[:60],
)
def test_a_bad_query_or_path(api, path, field):
    assert refusal(api.client.get(f"/api/v1/{path}")) == (400, "invalid", field)


@pytest.mark.parametrize("number", ["0", "-1", str(2**63), "9" * 150, "9" * 5000], ids=len)
def test_a_sequence_that_cannot_exist(api, number):
    assert refusal(api.get(f"outbox/change-sets/{number}"))[:2] == (404, "not_found")


def test_a_cancellation_needs_its_version(api):
    assert refusal(api.delete("bookings/b")) == (400, "invalid", "version")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_may_fill_the_limit_and_no_more(api, settings, chunked):
    def send(size):
        body = json.dumps(request_body()).encode().ljust(size)
        # This is how a WSGI server hands over a chunked body.
        stream = {"CONTENT_LENGTH": "", "wsgi.input_terminated": True, "wsgi.input": io.BytesIO(body)}
        return api.client.post(
            "/api/v1/timetable/changes", body, "application/json", **stream if chunked else {}
        )

    assert refusal(send(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)) == (413, "too_large", "body")
    with rolled_back():
        assert send(settings.DATA_UPLOAD_MAX_MEMORY_SIZE).json()["outcome"] == "no_op"


def accepted_or_refused_cleanly(send):
    with rolled_back():
        before = stored_rows()
        reply = send()
        if reply.status_code != 200:
            status, _, field = refusal(reply)
            assert (status, bool(field)) in {(400, True), (409, False)}
            assert stored_rows() == before


@settings(max_examples=300)
@given(
    body=damaged(
        request_body(
            term(breaks=["2027-02-22"], closed=["2027-03-26"]),
            location("S", capacity=80, exclusive=True),
            patterned(),
            activity("B", "S", staff=["s"], share_key="k"),
            request_id="r",
        )
    )
)
def test_any_damaged_change_request(api, body):
    accepted_or_refused_cleanly(lambda: api.post("timetable/changes", json.dumps(body)))


@settings(max_examples=150)
@given(body=damaged(booking("local:van", rrule="FREQ=WEEKLY;COUNT=3")))
def test_any_damaged_booking(api, body):
    accepted_or_refused_cleanly(lambda: api.put("bookings/b", json.dumps(body)))
