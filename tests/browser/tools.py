"""What a person does in the console, step by step."""

from tests.support import eventually

PASSWORD = "for-tests-only"
SITE = "bridge.test"  # A browser relaxes its rules for localhost, so HTTPS is tried under another name.


def log_in(page, username, arriving_at="**/admin/"):
    page.get_by_label("Username").fill(username)
    page.locator("input[name=password]").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(arriving_at)


def follow(page, name, role="link"):
    """Use a link or a button of the page itself, as opposed to the sidebar's."""
    with page.expect_navigation():
        page.locator("#content").get_by_role(role, name=name, exact=True).first.click()


def submit(page, **fields):
    """Fill in an action's form, and send it."""
    for name, value in {**fields, "reason": "Ticket 12"}.items():
        page.locator(f"#action [name={name}]").fill(value)
    with page.expect_navigation():
        page.locator("#action [type=submit]").click()


def reload_until(page, text):
    """Wait for work that other processes do."""
    address = page.url
    eventually(lambda: text in page.goto(address).text(), pause=0.3)
