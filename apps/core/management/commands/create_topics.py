from django.conf import settings
from django.core.management.base import CommandError
from kafka.errors import KafkaError

from apps.core.management.base import BridgeCommand


class Command(BridgeCommand):
    help = "Create the Kafka topics that are missing, sized for the largest envelope."

    def run(self, **_: object) -> object:
        topics = list(settings.BRIDGE_TOPICS.values())
        try:
            created = settings.BRIDGE_KAFKA.create_topics(topics, partitions=settings.BRIDGE_KAFKA_PARTITIONS)
        except (KafkaError, OSError) as error:
            raise CommandError(f"Kafka refused or did not answer: {type(error).__name__}") from None
        return {"created": created}
