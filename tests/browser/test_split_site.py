"""Both consoles of a running split site, open side by side in one browser."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.browser.tools import PASSWORD, follow, log_in, reload_until, submit
from tests.imports.files import table
from tests.live import LiveScope

DAY = datetime.now(UTC).date() + timedelta(days=30)  # A form asks before it books the past.


@pytest.fixture
def live(split_stack):
    with closing(LiveScope(split_stack)) as scope:
        yield scope


@pytest.fixture
def consoles(split_stack, live, open_tab):
    """One tab, signed in to each side as that side's own user."""
    sites = {"timetabler": split_stack.timetabler_url, "booking": split_stack.booking_url}
    page = open_tab(*sites.values())
    for side, site in sites.items():
        name, password = f"{side}-{live.key}", {"DJANGO_SUPERUSER_PASSWORD": PASSWORD}
        command = ("createsuperuser", "--no-input", "--username", name, "--email", "nobody@example.org")
        split_stack.manage(*command, side=side, settings=password)
        page.goto(site)
        log_in(page, name)
    return page, *sites.values()


def visit_the_sidebar(page, site):
    """Open every page that it lists, and return their names."""
    page.goto(site)
    links = page.locator("#nav-sidebar-apps a").evaluate_all(
        "links => links.map(link => [link.lastElementChild.textContent.trim(), link.href])"
    )
    for name, address in links:
        assert (page.goto(address).status, page.url) == (200, address), name
    return {name for name, _ in links}


def test_a_class_and_a_booking_cross_between_the_consoles(consoles, live, split_stack, tmp_path):
    page, timetabler, booking = consoles
    of_scope = f"?scope={live.key}"

    LiveScope(split_stack).close()  # With two scopes, a form must take its own from the link.

    file = tmp_path / "spring.csv"
    file.write_text(table(f"Algebra,Hall,{DAY},9:00,10:00"))
    page.goto(f"{timetabler}/admin/timetable/upload/upload/{of_scope}")
    page.locator("input[name=file]").set_input_files(file)
    follow(page, "Preview", "button")
    follow(page, "Apply this import")
    submit(page)
    page.get_by_text("Imported: 1 created").wait_for()

    page.goto(f"{booking}/admin/week/{of_scope}&resource=location:Hall&day={DAY}")
    reload_until(page, "Algebra")
    week = page.url
    page.goto(f"{booking}/admin/reconciliation/run/start/{of_scope}")
    submit(page)
    page.locator("#content").get_by_text("Complete", exact=True).wait_for()  # The page refreshes itself.

    split_stack.manage("cutover", "run", "--scope", live.key, "--operator", "Ada", "--reason", "Spring")
    page.goto(f"{booking}/admin/cutover/cutover/?q={live.key}")
    follow(page, live.key)
    assert "enforcing" in page.get_by_role("row").filter(has_text="Timetabler").first.inner_text().lower()

    page.goto(week)
    follow(page, "Book")
    submit(page, title="Choir", start=f"{DAY}T09:30", end=f"{DAY}T10:30")
    page.get_by_text("Algebra has Hall").wait_for()
    submit(page, start=f"{DAY}T18:00", end=f"{DAY}T19:00")
    page.get_by_text("The room is held").wait_for()
    choir = page.url

    page.goto(f"{timetabler}/admin/timetable/activity/{of_scope}&q=Choir")
    reload_until(page, "(a booking)")
    with page.expect_navigation():
        page.locator("#result_list tbody a").first.click()
    follow(page, "Edit the activity")
    submit(page, name="Chamber choir")
    page.get_by_text("The activity is saved").wait_for()
    page.goto(choir)
    reload_until(page, "Chamber choir")

    ours, theirs = visit_the_sidebar(page, timetabler), visit_the_sidebar(page, booking)
    assert {"Imports", "Activities", "Receipts", "Engine requests"} <= ours - theirs
    assert {"Week grid", "Bookings", "Cutovers", "Evidence gates", "Findings"} <= theirs - ours
    assert {"Alerts", "Flags", "Change sets", "Audit entries", "Manual"} <= ours & theirs
    assert page.goto(f"{timetabler}/admin/booking/booking/").status == 403
    page.get_by_text("This screen is in Resource Booking's console").wait_for()

    with page.expect_navigation():
        page.locator("#logout-form").evaluate("form => form.requestSubmit()")
    for site, landing in ((timetabler, "/admin/login/?next=/admin/"), (booking, "/admin/")):
        page.goto(site)
        assert page.url == site + landing
