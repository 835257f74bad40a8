import pytest

from timetabler_bridge.launcher.environment import inherited_settings, process_environment
from timetabler_bridge.launcher.home import SIDES, State


@pytest.fixture
def split_state():
    state = State(split=True)
    state.claim_ports()
    return state


def test_limits_pass_through_but_another_deployment_does_not(monkeypatch, tmp_path, split_state):
    monkeypatch.setenv("BRIDGE_SOME_LIMIT", "7")
    for name in (
        "BRIDGE_DATABASE_URL",
        "BRIDGE_ENVIRONMENT",
        "BRIDGE_KAFKA_BOOTSTRAP_SERVERS",
        "BRIDGE_KAFKA_MIN_IN_SYNC_REPLICAS",
        "BRIDGE_KAFKA_REPLICATION",
        "BRIDGE_KAFKA_SASL_PASSWORD",
        "BRIDGE_PEER_URL",
        "BRIDGE_PUBLIC_URL",
        "BRIDGE_PUBLISHER_STOP_FILE",
        "BRIDGE_REDIS_CA_FILE",
        "BRIDGE_REDIS_URL",
        "CELERY_BROKER_URL",
        "PGHOSTADDR",
    ):
        monkeypatch.setenv(name, "of-the-site")
    split_state.settings = inherited_settings()

    environment = process_environment(tmp_path, split_state, "booking")

    assert environment["BRIDGE_SOME_LIMIT"] == "7"
    assert environment["BRIDGE_PUBLIC_URL"] == split_state.url("booking")
    assert "of-the-site" not in environment.values()


def test_the_sign_in_provider_reaches_both_sides(monkeypatch, tmp_path, split_state):
    given = {f"BRIDGE_OIDC_{name}": name for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")}
    with monkeypatch.context() as shell:
        for name, value in given.items():
            shell.setenv(name, value)
        split_state.settings = inherited_settings()

    for side in SIDES:
        assert given.items() <= process_environment(tmp_path, split_state, side).items()


@pytest.mark.parametrize("brokers", [1, 3])
def test_the_application_is_given_every_broker_and_a_replica_on_each(tmp_path, brokers):
    state = State(split=False, brokers=brokers)
    state.claim_ports()

    environment = process_environment(tmp_path, state, "all")

    assert len(environment["BRIDGE_KAFKA_BOOTSTRAP_SERVERS"].split(",")) == brokers
    assert environment["BRIDGE_KAFKA_REPLICATION"] == str(brokers)


def test_split_sides_share_only_kafka_and_the_peer_secret(tmp_path, split_state):
    timetabler, booking = (process_environment(tmp_path, split_state, side) for side in SIDES)

    for name in ("BRIDGE_DATABASE_URL", "BRIDGE_REDIS_URL", "PROMETHEUS_MULTIPROC_DIR"):
        assert timetabler[name] != booking[name]
    for name in ("BRIDGE_KAFKA_BOOTSTRAP_SERVERS", "BRIDGE_PEER_TOKEN"):
        assert timetabler[name] == booking[name]
    assert timetabler["BRIDGE_PEER_URL"] == split_state.peer_url("booking") != split_state.url("booking")
    assert booking["BRIDGE_PEER_URL"] == split_state.peer_url("timetabler")
