"""What only a real web server shows: how large and chunked bodies arrive."""

import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from django.db import connection

from apps.core.keys import create_key
from tests.live import http_client
from tests.support import OPERATOR, request_body
from timetabler_bridge.paths import ROOT
from timetabler_bridge.ports import SCOPE_HEADER, Timetabler, operations_of

PEER_TOKEN = "the-token-of-this-test"


@pytest.fixture
def served(transactional_db, scope):
    database = urlsplit(os.environ["BRIDGE_DATABASE_URL"])._replace(path=connection.settings_dict["NAME"])
    variables = {"DJANGO_SETTINGS_MODULE": "tests.settings", "BRIDGE_DATABASE_URL": database.geturl()}
    variables["BRIDGE_PEER_TOKEN"] = PEER_TOKEN
    api_key = create_key(scope=scope, name="k", rights=["all"], by=OPERATOR)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"config.wsgi --bind fd://{listener.fileno()} --worker-class gthread --no-control-socket"
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, "-m", "gunicorn", *options.split(), "--timeout", "120"]
        with subprocess.Popen(
            command, cwd=ROOT, env=os.environ | variables, pass_fds=[listener.fileno()]
        ) as server:
            try:
                with http_client(url, api_key) as client:
                    yield client
            finally:
                server.terminate()


def test_chunked_bodies_are_read_and_oversize_ones_refused(served, scope, settings):
    as_peer = {"Authorization": f"Bearer {PEER_TOKEN}", SCOPE_HEADER: scope.key}
    for route, headers, document, outcome in [
        ("timetable/changes", {}, request_body(request_id="r-1"), "no_op"),
        (operations_of(Timetabler)["void"].path, as_peer, {"reservation_id": "r", "reason": "r"}, "voided"),
    ]:
        body = json.dumps(document).encode()
        oversize = body.ljust(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)

        for content in (oversize, iter([oversize])):
            reply = served.post(route, content=content, headers=headers)
            assert (reply.status_code, reply.json()["code"]) == (413, "too_large")

        reply = served.post(route, content=iter([body[:9], body[9:]]), headers=headers)
        assert reply.json()["outcome"] == outcome


def test_a_client_that_sends_all_before_it_reads_still_gets_its_refusal(served, settings):
    body = b" " * (2 * settings.DATA_UPLOAD_MAX_MEMORY_SIZE)
    with closing(HTTPConnection(served.base_url.host, served.base_url.port, timeout=90)) as client:
        client.request(
            "POST", "/api/v1/timetable/changes", body, {"Authorization": served.headers["Authorization"]}
        )

        assert client.getresponse().status == 413
