"""One contract, met by the in-process ports and by the HTTP ones against a live server."""

import socket
from datetime import UTC, datetime, timedelta

import pytest
from django.db import OperationalError, transaction
from opentelemetry.sdk.trace import TracerProvider

from apps.adapter.port import LocalAuthority
from apps.core import ports
from apps.core.errors import Paused
from apps.core.ports import PortRefused, PortUnavailable, authority, timetabler
from apps.core.telemetry import tracing
from apps.core.telemetry.correlation import correlated, current_correlation_id
from apps.outbox.snapshot import snapshot_page
from apps.timetable.port import LocalTimetabler
from tests.enforcing import enforce
from tests.support import deliver, location, write
from timetabler_bridge.claims import ClaimRequest
from timetabler_bridge.http_ports import Peer
from timetabler_bridge.ports import Authority, AuthorityStatus, Timetabler, operations_of
from timetabler_bridge.reservations import ReservationOutcome
from timetabler_bridge.states import Period

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def over_http(settings, live_server, monkeypatch):
    settings.BRIDGE_PORTS = dict.fromkeys(settings.BRIDGE_PORTS)
    settings.BRIDGE_PEER_URL, settings.BRIDGE_PEER_TOKEN = live_server.url, "the-token-of-this-test"
    peer = Peer(live_server.url, settings.BRIDGE_PEER_TOKEN, timeout_seconds=60)
    real = ports._peer
    monkeypatch.setattr(
        ports, "_peer", lambda url, *rest: peer if url == live_server.url else real(url, *rest)
    )
    yield
    peer.close()  # A kept-alive connection keeps a server thread, and its database session, open.


@pytest.fixture(params=["in process", "over HTTP"])
def either(request):
    if request.param == "over HTTP":
        request.getfixturevalue("over_http")


def failing(error):
    def status(self, scope_key):
        raise error

    return status


@pytest.mark.usefixtures("either")
class TestBothImplementations:
    def test_each_side_reports_its_own_status(self, scope):
        write(scope, location("R1"))
        deliver(scope)
        write(scope, location("R2"))

        status = timetabler().status(scope.key)
        assert (status.mode, status.source_sequence, status.published_sequence) == ("mirror_only", 2, 0)
        assert (status.flags["publication"], status.flags["reverse_delivery"]) == (True, False)
        assert authority().status(scope.key) == AuthorityStatus("mirror_only", False, 1)

    def test_a_snapshot_page_arrives_unchanged(self, scope):
        for id in ("R1", "Salle é", "R3"):
            write(scope, location(id))
        assert timetabler().snapshot(scope.key) == snapshot_page(scope)
        page = timetabler().snapshot(scope.key, watermark=2, after=1)
        assert [envelope.members[0].aggregate_id for envelope in page.envelopes] == ["Salle é"]

    def test_any_id_travels_as_text(self, scope):
        assert timetabler().verdict(scope.key, reservation_id="a/../b?é") is None
        voided = timetabler().void(scope.key, reservation_id="a/../b?é", reason="lease_expired")
        assert (voided.reservation_id, voided.outcome) == ("a/../b?é", "voided")
        assert timetabler().verdict(scope.key, reservation_id="a/../b?é") == voided

    def test_bad_arguments_and_unknown_scopes_are_refused(self, scope):
        for call, expected in [
            (lambda: timetabler().snapshot(scope.key, watermark=1), ("invalid", 400, {"field": "watermark"})),
            (
                lambda: timetabler().verdict(scope.key, reservation_id=""),
                ("invalid", 400, {"field": "reservation_id"}),
            ),
            (lambda: authority().status("nowhere"), ("not_found", 404, {})),
        ]:
            with pytest.raises(PortRefused) as refused:
                call()
            assert (refused.value.code, refused.value.status, refused.value.details) == expected

    def test_a_hold_is_reserved_and_then_ended_by_a_receipt(self, scope):
        def refused(call, **arguments):
            with pytest.raises(PortRefused) as refusal:
                call(scope.key, **arguments)
            return refusal.value

        start = datetime(2027, 2, 1, 9, tzinfo=UTC)
        wish = ClaimRequest(["location:R"], [Period(start, start + timedelta(hours=1))])
        mine, theirs = {"activity:A": wish}, {"activity:B": wish}
        assert refused(authority().reserve, reservation_id="a", wishes=mine).code == "mirror_only"
        enforce(scope)
        token = authority().reserve(scope.key, reservation_id="a", wishes=mine).fencing_token
        assert authority().reserve(scope.key, reservation_id="a", wishes=mine).fencing_token == token
        [row] = refused(authority().reserve, reservation_id="b", wishes=theirs).details["conflicts"]
        assert (row["owner"], row["start"], row["status"]) == (
            "activity:A",
            "2027-02-01T09:00:00Z",
            "pending",
        )
        assert authority().reservation(scope.key, reservation_id="b") is None
        assert timetabler().verdict(scope.key, reservation_id="a") is None

        assert refused(timetabler().void, reservation_id="a", reason="Free text").code == "invalid"
        void = timetabler().void(scope.key, reservation_id="a", reason="lease_expired")
        assert timetabler().void(scope.key, reservation_id="a", reason="other") == void
        assert (
            refused(authority().release, verdict=void, fencing_token=token + 1).code == "stale_fencing_token"
        )
        assert refused(authority().confirm, verdict=void, fencing_token=token).code == "invalid"
        authority().release(scope.key, verdict=void, fencing_token=token)
        assert authority().reservation(scope.key, reservation_id="a").state == "released"

        later = authority().reserve(scope.key, reservation_id="b", wishes=theirs).fencing_token
        authority().confirm(scope.key, verdict=ReservationOutcome("b", "applied", "", 7), fencing_token=later)
        status = authority().reservation(scope.key, reservation_id="b")
        assert (status.state, status.source_sequence, later > token) == ("confirmed", 7, True)

    def test_a_refusal_keeps_its_code_status_message_and_details(self, scope, monkeypatch):
        monkeypatch.setattr(LocalAuthority, "status", failing(Paused("Not now.", rooms=("R1", "R2"))))
        with pytest.raises(PortRefused, match="Not now") as refused:
            authority().status(scope.key)
        error = refused.value
        assert (error.code, error.status, error.details) == ("paused", 503, {"rooms": ["R1", "R2"]})

    def test_a_lost_database_is_an_outage(self, scope, monkeypatch):
        monkeypatch.setattr(LocalAuthority, "status", failing(OperationalError()))
        with pytest.raises(PortUnavailable):
            authority().status(scope.key)

    def test_a_call_inside_a_transaction_is_refused(self, scope):
        with transaction.atomic(), pytest.raises(transaction.TransactionManagementError):
            timetabler().status(scope.key)

    def test_the_correlation_id_crosses(self, scope, monkeypatch):
        monkeypatch.setattr(
            LocalAuthority, "status", lambda *_: AuthorityStatus(current_correlation_id(), False, 0)
        )
        with correlated("c-1"):
            assert authority().status(scope.key).mode == "c-1"

    def test_the_trace_crosses(self, scope, monkeypatch):
        def trace_id():
            return tracing.trace_parent().split("-")[1]

        monkeypatch.setattr(tracing, "_tracer", TracerProvider().get_tracer("test"))
        monkeypatch.setattr(LocalAuthority, "status", lambda *_: AuthorityStatus(trace_id(), False, 0))
        with tracing.span("caller"):
            assert authority().status(scope.key).mode == trace_id()


@pytest.mark.usefixtures("over_http")
class TestOverHttp:
    def test_a_server_error_is_an_outage(self, scope, monkeypatch):
        monkeypatch.setattr(LocalAuthority, "status", failing(ZeroDivisionError()))
        with pytest.raises(PortUnavailable, match="HTTP 500"):
            authority().status(scope.key)

    def test_an_unreadable_reply_is_an_outage(self, scope, monkeypatch):
        monkeypatch.setattr(LocalAuthority, "status", lambda *_: {"mode": 1})
        with pytest.raises(PortUnavailable, match="unreadable"):
            authority().status(scope.key)

    @pytest.mark.parametrize(("listens", "cause"), [(False, "ConnectError"), (True, "ReadTimeout")])
    def test_a_closed_or_silent_peer_is_an_outage(self, settings, listens, cause):
        with socket.socket() as peer:
            peer.bind(("127.0.0.1", 0))
            if listens:
                peer.listen()
            settings.BRIDGE_PEER_URL = f"http://127.0.0.1:{peer.getsockname()[1]}"
            settings.BRIDGE_PEER_TIMEOUT_SECONDS = 0.3
            with pytest.raises(PortUnavailable, match=cause):
                timetabler().status("any")


@pytest.mark.parametrize(("port", "local"), [(Timetabler, LocalTimetabler), (Authority, LocalAuthority)])
def test_every_operation_is_implemented_and_closed_to_api_keys(api, port, local):
    for name, operation in operations_of(port).items():
        assert name in vars(local)
        assert api.post(operation.path, {}).status_code == 403
