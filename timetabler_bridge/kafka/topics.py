"""How our topics must be set up, and what is unsafe about those that a cluster has."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

UNLIMITED = -1
MISSING = "it does not exist, so run create_topics"


@dataclass(frozen=True)
class TopicSettings:
    """What a topic is made with. An existing one may have more of anything, but no less."""

    replication: int
    min_in_sync_replicas: int
    retention_seconds: int
    max_record_bytes: int

    def create(self, admin: Any, names: Iterable[str], *, partitions: int) -> list[str]:
        from kafka.errors import TopicAlreadyExistsError

        configs = {
            "cleanup.policy": "delete",
            "max.message.bytes": str(self.max_record_bytes),
            "min.insync.replicas": str(self.min_in_sync_replicas),
            "retention.bytes": str(UNLIMITED),
            "retention.ms": str(self.retention_seconds * 1000),
            "unclean.leader.election.enable": "false",
        }
        options = {"num_partitions": partitions, "replication_factor": self.replication, "configs": configs}
        created = []
        for name in sorted(set(names) - set(admin.list_topics())):
            with suppress(TopicAlreadyExistsError):  # The other side got there first.
                admin.create_topics({name: options})
                created.append(name)
            admin.wait_for_topics([name])
        return created

    def faults(self, admin: Any, names: Iterable[str]) -> dict[str, list[str]]:
        """Say what is unsafe about each topic, in words that hold no name. Asking creates none."""
        from kafka.admin import ConfigResource
        from kafka.errors import UnknownTopicOrPartitionError, for_code

        faults = {}
        for topic in admin.describe_topics(list(names)):
            name, error = topic["name"], for_code(topic["error_code"])
            if error is UnknownTopicOrPartitionError:
                faults[name] = [MISSING]
                continue
            if not topic["partitions"]:
                raise error
            described = admin.describe_configs([ConfigResource("TOPIC", name)], config_filter="all")
            configs = {key: config["value"] for key, config in described["topic"][name].items()}
            replicas = min(len(partition["replica_nodes"]) for partition in topic["partitions"])
            faults[name] = list(self._shortfalls(replicas, configs))
        return faults

    def _shortfalls(self, replicas: int, configs: Mapping[str, str]) -> Iterator[str]:
        if replicas < self.replication:
            yield f"its replication is {replicas}, and must be at least {self.replication}"
        if not configs:  # The library hides the broker's refusal.
            yield "its settings cannot be read, which takes the right DescribeConfigs"
            return
        for key, least in (
            ("min.insync.replicas", self.min_in_sync_replicas),
            ("retention.ms", self.retention_seconds * 1000),
            ("max.message.bytes", self.max_record_bytes),
        ):
            if (found := configs.get(key)) is None or UNLIMITED != int(found) < least:
                yield f"{key} is {found or 'unknown'}, and must be at least {least}"
        if (in_sync := int(configs.get("min.insync.replicas") or 0)) > replicas:
            yield f"min.insync.replicas is {in_sync}, which is more than its replication of {replicas}"
        for key, safe in (
            ("cleanup.policy", "delete"),  # Compaction would keep only each scope's last record.
            ("retention.bytes", str(UNLIMITED)),  # A cap on size drops records however new they are.
            ("unclean.leader.election.enable", "false"),
        ):
            if (found := configs.get(key)) != safe:
                yield f"{key} is {found or 'unknown'}, and must be {safe}"
