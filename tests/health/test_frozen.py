"""Each part of a real split site is frozen in turn, while nothing is written.

The suite shortens the heartbeats' timeout. Set BRIDGE_HEARTBEAT_TIMEOUT_SECONDS=30 to use the default.
"""

import html
import os
import re
from contextlib import closing, contextmanager, suppress

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.live import LiveScope, http_client
from tests.support import eventually
from timetabler_bridge.launcher.stack import throwaway_stack

pytestmark = pytest.mark.own_stack
PASSWORD = "a password for this test"
SIDES = ("timetabler", "booking")
# What is frozen, and the one fault that must be reported: its code, side and subject.
FAULTS = {
    "postgres": ("database_unavailable", None, "postgres"),
    "redis": ("redis_unavailable", None, "redis"),
    "kafka": ("kafka_unavailable", None, "kafka"),
    "engine-responses": ("process_stopped", "timetabler", "engine"),
    "commands": ("process_stopped", "timetabler", "commands"),
    "adapter": ("process_stopped", "booking", "adapter"),
    **{
        prefix + name: ("process_stopped", side, name)
        for prefix, side in zip(("", "booking-"), SIDES, strict=True)
        for name in ("web", "publisher", "worker", "beat")
    },
}


class Console:
    """One side's API, first page and metrics."""

    def __init__(self, live, side):
        self.side, self.api, stack = side, getattr(live, side), live.stack
        self.browser = http_client(base_url=stack.state.url(side))
        self.token = {"Authorization": f"Bearer {stack.state.metrics_token}"}
        user = ("createsuperuser", "--no-input", "--username", "root", "--email", "")
        stack.manage(*user, side=side, settings={"DJANGO_SUPERUSER_PASSWORD": PASSWORD})
        csrf = re.search(r'csrfmiddlewaretoken" value="(\w+)"', self.browser.get("/admin/login/").text)[1]
        login = {"csrfmiddlewaretoken": csrf, "username": "root", "password": PASSWORD}
        assert self.browser.post("/admin/login/", data=login).status_code == httpx.codes.FOUND

    def faults(self):
        reply = self.api.get("health").json()
        assert reply["verdict"] == ("blocked" if reply["faults"] else "well")
        return {(each["code"], each["side"], each["subject"]): each["detail"] for each in reply["faults"]}

    def page(self):
        return html.unescape(re.sub(r"</?code>", "`", self.browser.get("/admin/").text))

    def metrics(self, name):
        families = text_string_to_metric_families(self.browser.get("/metrics", headers=self.token).text)
        return [sample for family in families for sample in family.samples if sample.name == name]

    def agrees_on(self, fault, name):
        faults = self.faults()
        if name == "postgres":  # With no database, a side speaks only for itself.
            fault = (fault[0], self.side, fault[2])
        if list(faults) != [fault]:
            return False
        assert name in faults[fault].lower()
        page, measured = self.page(), [sample.labels for sample in self.metrics("bridge_health_faults")]
        is_shown = "Work is blocked" in page and faults[fault][:30] in page
        return is_shown and (fault[0], fault[2]) in [(each["code"], each["subject"]) for each in measured]


@pytest.fixture(scope="module")
def site():
    timeout = os.environ.get("BRIDGE_HEARTBEAT_TIMEOUT_SECONDS", "6")
    with (
        throwaway_stack(split=True, settings={"BRIDGE_HEARTBEAT_TIMEOUT_SECONDS": timeout}) as stack,
        closing(LiveScope(stack)) as live,
    ):
        consoles = {side: Console(live, side) for side in SIDES}
        yield stack, consoles
        for console in consoles.values():
            console.browser.close()


@contextmanager
def frozen(site, name, *, with_children):
    stack, consoles = site

    def all_is_well():
        return not any(console.faults() for console in consoles.values())

    eventually(all_is_well, pause=0.5)
    parent = psutil.Process(stack.pid(name))
    parent.suspend()
    processes = [parent, *(parent.children() if with_children else [])]
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()
    eventually(all_is_well, pause=0.5)


def test_a_whole_site_is_well_on_both_pages_and_in_the_metrics(site):
    for console in site[1].values():
        eventually(lambda console=console: "All is well" in console.page(), pause=0.5)
        eventually(
            lambda console=console: [s.value for s in console.metrics("bridge_health")] == [0], pause=0.5
        )


@pytest.mark.parametrize("name", FAULTS)
def test_what_is_frozen_is_named_on_both_sides_until_it_thaws(site, name):
    stack, consoles = site
    assert {process["name"] for process in stack.status()["processes"]} == FAULTS.keys()
    with frozen(site, name, with_children=name == "postgres"):
        eventually(lambda: all(each.agrees_on(FAULTS[name], name) for each in consoles.values()), pause=0.5)


def test_probes_do_not_wait_on_a_frozen_database(site):
    browser = site[1]["booking"].browser
    for _ in range(20):  # Each thread of the web server then has a connection to wait on.
        browser.get("/readyz")
    with frozen(site, "postgres", with_children=True):
        assert browser.get("/readyz").json() == {"status": "database_unavailable"}


def test_a_side_whose_web_workers_are_frozen_too_is_named_by_the_other(site):
    with frozen(site, "booking-web", with_children=True):
        fault = ("peer_unavailable", "booking", "web")
        eventually(lambda: site[1]["timetabler"].agrees_on(fault, "booking-web"), pause=0.5)
