"""A home is the folder that holds one stack's data, logs, ports and generated secrets."""

import base64
import os
import random
import secrets
import socket
import uuid
from pathlib import Path

import msgspec
import platformdirs

from timetabler_bridge.launcher.output import LauncherError, console
from timetabler_bridge.paths import cache_dir, locked

HOST = "127.0.0.1"
SIDES = ("timetabler", "booking")
KAFKA_NODES = ("kafka", "kafka-2", "kafka-3")
BROKER_COUNTS = (1, 3)  # Two nodes could not lose one and keep a majority.
# Below the range of outgoing connections, one of which could take a port during a restart.
PORT_RANGE = range(20_000, 32_000)
REMEMBERED_PORTS = 1_000


def _secret() -> str:
    return secrets.token_hex(32)


def _cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class State(msgspec.Struct):
    """What a home remembers between runs."""

    split: bool
    ports: dict[str, int] = {}
    settings: dict[str, str] = {}
    secret_key: str = msgspec.field(default_factory=_secret)
    postgres_password: str = msgspec.field(default_factory=_secret)
    redis_password: str = msgspec.field(default_factory=_secret)
    metrics_token: str = msgspec.field(default_factory=_secret)
    peer_token: str = msgspec.field(default_factory=_secret)
    brokers: int = 1
    kafka_cluster_id: str = msgspec.field(default_factory=_cluster_id)

    def __post_init__(self) -> None:
        if self.brokers not in BROKER_COUNTS:
            raise ValueError(f"A stack has 1 or 3 brokers, not {self.brokers}")

    @property
    def kafka_nodes(self) -> dict[str, int]:
        """The name of each of Kafka's processes, and its node id."""
        return {name: id for id, name in enumerate(KAFKA_NODES[: self.brokers], 1)}

    @property
    def services(self) -> tuple[str, ...]:
        return ("postgres", "redis", *self.kafka_nodes)

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(map(self.address, self.kafka_nodes))

    @property
    def roles(self) -> tuple[str, ...]:
        return SIDES if self.split else ("all",)

    def role(self, side: str | None) -> str:
        """Return the role that serves a side."""
        if not self.split:
            return "all"
        if side not in SIDES:
            raise LauncherError("This stack is split. Choose --side timetabler or --side booking.")
        return side

    def address(self, listener: str) -> str:
        return f"{HOST}:{self.ports[listener]}"

    def url(self, side: str | None) -> str:
        return f"http://{self.address(self.role(side))}"

    def peer_address(self, role: str) -> str:
        """Return where a side takes the other's calls. An earlier release's stack has only the one port."""
        return self.address(f"{role}-peer" if f"{role}-peer" in self.ports else role)

    def peer_url(self, role: str) -> str:
        return f"http://{self.peer_address(role)}"

    def database_url(self, database: str) -> str:
        return f"postgresql://bridge:{self.postgres_password}@{self.address('postgres')}/{database}"

    def redis_url(self, number: int) -> str:
        return f"redis://:{self.redis_password}@{self.address('redis')}/{number}"

    def claim_ports(self) -> None:
        """Give each listener a port. It keeps that port unless another program has taken it."""
        uses = ("controller", "relayed", "relay") if self.brokers > 1 else ("controller",)
        further = [f"{node}-{use}" for node in self.kafka_nodes for use in uses]
        further += [f"{side}-peer" for side in SIDES if self.split]
        for listener in (*self.services, *further, *self.roles):
            previous = self.ports.get(listener)
            if previous and _is_free(previous):
                continue
            self.ports[listener] = port = reserve_port(besides=set(self.ports.values()))
            if previous:
                console.print(f"Another program uses port {previous}, so {port} takes its place.")


def default_home() -> Path:
    return Path(os.environ.get("BRIDGE_HOME") or platformdirs.user_data_path("timetabler-bridge"))


def load_state(home: Path) -> State | None:
    path = home / "stack.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=State)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise LauncherError(f"{path} is damaged: {error}") from error


def save_state(home: Path, state: State) -> None:
    write_private(home / "stack.json", msgspec.json.format(msgspec.json.encode(state)).decode())


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, with one that only its owner can read."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_text(text)
    draft.replace(path)


def reserve_port(*, besides: set[int]) -> int:
    """Choose a free port that was not given out lately, since a stack binds its ports only seconds later."""
    record = cache_dir() / "recent-ports"
    with locked(record):
        recent = record.read_text().split()
        candidates = random.SystemRandom().sample(PORT_RANGE, len(PORT_RANGE))
        port = next(p for p in candidates if p not in besides and str(p) not in recent and _is_free(p))
        record.write_text("\n".join([*recent, str(port)][-REMEMBERED_PORTS:]))
    return port


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
