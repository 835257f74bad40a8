import socket

import pytest

from tests.admin.people import make_user, signed_in
from tests.browser.proxy import running, self_signed
from tests.browser.tools import SITE
from tests.enforcing import enforce
from tests.notices.tools import Receiver
from tests.support import location, write


@pytest.fixture
def rooms(scope, api):
    """R, S and a hall with two halves are Timetabler's. The den, the nook and the barn are our own."""
    sized = (location(id, capacity=30) for id in ("R", "S"))
    write(scope, *sized, location("east"), location("west"), location("hall", parts=["east", "west"]))
    enforce(scope)
    for id in ("den", "nook"):
        api.put(f"resources/{id}", {"name": id.title(), "capacity": 10})
    api.put("resources/barn", {"name": "Barn", "capacity": 50, "parts": ["den"]})


@pytest.fixture
def receiver():
    with running(Receiver()) as server:
        yield server
        server.released.set()


@pytest.fixture
def root(db):
    return signed_in(make_user(is_superuser=True))


@pytest.fixture(scope="session")
def certified(tmp_path_factory):
    """A server's TLS context for the name `SITE`, and the file with which to trust it."""
    folder = tmp_path_factory.mktemp("certified")
    return self_signed(folder), str(folder / "certificate.pem")


@pytest.fixture
def lookups(monkeypatch):
    """Make `SITE` a name for loopback, with no DNS, and list each time that it is looked up."""
    real, asked = socket.getaddrinfo, []

    def look_up(host, *arguments, **options):
        if host in (SITE, SITE.encode()):
            asked.append(host)
            host = "127.0.0.1"
        return real(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked
