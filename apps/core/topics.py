"""The check of this installation's Kafka topics."""

from dataclasses import replace
from typing import Any

from django.conf import settings

# The least with which the loss of one broker loses no record and stops no write.
PRODUCTION_REPLICATION = 3
PRODUCTION_IN_SYNC_REPLICAS = 2


def topic_faults(admin: Any) -> list[str]:
    """Hold the topics to the settings, and in production to a floor as well. No full name is given."""
    wanted = settings.BRIDGE_KAFKA.topic_settings
    if settings.BRIDGE_ENVIRONMENT == "production":
        wanted = replace(
            wanted,
            replication=max(wanted.replication, PRODUCTION_REPLICATION),
            min_in_sync_replicas=max(wanted.min_in_sync_replicas, PRODUCTION_IN_SYNC_REPLICAS),
        )
    faults = wanted.faults(admin, settings.BRIDGE_TOPICS.values())
    return [f"{short}: {fault}" for short, name in settings.BRIDGE_TOPICS.items() for fault in faults[name]]
