import os
import socket
import threading
from base64 import b64encode
from dataclasses import replace
from xmlrpc.server import SimpleXMLRPCRequestHandler, SimpleXMLRPCServer

import pytest

from apps.core.flags import set_flags
from apps.core.models import Side
from apps.outbox.models import Aggregate, ChangeSet, MemberEntry, Stream
from apps.timetable.storage import MODELS
from tests.support import OPERATOR, write


@pytest.fixture
def scope(make_scope):
    """A scope as a real one starts: capturing, and not publishing."""
    return make_scope(sandbox=False)


@pytest.fixture
def switch(scope):
    return lambda **switches: set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, **switches)


@pytest.fixture
def write_uncaptured(scope, switch):
    """Change the timetable as it was changed before it had an outbox."""

    def run(*changes):
        publishing = switch().publication
        switch(capture=False, publication=False)
        write(scope, *changes)
        switch(capture=True, publication=publishing)

    return run


def _dump(models, scope):
    return [list(model.objects.filter(scope=scope).order_by("pk").values()) for model in models]


@pytest.fixture
def outbox_rows(scope):
    return lambda: _dump([Stream, Aggregate, MemberEntry, ChangeSet], scope)


@pytest.fixture
def timetable_rows(scope):
    return lambda: _dump(MODELS.values(), scope)


@pytest.fixture
def closed_port():
    """A loopback port that is ours for the test, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def set_kafka(settings):
    return lambda **changes: setattr(settings, "BRIDGE_KAFKA", replace(settings.BRIDGE_KAFKA, **changes))


class ScriptedSupervisor:
    """Answers as supervisor does, for a publisher whose faults a test chooses."""

    def __init__(self):
        self.state, self.state_once_started, self.state_once_stopped = "RUNNING", "RUNNING", "STOPPED"
        self.names, self.pid, self.calls = ["publisher"], os.getpid(), []

    def _dispatch(self, method, arguments):
        self.calls.append(method := method.removeprefix("supervisor."))
        if method == "getAllProcessInfo":
            process = {"group": "publisher", "statename": self.state, "pid": self.pid}
            return [process | {"name": name} for name in self.names]
        self.state = {"startProcess": self.state_once_started, "stopProcess": self.state_once_stopped}[method]
        return True


class WithPassword(SimpleXMLRPCRequestHandler):
    def is_rpc_path_valid(self):
        return self.headers["Authorization"] == f"Basic {b64encode(b'bridge:p@ss').decode()}"


@pytest.fixture
def supervisor(settings):
    scripted = ScriptedSupervisor()
    with SimpleXMLRPCServer(("127.0.0.1", 0), WithPassword, logRequests=False) as server:
        server.register_instance(scripted)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        settings.BRIDGE_SUPERVISOR_URL = f"http://bridge:p%40ss@127.0.0.1:{server.server_address[1]}"
        yield scripted
        server.shutdown()
