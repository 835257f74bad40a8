"""Ways for a host to fail on loopback, and a count of what a client leaves behind."""

import gc
import socket
import struct
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import psutil
from django.conf import settings

from tests.support import eventually

HOST = "127.0.0.1"
# The protocol's numbers for its requests.
PRODUCE, FETCH, METADATA, HEARTBEAT, SASL_HANDSHAKE, API_VERSIONS, INIT_PRODUCER_ID = 0, 1, 3, 12, 17, 18, 22


@contextmanager
def dead_host(kind):
    """Give an address that is `closed`, that is `silent` once connected, or that is `unreachable`."""
    with socket.socket() as server, socket.socket() as filler:
        server.bind((HOST, 0))
        if kind == "silent":
            server.listen(128)
        if kind == "unreachable":  # The kernel ignores a connection for which its queue has no room.
            server.listen(0)
            filler.connect(server.getsockname())
        yield f"{HOST}:{server.getsockname()[1]}"


class Relay:
    """Carries requests to the real broker. `edit` gets each reply, and may change it or withhold it."""

    def __init__(self, server):
        self._server = server
        self._broker_port = int(settings.BRIDGE_KAFKA.bootstrap_servers.rpartition(":")[2])
        self._port = server.getsockname()[1]
        self.kafka = replace(settings.BRIDGE_KAFKA, bootstrap_servers=f"{HOST}:{self._port}")
        self.edit = lambda request, reply: reply
        self.requests, self.withheld = [], []

    def withhold(self, *requests):
        self.edit = lambda request, reply: None if request in requests else reply

    def serve(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self._server.accept()[:1], daemon=True).start()

    def _carry(self, client):
        # The broker names itself in its replies, and the client must come back to us.
        real, ours = (HOST.encode() + struct.pack(">i", port) for port in (self._broker_port, self._port))
        with suppress(OSError), client, socket.create_connection((HOST, self._broker_port)) as broker:
            while frame := _read_frame(client):
                self.requests.append(request := int.from_bytes(frame[4:6]))
                broker.sendall(frame)
                reply = _read_frame(broker).replace(real, ours)  # A test may change `edit` during this wait.
                if (reply := self.edit(request, reply)) is None:
                    self.withheld.append(request)
                    while client.recv(65536):
                        pass
                    return
                client.sendall(reply)


def _read_frame(source):
    size = source.recv(4, socket.MSG_WAITALL)
    return size and size + source.recv(int.from_bytes(size), socket.MSG_WAITALL)


@contextmanager
def relaying():
    with socket.create_server((HOST, 0)) as server:
        relay = Relay(server)
        serving = threading.Thread(target=relay.serve, daemon=True)
        serving.start()
        try:
            yield relay
        finally:
            server.shutdown(socket.SHUT_RDWR)
            serving.join()


@contextmanager
def leaving_nothing_open():
    """The block must end its threads and close its descriptors, with no help from the garbage collector."""
    with ExitStack() as undo:
        gc.disable()
        undo.callback(gc.enable)
        threads, descriptors = set(threading.enumerate()), psutil.Process().num_fds()
        yield
        eventually(lambda: set(threading.enumerate()) <= threads, 30)
        eventually(lambda: psutil.Process().num_fds() <= descriptors, 30)
