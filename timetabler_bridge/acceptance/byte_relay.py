"""A loopback proxy that carries one process's connections to a service, and falls silent on request."""

import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

CHUNK_BYTES = 64 * 1024
POLL_SECONDS = 0.05


class Network:
    """The state that a relay's connections share."""

    def __init__(self) -> None:
        self.carried_bytes = self.held_bytes = 0
        self._whole = threading.Event()
        self._whole.set()
        self._lock = threading.Lock()

    @contextmanager
    def partitioned(self) -> Iterator[None]:
        """Let nothing through either way, not even a close. As with TCP, it all arrives afterwards."""
        self._whole.clear()
        try:
            yield
        finally:
            self._whole.set()

    def carry(self, source: socket.socket, sink: socket.socket) -> None:
        """Pass on all that one end sends, and then the news that it has finished."""
        with suppress(OSError):
            while chunk := source.recv(CHUNK_BYTES):
                with self._lock:
                    self.held_bytes += 0 if self._whole.is_set() else len(chunk)
                self._whole.wait()
                sink.sendall(chunk)
                with self._lock:
                    self.carried_bytes += len(chunk)
        self._whole.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


class _Listener(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int, address: str, network: Network) -> None:
        super().__init__(("127.0.0.1", port), _Connection)
        host, _, service_port = address.rpartition(":")
        self.service, self.network = (host, int(service_port)), network


class _Connection(BaseRequestHandler):
    server: _Listener

    def handle(self) -> None:
        with suppress(OSError), socket.create_connection(self.server.service) as service:
            for end in (self.request, service):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            carry = self.server.network.carry
            replies = threading.Thread(target=carry, args=(service, self.request), daemon=True)
            replies.start()
            carry(self.request, service)
            replies.join()


@contextmanager
def relaying_bytes(routes: Mapping[int, str]) -> Iterator[Network]:
    """Listen on each loopback port, and join whoever connects to that port's `host:port`."""
    network = Network()
    with ExitStack() as listeners:
        for port, address in routes.items():
            listener = listeners.enter_context(_Listener(port, address, network))
            threading.Thread(target=listener.serve_forever, args=[POLL_SECONDS], daemon=True).start()
            listeners.callback(listener.shutdown)
        yield network
