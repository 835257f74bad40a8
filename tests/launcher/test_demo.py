import re

import httpx
import pytest

from tests.live import http_client
from timetabler_bridge.launcher.stack import Stack


def can_log_in(url, username, password):
    with http_client(follow_redirects=True) as browser:
        login_page = browser.get(url)
        form = {"username": username, "password": password, "next": httpx.URL(url).path}
        form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        page = browser.post(login_page.url, data=form)
        return (str(page.url), page.status_code) == (url, 200)


@pytest.mark.own_stack
def test_the_demo_prints_a_working_login_and_can_be_run_again(bridge, home, processes_in):
    first = bridge(home, "demo")

    assert first.returncode == 0, first.stderr
    notice = first.stderr.partition("Subject: ")[2]
    assert all(words in notice for words in ("Rehearsal", "Resit exam", "Rooms that were free")), notice
    shown = dict(re.findall(r"^(\w[\w ]*?)  +(\S+)$", first.stdout, re.M))
    assert can_log_in(shown["Console"], shown["Login"], shown["Password"])
    assert can_log_in(shown["Booking site"], shown["Site login"], shown["Site password"])
    status = httpx.get(
        f"{Stack(home).booking_url}/api/v1/status",
        headers={"Authorization": f"Bearer {shown['API key']}"},
        trust_env=False,
    )
    assert status.json()["applied_sequence"] > 0

    second = bridge(home, "demo", "--exit")

    assert second.returncode == 0, second.stderr
    assert processes_in(home) == []
