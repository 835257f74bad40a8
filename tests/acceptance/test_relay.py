"""The relay really does what a run relies on it to do. Both sides here are one small stand-in."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from wsgiref.simple_server import make_server

import httpx
import pytest

from timetabler_bridge.acceptance.phase2.actions import first_struck, stall
from timetabler_bridge.acceptance.relay import Fault, relaying
from timetabler_bridge.ports import SCOPE_HEADER

RESERVE = "/api/v1/authority/port/reserve"


@pytest.fixture
def arrived():
    return []


@pytest.fixture
def relay(arrived):
    def side(request, respond):
        request["wsgi.input"].read(int(request["CONTENT_LENGTH"]))
        arrived.append(request["PATH_INFO"])
        respond("200 OK", [])
        return [b'{"created_at": "2027-01-01T09:00:00Z", "closed_at": null}']

    with make_server("127.0.0.1", 0, side) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        urls = dict.fromkeys(("timetabler", "booking"), f"http://127.0.0.1:{server.server_port}")
        with relaying(urls, scope_prefix="run") as running:
            yield running
        server.shutdown()


def call(relay, path=RESERVE, scope="run-1"):
    return httpx.post(
        relay.url + path, json={"id": 1}, headers={SCOPE_HEADER: scope}, trust_env=False, timeout=60
    )


@pytest.mark.parametrize(("leg", "reaching"), [("request", []), ("reply", [RESERVE])])
def test_a_lost_request_never_arrives_and_a_lost_reply_has(relay, arrived, leg, reaching):
    with relay.injecting(Fault(leg, "reserve", drop=True)):
        with pytest.raises(httpx.TransportError):
            call(relay)
        assert arrived == reaching
        assert call(relay, scope="another").status_code == 200
        assert call(relay, "/api/v1/timetable/port/void").status_code == 200
    assert call(relay).status_code == 200


def test_a_stalled_call_goes_on_when_its_fault_is_over(relay, arrived):
    with ThreadPoolExecutor() as pool, relay.injecting(stall("request", "reserve")) as fault:
        stalled = pool.submit(call, relay)
        assert first_struck(fault) == {"id": 1}
        call(relay)
        assert (arrived, stalled.done()) == ([RESERVE], False)
    assert stalled.result().status_code == 200


def test_skew_moves_clock_readings_and_only_the_ports_are_served(relay, arrived):
    assert call(relay, "/admin/").status_code == 404
    assert not arrived
    relay.skew = timedelta(days=-1)
    assert call(relay).json() == {"created_at": "2026-12-31T09:00:00Z", "closed_at": None}
