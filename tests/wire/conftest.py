import subprocess
import uuid
from typing import NamedTuple

import pytest
from django.conf import settings

from tests.wire.faults import HOST, relaying


class Identity(NamedTuple):
    certificate: str
    key: str


@pytest.fixture(scope="session")
def make_identity(tmp_path_factory):
    """Make a certificate that is its own authority, for the address 127.0.0.1 and for no name."""

    def make():
        folder = tmp_path_factory.mktemp("identity")
        made = Identity(str(folder / "certificate.pem"), str(folder / "key.pem"))
        request = f"req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN={folder.name}"
        files = ["-keyout", made.key, "-out", made.certificate]
        command = ["openssl", *request.split(), "-addext", f"subjectAltName=IP:{HOST}", *files]
        subprocess.run(command, check=True, capture_output=True)
        return made

    return make


@pytest.fixture
def topic():
    """A topic of one partition, for this test alone."""
    name = f"{settings.BRIDGE_KAFKA_PREFIX}.{uuid.uuid4().hex[:10]}"
    settings.BRIDGE_KAFKA.create_topics([name], partitions=1)
    yield name
    with settings.BRIDGE_KAFKA.admin() as admin:
        admin.delete_topics([name], raise_errors=False)


@pytest.fixture
def relay():
    with relaying() as running:
        yield running
