"""A new person's way through the site, on a running stack with a real provider and a real mail server."""

import re
from contextlib import closing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from icalendar import Calendar
from playwright.sync_api import expect

from tests.browser.keyboard import Keyboard
from tests.browser.tools import submit
from tests.live import LiveScope
from tests.mail import Mailbox, text_of
from tests.support import activity, eventually, location, request_body
from timetabler_bridge.launcher.stack import throwaway_stack

pytestmark = pytest.mark.own_stack

PHONE = {"width": 375, "height": 740}


@pytest.fixture
def post():
    box = Mailbox()
    box.start()
    yield box
    box.stop()


@pytest.fixture
def live(running_provider, post):
    """A split site, with a hall that needs approval still to be set up."""
    settings = running_provider.settings | {"BRIDGE_EMAIL_URL": post.url}
    with throwaway_stack(split=True, settings=settings) as stack, closing(LiveScope(stack)) as live:
        live.change(
            location("hall", name="Hall", capacity=80, building="Main"),
            location("lab", name="Lab", capacity=90),
        )
        stack.manage("cutover", "run", "--scope", live.key, "--operator", "Test", "--reason", "Test")
        for group, role in (("staff", "Self-service"), ("office", "Booker")):
            stack.manage("map_group", group, "--role", role, "--scope", live.key)
        yield live


def mail_to(post, address, subject):
    def found():
        return [each for each in post.received if address in each.recipients and subject in each["subject"]]

    eventually(found)
    return found()


def event_in(mail):
    part = next(part for part in mail.walk() if part.get_content_type() == "text/calendar")
    [event] = Calendar.from_ical(part.get_content()).walk("VEVENT")
    return event


def test_a_new_person_is_approved_is_displaced_and_takes_the_room_that_the_mail_offers(
    live, running_provider, post, open_tab
):
    site = live.stack.booking_url

    def arrive(subject, name, group, address="/book/"):
        running_provider.knows(subject, name=name, email=f"{subject}@example.org", groups=[group])
        page = open_tab(site, running_provider.issuer)
        page.goto(address)
        running_provider.sign_in_browser(page, subject)
        page.wait_for_url(site + address)
        return page

    porters = arrive("porters", "Porters", "staff")
    office = arrive("office", "Booking office", "office", "/admin/booking/roomgroup/create/")
    office.get_by_label("Main").check()
    office.get_by_label("A booking needs approval").check()
    submit(office, name="Halls", approvers="porters@example.org")

    # The new person has a phone, and from here on uses keys alone.
    page = arrive("chess", "Chess Society", "staff")
    page.set_viewport_size(PHONE)
    keys = Keyboard(page)
    keys.follow("Day view")
    keys.follow("The day after")
    keys.follow("The day after")
    keys.follow(".* Free: book Hall")
    keys.type(r"What is it for\?", "Chess night")
    keys.follow("Send the request")
    expect(page.get_by_role("main")).to_contain_text("Awaiting approval")
    assert live.occupancy() == []

    [asking] = mail_to(post, "porters@example.org", "Awaits your approval")
    porters.goto(re.search(r"http\S+", text_of(asking))[0])
    Keyboard(porters).follow("Chess night")
    Keyboard(porters).follow("Approve")
    [confirmed] = mail_to(post, "chess@example.org", "Confirmed")
    start = event_in(confirmed).start
    assert start.date() > datetime.now(ZoneInfo("Europe/London")).date()

    times = (start.isoformat(), (start + timedelta(hours=1)).isoformat())
    class_ = request_body(activity("A", "hall", name="Optics", at=times)) | {"displace": True}
    assert live.timetabler.post("timetable/changes", json=class_).json()["displaced"]
    [displaced] = mail_to(post, "chess@example.org", "Displaced by teaching")
    assert "Optics" in text_of(displaced)

    page.goto(re.search(r"Take it: (\S+)", text_of(displaced))[1])
    keys.follow("Book the room")
    expect(page.locator(".dates")).to_contain_text("Lab Confirmed", timeout=90_000)

    assert {(row["resource"], row["owner"].partition(":")[0]) for row in live.occupancy()} == {
        ("location:hall", "activity"),
        ("location:lab", "booking"),
    }
    eventually(lambda: sum("chess@example.org" in each.recipients for each in post.received) == 3)
    events = [event_in(each) for each in post.received if "chess@example.org" in each.recipients]
    assert [(each["status"], each["location"]) for each in events] == [
        ("CONFIRMED", "Hall"),
        ("CANCELLED", "Hall"),
        ("CONFIRMED", "Lab"),
    ]
    assert len({each["uid"] for each in events}) == 1
    assert events[0]["sequence"] < events[1]["sequence"] < events[2]["sequence"]
