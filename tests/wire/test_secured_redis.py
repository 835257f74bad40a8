"""`rediss://`, against a second real Redis that speaks nothing else."""

import socket
import subprocess

import pytest
import redis
from celery import Celery
from kombu.exceptions import OperationalError

from tests.core.test_safety import load
from tests.support import eventually
from tests.wire.faults import HOST
from timetabler_bridge.launcher import downloads
from timetabler_bridge.launcher.home import State


@pytest.fixture(scope="module")
def secured(make_identity, tmp_path_factory):
    state, identity = State(split=False), make_identity()
    state.claim_ports()
    port = state.ports["redis"]
    options = f"--bind {HOST} --port 0 --tls-port {port} --tls-auth-clients no --locale-collate C"
    files = ["--tls-cert-file", identity.certificate, "--tls-key-file", identity.key]
    command = [downloads.conda_program(downloads.REDIS, "redis-server"), *options.split(), *files]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("redis")) as server:
        try:
            eventually(listens)
            yield port, identity.certificate
        finally:
            server.kill()


def ping_as_celery(url):
    with Celery(set_as_current=False) as app, app.connection_for_write(url) as connection:
        return connection.ensure_connection(max_retries=0).default_channel.client.ping()


def ping_directly(url):
    with redis.Redis.from_url(url) as client:
        return client.ping()


@pytest.mark.parametrize("ping", [ping_as_celery, ping_directly])
def test_redis_must_have_a_trusted_certificate_for_its_name(ping, secured, make_identity):
    port, authority = secured

    def url(host, ca_file, query=""):
        return load(REDIS_URL=f"rediss://{host}:{port}/0{query}", REDIS_CA_FILE=ca_file)["CELERY_BROKER_URL"]

    assert ping(url(HOST, authority))
    assert ping(url(HOST, "", f"?ssl_ca_certs={authority}"))
    for host, ca_file in ((HOST, ""), (HOST, make_identity().certificate), ("localhost", authority)):
        with pytest.raises((OperationalError, redis.ConnectionError), match="CERTIFICATE_VERIFY_FAILED"):
            ping(url(host, ca_file))
