"""The TLS and SASL settings, against a second real broker that accepts nothing else."""

import secrets
import subprocess
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from kafka.errors import KafkaError

from tests.support import eventually, read_topic
from timetabler_bridge.kafka import KafkaBroker, KafkaSettings, SendFailed
from timetabler_bridge.launcher import services
from timetabler_bridge.launcher.home import HOST, State

SECURED = """
listeners=SASL_SSL://{broker},CONTROLLER://{controller}
advertised.listeners=SASL_SSL://{broker}
inter.broker.listener.name=SASL_SSL
listener.security.protocol.map=SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
sasl.mechanism.inter.broker.protocol=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule \
required username="bridge" password="{password}" user_bridge="{password}";
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/certificate.pem
"""


@pytest.fixture
def secured(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = f"req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=broker -addext subjectAltName=IP:{HOST}"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    (tmp_path / "broker.pem").write_text(key.read_text() + certificate.read_text())
    state, password = State(split=False), secrets.token_hex(16)
    state.claim_ports()
    address = state.address("kafka")
    process = services._kafka(tmp_path, state)
    with (tmp_path / "kafka" / "server.properties").open("a") as properties:  # The later line wins.
        controller = state.address("kafka-controller")
        properties.write(
            SECURED.format(broker=address, controller=controller, password=password, folder=tmp_path)
        )
    with subprocess.Popen(process.command, cwd=process.folder, env=process.environment) as broker:
        try:
            eventually(
                lambda: broker.poll() is not None or services.service_answers("kafka", state), 180, 0.5
            )
            assert broker.poll() is None
            yield KafkaSettings(address, "SASL_SSL", "PLAIN", "bridge", password, ca_file=str(certificate))
        finally:
            broker.kill()


def send(kafka, value):
    with closing(KafkaBroker(kafka)) as broker:
        broker.send(topic="secured", key="scope", value=value, headers={"correlation_id": "c-1"})


@pytest.mark.own_stack
def test_only_the_right_password_over_trusted_tls_reaches_the_broker(secured, monkeypatch):
    def is_up():
        try:
            secured.create_topics(["secured"], partitions=1)
        except KafkaError:  # The port opens before the first, slow handshake can be made.
            return False
        return True

    @contextmanager
    def patiently():  # A cold broker can take seconds over a handshake.
        with monkeypatch.context() as patch:
            patch.setattr("timetabler_bridge.kafka.CONNECT_TIMEOUT_MS", 60_000)
            yield

    eventually(is_up)
    with patiently():
        send(secured, b"let in")

    for fault in ({"sasl_password": "wrong"}, {"ca_file": ""}, {"security_protocol": "PLAINTEXT"}):
        with pytest.raises(SendFailed) as refused:
            send(replace(secured, **fault), b"kept out")
        assert str(refused.value).isidentifier()

    with patiently():
        [record] = read_topic("secured", kafka=secured)
    assert (record.key, record.value, record.headers) == (b"scope", b"let in", {"correlation_id": "c-1"})
    assert secured.sasl_password not in repr(secured)
