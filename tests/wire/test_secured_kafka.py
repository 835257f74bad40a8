"""The TLS and SASL settings, against a second real broker that accepts nothing else."""

import secrets
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from django.core.management import CommandError
from kafka.errors import KafkaError

from apps.deployment.cluster import read_cluster
from tests.support import eventually, manage, read_topic
from tests.wire.faults import leaving_nothing_open
from timetabler_bridge.kafka import KafkaBroker, KafkaSettings, SendFailed, failure_class
from timetabler_bridge.launcher import services
from timetabler_bridge.launcher.home import HOST, State

pytestmark = pytest.mark.own_stack

SECURED = """
listeners=SASL_SSL://{broker},SSL://{mutual},CONTROLLER://{controller}
advertised.listeners=SASL_SSL://{broker},SSL://{mutual}
inter.broker.listener.name=SASL_SSL
listener.security.protocol.map=SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
listener.name.ssl.ssl.client.auth=required
auto.create.topics.enable=true
sasl.enabled.mechanisms=PLAIN
sasl.mechanism.inter.broker.protocol=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule \
required username="bridge" password="{password}" user_bridge="{password}";
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={certificate}
"""


@pytest.fixture(scope="module")
def listeners(make_identity, tmp_path_factory):
    """The settings for its two listeners. One asks for a password, and the other for a certificate."""
    folder, (certificate, key) = tmp_path_factory.mktemp("secured"), make_identity()
    (folder / "broker.pem").write_text(Path(key).read_text() + Path(certificate).read_text())
    state, password = State(split=False), secrets.token_hex(16)
    state.claim_ports()
    # No Redis runs here, so its port is free for the second listener.
    address, mutual, controller = map(state.address, ("kafka", "redis", "kafka-controller"))
    process = services._kafka(folder, state)
    places = {"broker": address, "mutual": mutual, "controller": controller, "folder": folder}
    with (folder / "kafka" / "server.properties").open("a") as properties:  # The later line wins.
        properties.write(SECURED.format(**places, password=password, certificate=certificate))
    with subprocess.Popen(process.command, cwd=process.folder, env=process.environment) as broker:
        try:
            eventually(
                lambda: broker.poll() is not None or services.service_answers("kafka", state), 180, 0.5
            )
            assert broker.poll() is None
            secured = KafkaSettings(address, "SASL_SSL", "PLAIN", "bridge", password, ca_file=certificate)
            eventually(lambda: is_up(secured))
            yield (
                secured,
                KafkaSettings(mutual, "SSL", ca_file=certificate, cert_file=certificate, key_file=key),
            )
        finally:
            broker.kill()


@pytest.fixture(autouse=True)
def _patiently(monkeypatch):
    """A cold broker can take seconds over a handshake. A refusal does not wait for this."""
    monkeypatch.setattr("timetabler_bridge.kafka.CONNECT_TIMEOUT_MS", 60_000)


def is_up(kafka):
    try:
        kafka.create_topics(["secured"], partitions=1)
    except KafkaError:  # The port opens before the first, slow handshake can be made.
        return False
    return True


def send(kafka, value):
    with closing(KafkaBroker(replace(kafka, send_timeout_seconds=60))) as broker:
        broker.send(topic="secured", key="scope", value=value, headers={"correlation_id": "c-1"})


def test_only_the_right_password_over_trusted_tls_reaches_the_broker(listeners, monkeypatch):
    secured, mutual = listeners
    send(secured, b"let in")

    with monkeypatch.context() as patch:
        patch.setattr("timetabler_bridge.kafka.CONNECT_TIMEOUT_MS", 1000)
        for fault in ({"sasl_password": "wrong"}, {"ca_file": ""}, {"security_protocol": "PLAINTEXT"}):
            with pytest.raises(SendFailed) as refused:
                send(replace(secured, **fault), b"kept out")
            assert str(refused.value).isidentifier()

    [record] = read_topic("secured", kafka=mutual)
    assert (record.key, record.value, record.headers) == (b"scope", b"let in", {"correlation_id": "c-1"})
    assert secured.sasl_password not in repr(secured)


@pytest.mark.parametrize(
    ("fault", "expected", "name"),
    [
        ("wrong password", "denied", "SaslAuthenticationFailedError"),
        ("wrong mechanism", "denied", "UnsupportedSaslMechanismError"),
        ("wrong authority", "certificate", "CertificateError"),
        ("wrong host name", "certificate", "CertificateError"),
        ("not a certificate", "certificate", "CertificateError"),
        ("no client certificate", "certificate", "CertificateError"),
        ("untrusted client certificate", "certificate", "CertificateError"),
    ],
)
def test_a_refusal_is_told_from_an_outage(fault, expected, name, listeners, make_identity, settings):
    (secured, mutual), stranger = listeners, make_identity()
    settings.BRIDGE_KAFKA = kafka = {
        "wrong password": replace(secured, sasl_password="wrong"),
        "wrong mechanism": replace(secured, sasl_mechanism="SCRAM-SHA-256"),
        "wrong authority": replace(secured, ca_file=stranger.certificate),
        "wrong host name": replace(
            secured, bootstrap_servers=secured.bootstrap_servers.replace(HOST, "localhost")
        ),
        "not a certificate": replace(secured, ca_file=__file__),
        "no client certificate": replace(mutual, cert_file="", key_file=""),
        "untrusted client certificate": replace(
            mutual, cert_file=stranger.certificate, key_file=stranger.key
        ),
    }[fault]

    with leaving_nothing_open():
        with pytest.raises(KafkaError) as refused:
            kafka.consumer()
        with pytest.raises(SendFailed, match=f"^{name}$"):
            send(kafka, b"kept out")
        with pytest.raises(CommandError, match=name):
            manage("create_topics")

    assert (failure_class(refused.value), read_cluster().broker_metadata) == (expected, expected)


def test_no_client_has_a_broker_make_a_topic_with_its_own_defaults(listeners):
    secured, _ = listeners
    with closing(secured.consumer()) as consumer:
        consumer.subscribe(["absent"])
        assert consumer.poll(timeout_ms=1000) == {}

    assert secured.create_topics(["absent"], partitions=1) == ["absent"]
