"""A partition is silence, and not a reset. The test holds both ends of the connection."""

import select
import socket

import pytest

from tests.support import eventually
from timetabler_bridge.acceptance.byte_relay import relaying_bytes
from timetabler_bridge.launcher.home import HOST, reserve_port


@pytest.fixture
def ends():
    port = reserve_port(besides=set())
    with (
        socket.create_server((HOST, 0)) as listener,
        relaying_bytes({port: f"{HOST}:{listener.getsockname()[1]}"}) as network,
        socket.create_connection((HOST, port), 60) as client,
        listener.accept()[0] as service,
    ):
        service.settimeout(60)
        yield network, client, service


def hears_nothing(*sockets):
    return select.select(sockets, [], [], 0.2)[0] == []


def test_nothing_crosses_a_partition_either_way_until_it_heals(ends):
    network, client, service = ends
    client.sendall(b"before")
    assert service.recv(100) == b"before"
    assert network.held_bytes == 0

    with network.partitioned():
        client.sendall(b"request")
        service.sendall(b"reply")
        eventually(lambda: network.held_bytes == len(b"request" + b"reply"))
        assert hears_nothing(client, service)

    assert (service.recv(100), client.recv(100)) == (b"request", b"reply")


def test_a_service_does_not_learn_during_a_partition_that_its_client_has_gone(ends):
    network, client, service = ends

    with network.partitioned():
        client.close()
        assert hears_nothing(service)

    assert service.recv(100) == b""
