"""Handing out the two ports. A caller cannot tell whether the other side is in this process."""

import functools
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any, cast

import msgspec
from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, transaction
from django.http import HttpResponse
from django.urls import URLPattern, path
from django.utils.module_loading import import_string
from rest_framework.request import Request

from apps.core.api.problems import problem
from apps.core.api.views import ApiView, read_body
from apps.core.errors import BridgeError, Unavailable
from apps.core.telemetry import correlation, tracing
from timetabler_bridge.http_ports import Peer
from timetabler_bridge.parsers import parse_json
from timetabler_bridge.ports import Authority, NoAnswer, Operation, Refusal, Timetabler, operations_of

# Made at the first call, which comes after any fork.
_peer = functools.cache(Peer)


class PortUnavailable(BridgeError):
    """The other side did not answer, so the outcome is unknown."""

    code = "port_unavailable"
    status = 503


class PortRefused(BridgeError):
    """The other side refused. The code, status and details are its own."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.detail)
        vars(self).update(code=refusal.code, status=refusal.status, details=refusal.details)


def timetabler(*, patience: float = 1) -> Timetabler:
    """`patience` multiplies the time-out."""
    return cast(Timetabler, _client(Timetabler, patience))


def authority(*, patience: float = 1) -> Authority:
    return cast(Authority, _client(Authority, patience))


def port_routes(port: type, implementation: object) -> list[URLPattern]:
    """Serve each of a port's operations to the other side."""
    return [
        path(operation.path, PortView.as_view(operation=operation, implementation=implementation))
        for operation in operations_of(port).values()
    ]


class PortView(ApiView):
    """Its handler names no right, so only the other side's token opens it."""

    schema = None
    operation: Any = None
    implementation: object = None

    def post(self, request: Request) -> HttpResponse:
        reply = _answer(self.implementation, self.operation, self.scope.key, read_body(request))
        if not isinstance(reply, Refusal):
            return HttpResponse(msgspec.json.encode(reply), content_type="application/json")
        response = problem(reply.status, reply.code, reply.detail, **reply.details)
        # The body keeps the refusal's own status. As a 503, `paused` would look like an outage.
        response.status_code = HTTPStatus.CONFLICT
        return response


@functools.cache
def _client(port: type, patience: float) -> SimpleNamespace:
    calls = {
        name: functools.partial(_call, port, each, patience) for name, each in operations_of(port).items()
    }
    return SimpleNamespace(**calls)


def _call(port: type, operation: Operation, patience: float, scope_key: str, /, **arguments: object) -> Any:
    _refuse_transaction()
    body = msgspec.json.encode(arguments)
    try:
        if local := settings.BRIDGE_PORTS[port.__name__]:
            reply = _answer(import_string(local)(), operation, scope_key, body)
        else:
            peer = _peer(
                settings.BRIDGE_PEER_URL, settings.BRIDGE_PEER_TOKEN, settings.BRIDGE_PEER_TIMEOUT_SECONDS
            )
            headers = {correlation.HEADER: correlation.current_correlation_id(), **tracing.trace_headers()}
            reply = peer.call(operation, scope_key, body, headers, patience)
    except (NoAnswer, Unavailable, OperationalError, InterfaceError) as error:
        cause = str(error) if isinstance(error, NoAnswer) else "its database is busy or out of reach"
        raise PortUnavailable(f"{port.__name__} did not answer: {cause}.", port=port.__name__) from None
    if isinstance(reply, Refusal):
        raise PortRefused(reply)
    return reply


def _answer(implementation: object, operation: Operation, scope_key: str, body: bytes) -> Any:
    try:
        arguments = msgspec.structs.asdict(parse_json(body, operation.request))
        return getattr(implementation, operation.name)(scope_key, **arguments)
    except Unavailable:
        raise
    except BridgeError as error:
        details = msgspec.json.decode(msgspec.json.encode(error.details))
        return Refusal(error.code, error.status, str(error), details)


def _refuse_transaction() -> None:
    """In one process the call would join the caller's transaction; over HTTP it would hold its locks."""
    # Django's own test for a durable block, which lets a test case's transaction pass.
    if any(not block._from_testcase for block in connection.atomic_blocks):  # type: ignore[attr-defined]
        raise transaction.TransactionManagementError("Call a port between transactions.")
