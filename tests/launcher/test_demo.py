import re

import httpx
import pytest

from tests.live import http_client
from timetabler_bridge.launcher.stack import Stack


def can_log_in(console_url, username, password):
    with http_client(follow_redirects=True) as browser:
        login_page = browser.get(console_url)
        form = {"username": username, "password": password, "next": "/admin/"}
        form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        return str(browser.post(login_page.url, data=form).url) == console_url


@pytest.mark.own_stack
def test_the_demo_prints_a_working_login_and_can_be_run_again(bridge, home, processes_in):
    first = bridge(home, "demo")

    assert first.returncode == 0, first.stderr
    shown = dict(re.findall(r"^(Console|Login|Password|API key) +(\S+)$", first.stdout, re.M))
    assert can_log_in(shown["Console"], shown["Login"], shown["Password"])
    status = httpx.get(
        f"{Stack(home).booking_url}/api/v1/status",
        headers={"Authorization": f"Bearer {shown['API key']}"},
        trust_env=False,
    )
    assert status.json()["applied_sequence"] > 0

    second = bridge(home, "demo", "--exit")

    assert second.returncode == 0, second.stderr
    assert processes_in(home) == []
