"""Calling the other side of a split site."""

import ssl
from collections.abc import Mapping
from typing import Any

import httpx
import msgspec

from timetabler_bridge.ports import SCOPE_HEADER, NoAnswer, Operation, Refusal

CONNECT_TIMEOUT_SECONDS = 2
# Below the servers' own limit, so that we never send on a connection that is being closed.
KEEP_ALIVE_SECONDS = 1.5
# A rejected token, a redirect or a proxy's error is not among these: they say nothing about the request.
REFUSAL_STATUSES = frozenset({400, 404, 409, 413})


class Peer:
    """One kept-alive client, which threads may share. It never retries: the caller knows what is safe."""

    def __init__(self, url: str, token: str, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._client = httpx.Client(
            base_url=f"{url.rstrip('/')}/api/v1/",
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            limits=httpx.Limits(max_connections=100, keepalive_expiry=KEEP_ALIVE_SECONDS),
            verify=ssl.create_default_context(),  # The system's authorities, or SSL_CERT_FILE.
            trust_env=False,  # The token must not pass through a proxy meant for other traffic.
        )

    def close(self) -> None:
        self._client.close()

    def call(
        self,
        operation: Operation,
        scope_key: str,
        body: bytes,
        headers: Mapping[str, str],
        patience: float = 1,
    ) -> Any:
        """Return the operation's reply or a `Refusal`, or raise `NoAnswer`. `patience` scales the wait."""
        seconds = self._timeout_seconds
        timeout = httpx.Timeout(seconds * patience, connect=min(seconds, CONNECT_TIMEOUT_SECONDS))
        headers = {**headers, SCOPE_HEADER: scope_key}
        try:
            response = self._client.post(operation.path, content=body, headers=headers, timeout=timeout)
        except httpx.HTTPError as error:
            raise NoAnswer(type(error).__name__) from None
        try:
            if response.status_code == httpx.codes.OK:
                return msgspec.json.decode(response.content, type=operation.reply)
            if response.status_code in REFUSAL_STATUSES:
                return _refusal(msgspec.json.decode(response.content, type=dict[str, Any]))
        except (msgspec.DecodeError, UnicodeError):
            raise NoAnswer(f"HTTP {response.status_code} with an unreadable body") from None
        raise NoAnswer(f"HTTP {response.status_code}")


def _refusal(problem: dict[str, Any]) -> Refusal:
    standard = ("title", "status", "code", "detail")
    details = {name: value for name, value in problem.items() if name not in standard}
    return msgspec.convert(problem | {"details": details}, Refusal)
