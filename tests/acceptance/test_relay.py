"""The relay really does what a run relies on it to do. Both sides here are one small stand-in."""

import threading
from concurrent.futures import ThreadPoolExecutor
from wsgiref.simple_server import make_server

import httpx
import pytest

from timetabler_bridge.acceptance.phase2.actions import first_struck, stall
from timetabler_bridge.acceptance.relay import BATCHES, Fault, relaying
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
        return [b"{}"]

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


@pytest.mark.parametrize(("batch", "single"), BATCHES.items())
def test_a_fault_of_an_operation_also_meets_its_batch(relay, arrived, batch, single):
    with relay.injecting(Fault("request", single, drop=True)), pytest.raises(httpx.TransportError):
        call(relay, f"/api/v1/authority/port/{batch}")
    assert not arrived


def test_only_the_ports_are_served(relay, arrived):
    assert call(relay, "/admin/").status_code == 404
    assert not arrived
