"""The real web server with production's settings, behind a proxy that ends TLS."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg
import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.auth.models import User
from django.db import connection

from apps.core.keys import find_key
from apps.core.models import Scope
from apps.timetable.models import Activity
from tests.admin.people import make_user
from tests.browser.proxy import Proxy, running, self_signed
from tests.browser.tools import PASSWORD, SITE, follow, log_in, submit
from tests.imports.files import table
from tests.support import deliver
from timetabler_bridge.launcher.application import PROCESSES
from timetabler_bridge.paths import ROOT

SERVER_URL = os.environ.get("BRIDGE_DATABASE_URL", "")


@pytest.fixture
def web(transactional_db, tmp_path):
    """The web process, on this run's database. Kafka and Redis are ports at which nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as nothing:
        nothing.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{nothing.getsockname()[1]}"
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(ROOT),
            "BRIDGE_ENVIRONMENT": "production",
            "BRIDGE_BIND": f"fd://{listener.fileno()}",
            "BRIDGE_ALLOWED_HOSTS": SITE,
            "BRIDGE_BEHIND_PROXY": "true",
            "BRIDGE_DATABASE_URL": urlsplit(SERVER_URL)._replace(path=database_name()).geturl(),
            "BRIDGE_REDIS_URL": f"redis://{closed}/0",
            "BRIDGE_KAFKA_BOOTSTRAP_SERVERS": closed,
            "BRIDGE_KAFKA_SECURITY_PROTOCOL": "SSL",
            "BRIDGE_SECRET_KEY": secrets.token_hex(32),
            "BRIDGE_EVIDENCE_KEY": secrets.token_hex(32),
            **{name: value for name, value in os.environ.items() if name.startswith("PYTHONPYCACHE")},
        }
        [command] = (command for name, _, command in PROCESSES if name == "web")
        words = [sys.executable, "-m", *command.split()]
        # The server itself believes a proxy on loopback, which would hide a fault in the product's setting.
        words += ["--forwarded-allow-ips", ""]
        with (tmp_path / "web.log").open("w") as log:
            server = subprocess.Popen(
                words, env=environment, cwd=tmp_path, stderr=log, pass_fds=[listener.fileno()]
            )
        port = listener.getsockname()[1]
        listener.close()  # So that a server which fails to start refuses connections.
        connection.close()  # The browser hides this one from `database_shut`, which would leave it broken.
        with server:
            yield port
            server.terminate()


@pytest.fixture
def proxy(web, tmp_path):
    with running(Proxy(web, self_signed(tmp_path))) as proxy:
        yield proxy


@pytest.fixture
def page(proxy, open_tab):
    user = make_user(username="ada", is_superuser=True)
    User.objects.filter(pk=user.pk).update(password=PBKDF2PasswordHasher().encode(PASSWORD, "salt" * 6))
    return open_tab(proxy.url, ignore_https_errors=True)


def database_name():
    return connection.settings_dict["NAME"]


@contextmanager
def database_shut():
    """Have PostgreSQL drop and refuse every connection to this run's database."""
    with psycopg.connect(SERVER_URL, autocommit=True) as server:
        connection.close()
        server.execute(f"ALTER DATABASE {database_name()} ALLOW_CONNECTIONS false")
        try:
            ending = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s"
            server.execute(ending, [database_name()])
            yield
        finally:
            server.execute(f"ALTER DATABASE {database_name()} ALLOW_CONNECTIONS true")


def click_twice(page, proxy):
    """Send the form, and again before the answer is back, so that the browser drops the first answer."""
    first_done, second_done = threading.Event(), threading.Event()

    def hold_the_first(method):
        if method == "POST":
            if first_done.is_set():
                second_done.set()
            first_done.set()
            second_done.wait(90)

    proxy.before_answering = hold_the_first
    button = page.locator("#action [type=submit]")
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    assert first_done.wait(90)
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    assert second_done.wait(90)


def test_an_operator_works_over_https_and_meets_every_error_page(page, proxy, web, tmp_path):
    # Signing in.
    with running(Proxy(web)) as plain:
        upgrade = page.request.get(
            f"http://127.0.0.1:{plain.server_port}/admin/",
            headers={"Host": SITE, "X-Forwarded-Proto": "https"},
            max_redirects=0,
        )
    assert (upgrade.status, upgrade.headers["location"]) == (301, f"https://{SITE}/admin/")
    assert "max-age=31536000" in page.goto("/").headers["strict-transport-security"]
    log_in(page, "ada")
    cookies = {each["name"]: (each["secure"], each["httpOnly"]) for each in page.context.cookies()}
    assert cookies == {"sessionid": (True, True), "csrftoken": (True, False)}
    assert "Inter" in page.evaluate("getComputedStyle(document.body).fontFamily")
    page.get_by_text("production", exact=True).wait_for()

    # A form, with a double click.
    page.goto("/admin/core/scope/create")
    for name, value in {"key": "main", "timezone": "Europe/London", "reason": "New"}.items():
        page.locator(f"#action [name={name}]").fill(value)
    click_twice(page, proxy)
    key, scope = page.locator("#secret").inner_text(), Scope.objects.get()
    assert find_key(key).scope == scope

    # An upload.
    file = tmp_path / "spring.csv"
    file.write_text(table("Algebra,Hall,2027-02-01,9:00,10:00", "Drama,Lab,2027-02-01,9:00,10:00"))
    page.goto("/admin/timetable/upload/upload/")
    page.locator("input[name=file]").set_input_files(file)
    follow(page, "Preview", "button")
    follow(page, "Apply this import")
    submit(page)
    assert Activity.objects.count() == 2

    # Addresses that the product gives out.
    deliver(scope)
    page.goto("/admin/booking/resource/")
    follow(page, "Hall")
    follow(page, "Create a calendar link")
    submit(page, name="Door")
    feed = page.locator("#secret").inner_text()
    assert feed.startswith(f"{proxy.url}/feeds/")
    fetch = "([url, key]) => fetch(url, {headers: {Authorization: `Bearer ${key}`}}).then(r => r.text())"
    assert "X-WR-CALNAME:Hall" in page.evaluate(fetch, [feed, ""])
    listed = json.loads(
        page.evaluate(fetch, ["/api/v1/occupancy?from=2027-02-01&to=2027-02-02&limit=1", key])
    )
    assert listed["next"].startswith(f"{proxy.url}/api/v1/occupancy?")

    # Errors.
    page.goto("/admin/core/scope/create/")
    page.context.clear_cookies(name="csrftoken")
    submit(page, key="other", timezone="Europe/London")
    page.get_by_role("alert").get_by_text("This form has expired").wait_for()
    assert Scope.objects.count() == 1
    for address, status, heading in (
        ("/admin/core/scope/?q=%00", 400, "This request cannot be read"),
        ("/admin/core/scope/add/", 403, "You cannot do this here"),
        ("/admin/nothing/", 404, "There is no such page"),
    ):
        assert page.goto(address).status == status
        page.get_by_role("alert").get_by_text(heading).wait_for()
    log = tmp_path / "web.log"
    assert "request_crashed" not in log.read_text()

    with database_shut():
        assert page.goto("/admin/core/scope/").status == 500
        page.get_by_role("heading", name="The database did not answer").wait_for()
        reference = re.search(r"Reference (\S+)", page.inner_text("main"))[1]
    assert page.goto("/admin/core/scope/").status == 200
    assert reference in log.read_text()
    assert not any(secret in log.read_text() for secret in (key, urlsplit(feed).path, PASSWORD))
