from django.conf import settings
from django.core.management.base import CommandError
from kafka.errors import InvalidReplicationFactorError, KafkaError

from apps.core.management.base import BridgeCommand
from apps.core.topics import topic_faults
from timetabler_bridge.kafka.failures import explain_failure


class Command(BridgeCommand):
    help = "Create the Kafka topics that are missing, and say what is unsafe about the others."

    def run(self, **_: object) -> object:
        kafka, topics = settings.BRIDGE_KAFKA, list(settings.BRIDGE_TOPICS.values())
        partitions = settings.BRIDGE_KAFKA_PARTITIONS
        try:
            with kafka.admin() as admin:
                created = kafka.topic_settings.create(admin, topics, partitions=partitions)
                faults = topic_faults(admin)
        except InvalidReplicationFactorError:
            raise CommandError(
                f"BRIDGE_KAFKA_REPLICATION is {kafka.replication}, and fewer brokers than that are running."
            ) from None
        except (KafkaError, OSError) as error:
            raise CommandError(f"Kafka refused or did not answer: {explain_failure(error)}") from None
        if faults:
            self.progress("Some topics are unsafe. In production, deploy refuses them.")
        return {"created": created, "topic_faults": faults}
