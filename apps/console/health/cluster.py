"""What Kafka says of our topics, of the brokers that hold them, and of each consumer's place in them."""

import time
from typing import Any

from django.conf import settings

from apps.console.health.evidence import AVAILABLE, Kafka, Lag
from timetabler_bridge.kafka import failure_class

REQUEST_SECONDS = 2
LATEST, EARLIEST, NO_OFFSET = -1, -2, -1


def consumers_here() -> dict[str, str]:
    """Give the topic of each consumer that this installation runs."""
    consumers = settings.BRIDGE_CONSUMERS.items()
    sides = settings.BRIDGE_SIDES
    return {name: settings.BRIDGE_TOPICS[topic] for name, (side, topic, _) in consumers if side in sides}


def inspect_cluster() -> Kafka:
    from kafka.errors import KafkaError  # Slow to import.

    try:
        with settings.BRIDGE_KAFKA.admin(timeout_seconds=REQUEST_SECONDS) as admin:
            return _inspect(admin)
    except (KafkaError, OSError) as error:
        return Kafka(failure_class(error))


def _inspect(admin: Any) -> Kafka:
    from kafka.errors import TopicAuthorizationFailedError

    # Resource Booking's login need have no right to the Scheduling Engine's topics.
    is_engines = "timetabler" in settings.BRIDGE_SIDES
    names = [topic for name, topic in settings.BRIDGE_TOPICS.items() if is_engines or "engine" not in name]
    topics = admin.describe_topics(names)
    if any(topic["error_code"] == TopicAuthorizationFailedError.errno for topic in topics):
        raise TopicAuthorizationFailedError()
    partitions = {topic["name"]: topic["partitions"] for topic in topics}
    if missing := sorted(name for name in names if not partitions.get(name)):
        return Kafka(AVAILABLE, missing_topics=missing)
    every = [partition for found in partitions.values() for partition in found]
    # With no quorum, nobody is left to take a dead broker off the lists. So each is asked itself.
    in_sync = {broker for each in every for broker in each["isr_nodes"]}
    answering = {broker for broker in in_sync if _answers(admin, broker)}
    copies = [(set(each["replica_nodes"]), answering.intersection(each["isr_nodes"])) for each in every]
    absent = sorted({broker for wanted, live in copies for broker in wanted - live})
    needed = settings.BRIDGE_KAFKA.min_in_sync_replicas
    if any(len(live) < min(needed, len(wanted)) for wanted, live in copies):
        return Kafka(AVAILABLE, absent_brokers=absent, takes_writes=False)
    if any(each["leader_id"] not in answering for each in every):  # Kafka is about to choose another.
        return Kafka(AVAILABLE, absent_brokers=absent)
    return Kafka(AVAILABLE, absent_brokers=absent, lags=_lags(admin, partitions))


def _answers(admin: Any, broker: int) -> bool:
    from kafka.errors import KafkaError

    try:
        admin.get_broker_version_data(broker)
    except (KafkaError, OSError):
        return False
    return True


def _lags(admin: Any, partitions: dict[str, list[Any]]) -> dict[str, Lag]:
    """Kafka finds the first record that is newer than the limit. Unread ones before it are overdue."""
    from kafka import TopicPartition

    from apps.core.consumers.loop import group_of

    parts = {
        name: [TopicPartition(topic, each["partition_index"]) for each in partitions[topic]]
        for name, topic in consumers_here().items()
    }
    every = [part for found in parts.values() for part in found]
    limit_ms = int((time.time() - settings.BRIDGE_LAG_ALERT_SECONDS) * 1000)
    oldest, end, recent = (
        {part: at.offset for part, at in admin.list_partition_offsets(dict.fromkeys(every, when)).items()}
        for when in (EARLIEST, LATEST, limit_ms)
    )
    committed = admin.list_group_offsets({group_of(name): found for name, found in parts.items()})

    def lag(name: str) -> Lag:
        unread = overdue = 0
        for part in parts[name]:
            position = max(committed[group_of(name)][part].offset, oldest[part])
            unread += max(end[part] - position, 0)
            overdue += max((end[part] if recent[part] == NO_OFFSET else recent[part]) - position, 0)
        return Lag(unread, overdue)

    return {name: lag(name) for name in parts}
