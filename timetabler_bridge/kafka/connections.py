"""kafka-python's network layer, made to fail in time, to say why, and to leave nothing open.

Each override mends a fault of the pinned release, and has a test in `tests/wire`. Most of them are of private
methods, so read the library's source again before moving the pin.
"""

import random
import socket
import ssl
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from kafka.cluster import ClusterMetadata
from kafka.errors import KafkaConfigurationError, KafkaConnectionError, KafkaError, KafkaTimeoutError
from kafka.future import Future
from kafka.net.compat import KafkaNetClient
from kafka.net.inet import KafkaNetSocket
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport

from timetabler_bridge.kafka.failures import UNAVAILABLE, CertificateError, failure_class

# How long one host has to itself before the next is tried beside it.
HEAD_START_SECONDS = 0.25
RETRY_SECONDS = 0.1


class Network(KafkaNetClient):  # type: ignore[misc]
    """One client's event loop and connections."""

    def __init__(self, tls_context: Callable[[], ssl.SSLContext], **configs: Any) -> None:
        loop = Loop(**configs)
        try:
            super().__init__(net=loop, manager=Connections(loop, tls_context, **configs))
        except ValueError:
            loop.close()
            raise KafkaConfigurationError("A bootstrap server is not HOST:PORT.") from None

    def close(self, node_id: object = None) -> None:
        if node_id is None:
            self._net.stop()  # The connections belong to the loop's thread for as long as it runs.
        super().close(node_id)

    def hang_up(self) -> None:
        """Have the thread that runs the loop drop every connection, and so stop waiting for any."""
        with suppress(RuntimeError):  # The loop is closed already.
            self._net.call_soon_threadsafe(self._manager.close)


class Loop(NetworkSelector):  # type: ignore[misc]
    """Bounds every blocking call. The library bounds a request, but many calls retry theirs for ever."""

    def __init__(self, **configs: Any) -> None:
        super().__init__(**configs)
        self._call_seconds = configs["request_timeout_ms"] / 1000

    def run(self, call: Any, *arguments: Any, seconds: float | None = None) -> Any:
        async def bounded() -> Any:
            outcome = self.call_soon_with_future(call, *arguments)
            await self.first_of([outcome], time.monotonic() + (seconds or self._call_seconds))
            if not outcome.is_done:
                raise KafkaTimeoutError("Kafka did not answer in time.")
            return await outcome

        return super().run(bounded)

    async def first_of(self, futures: Sequence[Any], until: float) -> None:
        """Wait until one of the futures has ended, either way, or until the time has come."""
        woken = Future()

        def wake(_: object = None) -> None:
            if not woken.is_done:
                woken.success(None)

        timer = self.call_at(until, wake)
        for future in futures:
            future.add_both(wake)
        await woken
        self.cancel(timer)


class Metadata(ClusterMetadata):  # type: ignore[misc]
    _known_broker_failed = False

    def request_update(self) -> Any:
        """Wake the loop once for an update. A producer that lacks a leader asks whenever it is woken."""
        with self._lock:
            if self._need_update and self._future and not self._future.is_done:
                return self._future
        return super().request_update()

    async def _do_refresh_metadata(self, node_id: object) -> None:
        """When a known broker fails to answer, ask a bootstrap host next. The library would never do so.

        Just after an outage, Kafka names only the nodes that are back. If they then fail, the client knows
        of no other. The known brokers still get every second try, which finds one that has come back.
        """
        falls_back, self._known_broker_failed = self._known_broker_failed and node_id is None, False
        host = await self._manager.unlisted_bootstrap_host() if falls_back else None
        try:
            await super()._do_refresh_metadata(host or node_id)
        except KafkaError:
            self._known_broker_failed = host is None and node_id is None
            raise
        finally:
            if host:
                self._manager.close(host)


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, loop: Loop, tls_context: Callable[[], ssl.SSLContext], **configs: Any) -> None:
        setup_ms = min(
            configs["request_timeout_ms"], self.DEFAULT_CONFIG["socket_connection_setup_timeout_ms"]
        )
        super().__init__(
            loop,
            **configs,
            socket_connection_setup_timeout_ms=setup_ms,
            socket_connection_setup_timeout_max_ms=configs["request_timeout_ms"],
        )
        self._tls_context = tls_context
        self._attempts: Counter[tuple[str, int]] = Counter()
        # The library drops this option on the way, so a broker could make a topic with its own defaults.
        self.cluster = Metadata(
            bootstrap_servers=configs["bootstrap_servers"], allow_auto_create_topics=False
        )
        self.cluster.attach(self)

    def bootstrap(self, timeout_ms: float, refresh: bool = True) -> None:
        """Learn the cluster from whichever host answers first, and connect to a broker that answers too."""
        seconds = timeout_ms / 1000
        self._net.run(self.bootstrap_async, timeout_ms, refresh, seconds=seconds + 1)
        brokers = [broker.node_id for broker in self.cluster.brokers()]
        if len(brokers) > 1:  # Otherwise the first request could go to a frozen one.
            with suppress(KafkaError):
                self._net.run(self._first_to_answer, brokers, time.monotonic() + seconds)

    def least_loaded_node(self) -> Any:
        """Prefer a broker that is known to answer, and keep to one, since another may be behind it."""
        ready = [
            (len(connection.in_flight_requests), node.node_id)
            for node in self.cluster.brokers()
            if (connection := self._conns.get(node.node_id))
            and connection.connected
            and not connection.paused
        ]
        return min(ready)[-1] if ready else super().least_loaded_node()

    async def unlisted_bootstrap_host(self) -> Any:
        """Connect to a bootstrap host that is not among the known brokers, if one answers.

        A known one may greet us and then answer nothing else, as when its request threads are stuck.
        """
        known = {(broker.host, broker.port) for broker in self.cluster.brokers()}
        unlisted = (host for host in self.cluster.bootstrap_brokers() if (host.host, host.port) not in known)
        hosts, chosen = [host.node_id for host in unlisted], None
        with suppress(KafkaError):
            seconds = self.config["socket_connection_setup_timeout_ms"] / 1000
            chosen = await self._first_to_answer(hosts, time.monotonic() + seconds)
        for host in hosts:
            if host != chosen:
                self.close(host)
        return chosen

    def close(self, node_id: object = None, timeout_ms: float | None = None) -> None:
        if node_id is None:
            # An orderly close would go on writing what is unsent, and hold its socket until it had.
            self.closed = True
            self.cluster.closed = True
            for connection in list(self._conns.values()):
                connection.close(KafkaConnectionError("The client is closed."))
        else:
            super().close(node_id, timeout_ms)

    async def _do_bootstrap(self, deadline: float) -> bool:
        hosts = [host.node_id for host in self.cluster.bootstrap_brokers()]
        while not self.closed and time.monotonic() < deadline:
            try:
                host = await self._first_to_answer(hosts, deadline)
                metadata, now = self.call_soon(self.cluster.refresh_metadata, host), time.monotonic()
                await self._net.first_of([metadata], now + (deadline - now) / len(hosts))
                if not metadata.is_done and len(hosts) > 1:
                    hosts.remove(host)
            except KafkaError as error:
                if failure_class(error) != UNAVAILABLE:
                    raise
            finally:
                for each in self.cluster.bootstrap_brokers():
                    self.close(each.node_id)
            if self.cluster.brokers():
                self.cluster.start_refresh_loop()
                return True
            await self._net.sleep(RETRY_SECONDS)
        raise KafkaTimeoutError("No bootstrap server answered in time.")

    async def _first_to_answer(self, nodes: Sequence[Any], deadline: float) -> Any:
        """Try one node after another, giving up on none. If none answers, raise the clearest reason."""
        untried = [node for node in random.sample(nodes, len(nodes)) if not self.connection_delay(node)]
        tried: dict[Any, Any] = {}
        while (now := time.monotonic()) < deadline:
            if untried:
                node = untried.pop()
                connection = self.get_connection(node, (deadline - now) * 1000, refresh_metadata_on_err=False)
                tried[node] = connection.init_future
            if waiting := [attempt for attempt in tried.values() if not attempt.is_done]:
                await self._net.first_of(waiting, min(deadline, now + HEAD_START_SECONDS))
            for node, attempt in tried.items():
                if attempt.succeeded():
                    return node
            if not untried and all(attempt.is_done for attempt in tried.values()):
                break
        errors = [attempt.exception for attempt in tried.values() if attempt.failed()]
        refusals = (error for error in errors if failure_class(error) != UNAVAILABLE)
        raise next(refusals, KafkaConnectionError("No broker answered."))

    async def _connect(
        self, node: Any, connection: Any, reset_backoff_on_connect: bool, timeout_at: float
    ) -> None:
        """Back off from a broker that accepts a connection and then fails, as from one that refuses it."""
        if self.closed:
            connection.close()
            return
        await super()._connect(node, connection, reset_backoff_on_connect=False, timeout_at=timeout_at)
        if connection.init_future.succeeded():
            self.reset_backoff(node.node_id)
        elif not self.connection_delay(node.node_id):
            self.update_backoff(node.node_id)

    async def _build_transport(self, node: Any, timeout_at: float) -> Any:
        try:
            opened = await self._open_socket(node.host, node.port, timeout_at)
            if not self.ssl_enabled:
                return Transport(self._net, opened, host=node.host)
            with opened:  # Wrapping takes its descriptor away, so this closes it only if that fails.
                transport = TlsTransport(self._net, opened, host=node.host, ssl_context=self._tls_context())
            await transport.handshake_by(timeout_at)
        except (OSError, ValueError, OverflowError, CertificateError) as error:
            # The library's loops live through its own errors alone.
            raise KafkaConnectionError(error) from None
        return transport

    async def _open_socket(self, host: str, port: int, timeout_at: float) -> socket.socket:
        """Share the time among a name's addresses, and begin with another of them at each attempt."""
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        first = self._attempts[host, port] % len(addresses)
        self._attempts[host, port] += 1
        for tried, (family, kind, protocol, _, address) in enumerate(addresses[first:] + addresses[:first]):
            now = time.monotonic()
            until = now + (timeout_at - now) / (len(addresses) - tried)
            with suppress(OSError, KafkaError), socket.socket(family, kind, protocol) as attempt:
                attempt.setblocking(False)
                for option in self.config["socket_options"]:
                    attempt.setsockopt(*option)
                await KafkaNetSocket().sock_connect(self._net, attempt, address, timeout_at=until)
                opened = socket.socket(fileno=attempt.detach())
                opened.setblocking(False)
                return opened
        raise KafkaConnectionError("No address of the host took the connection.")


class Transport(KafkaTCPTransport):  # type: ignore[misc]
    def _sock_recv(self) -> tuple[bytes, Exception | None]:
        """Keep a reply that arrives with the hang-up, as a refused login's does. The next read meets that."""
        received, error = super()._sock_recv()
        return received, None if received else error


class TlsTransport(Transport, KafkaSSLTransport):  # type: ignore[misc]
    async def handshake_by(self, deadline: float) -> None:
        try:
            while True:
                try:
                    self._sock.do_handshake()
                except ssl.SSLWantReadError:
                    await self._net.wait_read(self._sock, deadline)
                except ssl.SSLWantWriteError:
                    await self._net.wait_write(self._sock, deadline)
                else:
                    return
        except BaseException:
            self.abort()
            raise
