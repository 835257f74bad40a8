"""CHAOS: heavy traffic from both sides, under every kind of fault."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

import msgspec

from timetabler_bridge.acceptance.checker.facts import RequestRow
from timetabler_bridge.acceptance.errors import AcceptanceError, expect
from timetabler_bridge.acceptance.phase2.actions import await_quiet, begin
from timetabler_bridge.acceptance.phase2.outages import Outages, Proof
from timetabler_bridge.acceptance.phase2.teaching_traffic import TeachingTraffic
from timetabler_bridge.acceptance.phase2.traffic import Traffic
from timetabler_bridge.acceptance.relay import Fault, Leg
from timetabler_bridge.acceptance.replicas import await_in_sync
from timetabler_bridge.acceptance.runner import Run
from timetabler_bridge.acceptance.target import Target
from timetabler_bridge.acceptance.witnesses import inspect

# Every process that makes or carries a reservation, a command or an echo.
PROCESSES = (
    "web",
    "commands",
    "adapter",
    "booking-web",
    "publisher",
    "booking-publisher",
    "booking-worker",
    "worker",
)
CARRIERS = ("booking-publisher", "commands", "publisher", "adapter")  # Of every booking, through Kafka.
TOPICS = ("booking-commands", "change-sets")
# The setting that counts each kind of outage, and what that kind may befall.
OUTAGES: dict[str, tuple[str, tuple[str, ...]]] = {
    "leader_losses": ("leader_loss", TOPICS),
    "quorum_losses": ("quorum_loss", TOPICS),
    "redis_stops": ("redis_stop", ("redis",)),
    "kafka_partitions": ("kafka_partition", CARRIERS),
    "database_partitions": ("database_partition", (*CARRIERS, "web", "booking-web")),
}
LEAST_CLUSTER = 3
LEGS: tuple[Leg, ...] = ("request", "reply")
OPERATIONS = ("reserve", "confirm", "reservation", None)  # Traffic calls each of these all the time.
# A command may be overtaken by a later one, by an edit, by a change of parts, or by a closure.
REJECTIONS = ("superseded", "edited_in_timetabler", "claims_differ", "resource_closed")
FAULTS_FILE = "faults.jsonl"
POLL_SECONDS = 0.1


class Trouble(NamedTuple):
    kind: str
    subject: str | None
    seconds: float = 0


def chaos(run: Run) -> None:
    """Faults fall due as the operations go by, and traffic goes on until the last of them is over.

    The first and last tenths have no fault and start from rest, so only the history between them differs.
    """
    traffic, client = TeachingTraffic(run), begin(run)[0]
    tenth = max(1, run.setting("operations") // 10)
    goal = run.setting("operations") - tenth
    lanes, done = plan_trouble(run.record.plan.settings), list[str]()
    outages = Outages(run, traffic)
    troubled, varied = threading.Event(), threading.Event()

    def time_a_tenth(name: str) -> None:
        operations, accepted = traffic.operations, traffic.accepted
        seconds = traffic.drive(traffic.clients(operations + tenth))
        rate = round(60 * (traffic.operations - operations) / seconds)
        run.note(**{f"{name}_tenth_per_minute": rate, f"{name}_tenth_accepted": traffic.accepted - accepted})

    def cause(lane: Sequence[Trouble]) -> None:
        for number, trouble in enumerate(lane, 1):
            due = tenth + (goal - tenth) * number // (len(lane) + 1)
            if not _await(traffic, partial(traffic.has_reached, due)):
                return
            began = traffic.operations
            troubled.set()
            try:
                proof = _inflict(run, traffic, outages, trouble)
            except AcceptanceError as error:
                raise AcceptanceError(f"In a {trouble.kind} of {trouble.subject}: {error}") from error
            done.append(trouble.kind)
            span = {"operations": [began, traffic.operations]}
            run.folder.append(FAULTS_FILE, trouble._asdict() | span | proof)

    def vary() -> None:
        if _await(traffic, lambda: troubled.is_set() or not any(lanes)):
            traffic.make_each_rare_change()
            varied.set()

    traffic.add_term()
    time_a_tenth("first")
    before = traffic.rare_changes
    clients = traffic.clients(goal, lambda: len(done) == run.setting("faults") and varied.is_set())
    try:
        traffic.drive([*clients, vary, *(partial(cause, lane) for lane in lanes)])
    finally:
        run.note(faults=len(done), **{f"faults_{kind}": count for kind, count in Counter(done).items()})
    applied = {name: count - before[name] for name, count in traffic.rare_changes.items()}
    run.note(**{f"{name}_among_faults": count for name, count in applied.items()})
    expect("The changes that were never applied", [name for name in applied if not applied[name]], [])
    await_in_sync(run.target, run.before[0].topics.values())
    await_quiet(run, client)
    time_a_tenth("last")
    await_quiet(run, client)
    run.note(**_rejections(run, client.scope))


def impossible_outages(target: Target) -> list[str]:
    """Name the settings of the outages that a target has no means to suffer."""
    can_lose_nodes = target.can_halt and len(target.kafka_nodes) >= LEAST_CLUSTER
    possible = {
        "leader_losses": can_lose_nodes,
        "quorum_losses": can_lose_nodes,
        "kafka_partitions": "kafka" in target.divertible,
        "database_partitions": "postgres" in target.divertible,
    }
    return [name for name, can in possible.items() if not can]


def plan_trouble(settings: dict[str, int | str]) -> tuple[list[Trouble], list[Trouble]]:
    """Return the faults of processes and services, and those of the ports, each in the seed's order."""
    random = Random(f"{settings['seed']}/faults")
    faults, kills, brokers, databases, longest = (
        int(settings[name])
        for name in ("faults", "kills", "broker_restarts", "database_restarts", "longest_fault_seconds")
    )
    if (light := faults - kills - brokers - databases - sum(int(settings[name]) for name in OUTAGES)) < 0:
        raise AcceptanceError("faults must be at least the kills, restarts and outages together.")

    def seconds(number: int) -> float:
        """Most faults are short. Each fifth outlasts a lease, or a consumer's place in its group."""
        return longest if number % 5 == 4 else round(random.uniform(0.3, min(2, longest)), 1)

    victims = random.sample(PROCESSES, len(PROCESSES))
    processes = [Trouble("kill", victims[n % len(victims)]) for n in range(kills)]
    processes += [Trouble("freeze", victims[-n % len(victims)], seconds(n)) for n in range(light * 2 // 5)]
    for service, count in (("kafka", brokers), ("postgres", databases)):
        processes += [Trouble("crash" if n % 2 else "restart", service) for n in range(count)]
    for name, (kind, subjects) in OUTAGES.items():
        turns = islice(cycle(random.sample(subjects, len(subjects))), int(settings[name]))
        length = 0 if kind == "leader_loss" else int(settings["outage_seconds"])
        processes += [Trouble(kind, subject, length) for subject in turns]
    kinds = [f"{harm}_{leg}" for harm in ("drop", "delay") for leg in LEGS]
    ports = [
        Trouble(kinds[n % len(kinds)], random.choice(OPERATIONS), seconds(n))
        for n in range(faults - len(processes))
    ]
    return random.sample(processes, len(processes)), random.sample(ports, len(ports))


def _rejections(run: Run, scope: str) -> dict[str, int]:
    """Count the step's booking requests that were accepted and then turned down, by Timetabler's reason."""
    stored = inspect(run.target, "booking", [scope]).scopes[scope]["requests"]
    rows = (row for row in msgspec.convert(stored, list[RequestRow]) if row.booking.startswith(run.step_id))
    reasons = Counter(row.reason for row in rows if row.outcome == "rejected")
    expect(
        "The reasons for a rejection that the traffic does not explain", reasons.keys() - REJECTIONS, set()
    )
    return {f"rejected_{reason}": reasons[reason] for reason in REJECTIONS}


def _inflict(run: Run, traffic: Traffic, outages: Outages, trouble: Trouble) -> Proof:
    name = trouble.subject or ""
    match trouble.kind:
        case "leader_loss":
            return outages.lose_leader(name)
        case "quorum_loss":
            return outages.lose_quorum(name, trouble.seconds)
        case "redis_stop":
            return outages.stop_redis(trouble.seconds)
        case "kafka_partition":
            return outages.cut_off_kafka(name, trouble.seconds)
        case "database_partition":
            return outages.cut_off_database(name, trouble.seconds)
        case "restart":
            run.target.restart(name)
        case "kill" | "crash":
            if name == "postgres":
                run.inspect()
            run.target.kill(name)
        case "freeze":
            with run.target.frozen(name):
                traffic.stopped.wait(trouble.seconds)
        case _:
            with outages.ports:
                _disturb_calls(run, traffic, trouble)
    return {}


def _disturb_calls(run: Run, traffic: Traffic, trouble: Trouble) -> None:
    leg = LEGS[trouble.kind.endswith("reply")]
    if trouble.kind.startswith("drop"):
        fault = Fault(leg, trouble.subject, drop=True)
    else:
        fault = Fault(leg, trouble.subject, delay_seconds=trouble.seconds, most_calls=3)
    with run.relay.injecting(fault):
        _await(traffic, lambda: fault.struck)  # It counts only once it has met a call.
        traffic.stopped.wait(trouble.seconds)


def _await(traffic: Traffic, condition: Callable[[], object]) -> bool:
    while not condition():
        if traffic.stopped.wait(POLL_SECONDS):
            return False
    return True
