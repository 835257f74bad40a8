"""PostgreSQL, Redis and Kafka: their first-time set-up, command lines and readiness probes."""

import os
import pwd
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg import sql

from timetabler_bridge.launcher import downloads
from timetabler_bridge.launcher.environment import database_name, inherited_environment
from timetabler_bridge.launcher.home import HOST, KAFKA_NODES, State, write_private
from timetabler_bridge.launcher.output import LauncherError, run, step
from timetabler_bridge.launcher.supervision import Process

SERVICES = ("postgres", "redis", *KAFKA_NODES)
PROBE_TIMEOUT_SECONDS = 2
KAFKA_MAX_MESSAGE_BYTES = 16 * 1024 * 1024

# A small heap and the quick compiler alone: the broker shares a laptop with everything else.
JVM_OPTIONS = [
    "-Xms64m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSZ",
]
KAFKA_PROPERTIES = """\
process.roles=broker,controller
node.id={id}
listeners={listeners}
advertised.listeners={advertised}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RELAYED:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters={voters}
log.dirs=data
auto.create.topics.enable=false
message.max.bytes={max_bytes}
replica.fetch.max.bytes={max_bytes}
offsets.topic.num.partitions=1
default.replication.factor={replicas}
min.insync.replicas={in_sync}
offsets.topic.replication.factor={replicas}
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor={replicas}
transaction.state.log.min.isr={in_sync}
share.coordinator.state.topic.replication.factor={replicas}
share.coordinator.state.topic.min.isr={in_sync}
group.initial.rebalance.delay.ms=0
group.coordinator.append.linger.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
metadata.max.idle.interval.ms=0
num.network.threads=2
num.io.threads=2
background.threads=2
log.cleaner.dedupe.buffer.size=8388608
"""


def prepare_services(home: Path, state: State) -> list[Process]:
    """Download, initialise and configure whatever is missing, and say how to run each service."""
    nodes = (_kafka(home, state, node) for node in state.kafka_nodes)
    return [_postgres(home, state), _redis(home, state), *nodes]


def service_answers(name: str, state: State) -> bool:
    """Redis and Kafka open their port when ready; PostgreSQL opens its own during recovery."""
    try:
        if name == "postgres":
            connect(state).close()
        else:
            socket.create_connection((HOST, state.ports[name]), PROBE_TIMEOUT_SECONDS).close()
    except (OSError, psycopg.OperationalError):
        return False
    return True


def create_databases(state: State) -> None:
    with connect(state) as connection:
        existing = {name for (name,) in connection.execute("SELECT datname FROM pg_database")}
        for name in set(map(database_name, state.roles)) - existing:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))


def connect(state: State) -> psycopg.Connection:
    return psycopg.connect(
        state.database_url("postgres"),
        autocommit=True,
        connect_timeout=PROBE_TIMEOUT_SECONDS,
        sslmode="disable",
    )


def _postgres(home: Path, state: State) -> Process:
    server = downloads.conda_program(downloads.POSTGRESQL, "postgres")
    folder, run_as = home / "postgres", None
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        run_as = (nobody.pw_uid, nobody.pw_gid)
        if closed := [parent for parent in server.parents if not parent.stat().st_mode & 0o001]:
            raise LauncherError(
                f"PostgreSQL does not run as root, and other users cannot enter {closed[-1]}. "
                "Set BRIDGE_CACHE to a folder that every user can read."
            )
    if not folder.exists():
        with step("Creating the PostgreSQL cluster"), _built_aside(folder) as draft:
            _initdb(server.with_name("initdb"), draft, state.postgres_password, run_as)
    options = [
        f"--listen_addresses={HOST}",
        f"--port={state.ports['postgres']}",
        "--unix_socket_directories=",
        "--max_connections=300",
    ]
    command = [str(server), "-D", _data_directory(run_as), *options]
    # SIGINT is the fast shutdown; SIGTERM would wait for every client to leave.
    return Process("postgres", command, str(folder), inherited_environment(), run_as, "INT")


def _data_directory(run_as: tuple[int, int] | None) -> str:
    # PostgreSQL expands "." to a full path, which the unprivileged user may be unable to walk.
    return "/proc/self/cwd" if run_as else "."


def _initdb(initdb: Path, folder: Path, password: str, run_as: tuple[int, int] | None) -> None:
    options = ["--username=bridge", "--auth=scram-sha-256", "--pwfile=/dev/stdin"]
    options += ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin"]
    options += ["--builtin-locale=C.UTF-8", "--set=timezone=UTC"]
    identity = {}
    with tempfile.TemporaryFile("w+") as password_file:
        password_file.write(password)
        password_file.seek(0)
        if run_as:
            os.chown(folder, *run_as)
            os.chown(password_file.fileno(), *run_as)
            identity = {"user": run_as[0], "group": run_as[1], "extra_groups": ()}
        run(
            "create the PostgreSQL cluster",
            [initdb, "-D", _data_directory(run_as), *options],
            cwd=folder,
            stdin=password_file,
            env=inherited_environment(),
            **identity,
        )


def _redis(home: Path, state: State) -> Process:
    server = downloads.conda_program(downloads.REDIS, "redis-server")
    # Nothing is saved: Redis only carries wake-up calls, and sweeps make up for lost ones.
    write_private(
        home / "redis" / "redis.conf",
        f"bind {HOST}\nport {state.ports['redis']}\nrequirepass {state.redis_password}\n"
        'save ""\nlocale-collate C\n',
    )
    command = [str(server), "redis.conf"]
    return Process("redis", command, str(home / "redis"), inherited_environment())


def _kafka(home: Path, state: State, node: str = KAFKA_NODES[0]) -> Process:
    java = [str(downloads.java()), *JVM_OPTIONS, "-cp", downloads.kafka_classpath()]
    folder, properties = home / node, _kafka_properties(state, node)
    if not folder.exists():
        with step(f"Formatting the storage of {node}"), _built_aside(folder) as draft:
            (draft / "server.properties").write_text(properties)
            options = ["--config=server.properties", f"--cluster-id={state.kafka_cluster_id}"]
            tool = [*java, "kafka.tools.StorageTool", "format", *options]
            run("format Kafka's storage", tool, cwd=draft)
    (folder / "server.properties").write_text(properties)
    command = [*java, "kafka.Kafka", "server.properties"]
    return Process(node, command, str(folder), inherited_environment())


def _kafka_properties(state: State, node: str) -> str:
    """Every node is both a broker and a voter, and holds a replica of everything."""
    ids = state.kafka_nodes
    advertised = [f"PLAINTEXT://{state.address(node)}"]
    listeners = [*advertised, f"CONTROLLER://{state.address(f'{node}-controller')}"]
    if state.brokers > 1:
        # A client goes wherever the brokers tell it to, so it stays behind an acceptance run's relay only
        # if they give it the relay's addresses.
        listeners.append(f"RELAYED://{state.address(f'{node}-relayed')}")
        advertised.append(f"RELAYED://{state.address(f'{node}-relay')}")
    return KAFKA_PROPERTIES.format(
        id=ids[node],
        listeners=",".join(listeners),
        advertised=",".join(advertised),
        voters=",".join(f"{id}@{state.address(f'{name}-controller')}" for name, id in ids.items()),
        replicas=state.brokers,
        in_sync=state.brokers // 2 + 1,
        max_bytes=KAFKA_MAX_MESSAGE_BYTES,
    )


@contextmanager
def _built_aside(folder: Path) -> Iterator[Path]:
    """Give a folder its name only once it is complete, so an interrupted set-up starts again."""
    draft = folder.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    yield draft
    draft.rename(folder)
