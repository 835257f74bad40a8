"""The office sets up a group of rooms, and its approver decides by keyboard on a phone."""

from playwright.sync_api import expect

from apps.booking.models import ApprovalRequest
from tests.booking.campus import Campus, at
from tests.browser.tools import PASSWORD
from tests.rules.people import WEEKLY, Person

MAX_TABS = 30


def tab_to(page, target):
    for _ in range(MAX_TABS):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"The keyboard does not reach {target}")


def test_a_group_is_added_and_its_requests_are_decided_by_keyboard(page, sign_in, api, scope):
    rooms = Campus(api, scope, "local")
    rooms.set_room("A", building="Old Library")
    approver = Person(scope, email="porter@example.org", password=PASSWORD)
    asker = Person(scope, first_name="Organiser 1", email="one@example.org")
    sign_in(is_superuser=True)
    page.goto("/admin/booking/roomgroup/create/")
    page.get_by_label("Name").first.fill("Halls")
    page.get_by_label("Old Library").check()
    page.get_by_label("Thursday, opens").fill("08:00")
    page.get_by_label("Thursday, closes").fill("22:00")
    page.get_by_label("A booking needs approval").check()
    page.get_by_label("Approvers").fill("porter@example.org")
    page.get_by_label("Reason").fill("New policy")
    page.get_by_role("button", name="Add a group").click()
    expect(page.get_by_text("Open Thursday 08:00 to 22:00")).to_be_visible()

    chess = asker.book(rooms.A, rrule=WEEKLY, on_clash="skip", setup_minutes=15)
    quiz = asker.book(rooms.A, key="quiz", title="Quiz night", **at("02-18"))
    rooms.take(rooms.A, "02-11")
    page.context.clear_cookies()
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/book/approvals/")
    page.locator("input[name=username]").fill(approver.user.username)
    page.locator("input[name=password]").fill(PASSWORD)
    page.keyboard.press("Enter")

    def press(role, name, then):
        tab_to(page, page.get_by_role(role, name=name, exact=True))
        page.keyboard.press("Enter")
        expect(page.get_by_text(then)).to_be_visible()

    expect(page.get_by_text("2 requests wait for you")).to_be_visible()
    press("link", "Chess", "“Quiz night”, made later")
    press("button", "Approve", "The request is approved")
    press("link", "Quiz night", "cannot be approved until that is free")
    tab_to(page, page.get_by_label("Why are you declining it?"))
    page.keyboard.type("The chess club has it")
    press("button", "Decline", "No request waits for you")
    assert dict(ApprovalRequest.objects.values_list("pk", "state")) == {
        chess.pk: "approved",
        quiz.pk: "declined",
    }
