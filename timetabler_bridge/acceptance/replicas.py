"""Which of Kafka's nodes lead and follow, as the cluster itself says."""

from collections.abc import Collection
from contextlib import suppress

from timetabler_bridge.acceptance.checker.facts import Document
from timetabler_bridge.acceptance.client import wait_for
from timetabler_bridge.acceptance.target import Target

POLL_SECONDS = 0.5
TIMEOUT_SECONDS = 5


def await_leader(target: Target, topic: str, partition: int, *, besides: str = "") -> str:
    """Return the name of the node that leads a partition, once one other than `besides` does."""
    names = {id: name for name, id in target.kafka_nodes.items() if name != besides}
    found: list[str] = []

    def is_led() -> bool:
        described = _partitions(target, [topic]).get((topic, partition), {})
        if described.get("leader_id") in names:
            found.append(names[described["leader_id"]])
        return bool(found)

    wait_for(f"A leader for partition {partition} of {topic}", is_led, poll_seconds=POLL_SECONDS)
    return found[0]


def await_in_sync(target: Target, topics: Collection[str]) -> None:
    """Wait until every replica has caught up. Before then, the loss of one node may be that of quorum."""

    def is_in_sync() -> bool:
        partitions = _partitions(target, [*topics, "__consumer_offsets"]).values()
        return bool(partitions) and all(set(p["isr_nodes"]) == set(p["replica_nodes"]) for p in partitions)

    wait_for("The return of Kafka's replicas", is_in_sync, poll_seconds=POLL_SECONDS)


def _partitions(target: Target, topics: list[str]) -> dict[tuple[str, int], Document]:
    """Describe the topics' partitions, or none if the node that is asked does not answer."""
    from kafka.errors import KafkaError

    with suppress(KafkaError, OSError), target.kafka.admin(timeout_seconds=TIMEOUT_SECONDS) as admin:
        described = admin.describe_topics(topics)
        return {(t["name"], p["partition_index"]): p for t in described for p in t["partitions"]}
    return {}
