"""Topics are made as the settings say, and unsafe ones are reported, and refused in production."""

import uuid

import pytest
from django.core.management import CommandError
from kafka.admin import ConfigResource

from apps.core import topics as topic_check
from apps.core.models import Flags
from tests.rollout.test_deploy import _publisher_in_this_process, failed_deploy  # noqa: F401
from tests.support import eventually, manage

DAY = 24 * 3600


@pytest.fixture
def admin(settings):
    """A client for topics that are this test's own, and do not exist yet."""
    shared, prefix = settings.BRIDGE_TOPICS, f"test-{uuid.uuid4().hex[:10]}"
    settings.BRIDGE_TOPICS = {name: f"{prefix}.{name}.v1" for name in shared}
    settings.BRIDGE_KAFKA_PARTITIONS = 1
    with settings.BRIDGE_KAFKA.admin() as client:
        yield client
        client.delete_topics(list(settings.BRIDGE_TOPICS.values()), raise_errors=False)


@pytest.fixture
def production(settings, monkeypatch):
    """Production's rules, but for the number of brokers."""
    settings.BRIDGE_ENVIRONMENT = "production"
    monkeypatch.setattr(topic_check, "PRODUCTION_REPLICATION", 1)
    monkeypatch.setattr(topic_check, "PRODUCTION_IN_SYNC_REPLICAS", 1)


def configs_of(admin, name):
    described = admin.describe_configs([ConfigResource("TOPIC", name)])
    return {key: config["value"] for key, config in described["topic"][name].items()}


def test_topics_are_made_with_the_settings_and_owe_nothing_to_the_brokers_defaults(
    admin, settings, set_kafka
):
    set_kafka(retention_seconds=9 * DAY, max_payload_bytes=1_000_000)

    assert manage("create_topics") == {"created": sorted(settings.BRIDGE_TOPICS.values()), "topic_faults": []}

    for name in settings.BRIDGE_TOPICS.values():
        assert configs_of(admin, name).items() >= {
            ("cleanup.policy", "delete"),
            ("max.message.bytes", "1065536"),
            ("min.insync.replicas", "1"),
            ("retention.bytes", "-1"),
            ("retention.ms", "777600000"),
            ("unclean.leader.election.enable", "false"),
        }


def test_too_few_brokers_make_no_topic(admin, settings, set_kafka):
    set_kafka(replication=3, min_in_sync_replicas=2)

    with pytest.raises(CommandError, match="BRIDGE_KAFKA_REPLICATION is 3, and fewer brokers"):
        manage("create_topics")

    assert not set(settings.BRIDGE_TOPICS.values()) & set(admin.list_topics())


def test_each_unsafe_setting_of_any_topic_is_reported_and_refused(admin, settings, production, switch):
    switch(publication=True, activation_approved=True)
    manage("create_topics")
    assert "topics" in manage("deploy")["passed"]
    changes = {
        "change-sets": {"cleanup.policy": "compact,delete", "retention.ms": "-1"},
        "booking-commands": {"retention.ms": "604800000", "retention.bytes": "1000000000"},
        "engine-requests": {"max.message.bytes": "1048588", "min.insync.replicas": "2"},
        "engine-responses": {"unclean.leader.election.enable": "true"},
    }
    resources = [
        ConfigResource("TOPIC", settings.BRIDGE_TOPICS[name], each) for name, each in changes.items()
    ]
    admin.alter_configs(resources)
    expected = [
        "change-sets: cleanup.policy is compact,delete, and must be delete",
        "booking-commands: retention.ms is 604800000, and must be at least 2592000000",
        "booking-commands: retention.bytes is 1000000000, and must be -1",
        "engine-requests: max.message.bytes is 1048588, and must be at least 8454144",
        "engine-requests: min.insync.replicas is 2, which is more than its replication of 1",
        "engine-responses: unclean.leader.election.enable is true, and must be false",
    ]

    eventually(lambda: manage("kafka_diagnostic")["topic_faults"] == expected)

    assert manage("create_topics") == {"created": [], "topic_faults": expected}
    refused = failed_deploy()
    assert (refused["failed_step"], refused["topic_faults"]) == ("topics", expected)
    assert all(fault in refused["failure"] for fault in expected)
    assert not Flags.objects.filter(activation_approved=True, side="timetabler").exists()


def test_production_refuses_a_single_replica_even_if_the_settings_ask_for_it(settings):
    assert manage("deploy")["outcome"] == "stopped"
    settings.BRIDGE_ENVIRONMENT = "production"

    assert failed_deploy()["topic_faults"][:2] == [
        "change-sets: its replication is 1, and must be at least 3",
        "change-sets: min.insync.replicas is 1, and must be at least 2",
    ]


@pytest.mark.parametrize(
    ("fault", "message"), [("missing", "run create_topics"), ("down", "cannot be checked")]
)
def test_what_cannot_be_checked_stops_only_a_deployment_that_would_publish(
    fault, message, production, settings, set_kafka, closed_port, switch, monkeypatch
):
    if fault == "missing":
        settings.BRIDGE_TOPICS = settings.BRIDGE_TOPICS | {"engine-responses": "never-created"}
    else:
        monkeypatch.setattr("timetabler_bridge.kafka.CONNECT_TIMEOUT_MS", 100)
        set_kafka(bootstrap_servers=f"127.0.0.1:{closed_port}")
    assert manage("deploy")["outcome"] == "stopped"
    switch(publication=True, activation_approved=True)

    refused = failed_deploy()

    assert (refused["failed_step"], message in refused["failure"]) == ("topics", True)
