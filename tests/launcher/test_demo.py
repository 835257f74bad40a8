import re
from datetime import date

import httpx
import pytest

from tests.live import http_client
from timetabler_bridge.launcher.demo_story import SCOPE, ZONE, Story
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


def test_the_notice_offers_rooms_in_a_home_whose_term_is_long_over(stack, capsys):
    scope = stack.manage_json("create_scope", SCOPE, "--timezone", ZONE.key, "--sandbox")
    story = Story(stack, date(2024, 1, 8), scope["api_key"])

    story.mirror_the_term()
    story.cut_over()
    story.divide_a_room()
    story.displace_a_booking()

    assert "Rooms that were free" in capsys.readouterr().err
