import shutil

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.db import connections
from playwright.sync_api import sync_playwright

from tests.admin.people import make_user

PASSWORD = "for-tests-only"
# By default Chromium draws an address bar that nobody sees, and starts a new renderer for each page.
# The first line of features is Playwright's own choice, which this switch replaces.
LEAN = [
    "--in-process-gpu",
    "--disable-site-isolation-trials",
    "--disable-features=HttpsUpgrades,MediaRouter,OptimizationHints,PaintHolding,Translate,"
    "InitialWebUI,RenderDocument,SpareRendererForSitePerProcess,WebUIOmniboxAimPopup,WebUIOmniboxPopup",
]
NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"


@pytest.fixture
def page(live_server, monkeypatch):
    """A Chromium tab on the live server. A script error, or a request to another host, fails the test.

    Playwright runs an event loop in this thread, under which Django opens connections of its own and
    refuses queries. So the browser lasts for one test, and takes those connections with it.
    """
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")  # The lighter first.
    assert chromium, "The browser tests need chromium on the PATH."
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    faults = []
    # The product's own static files handler, whose headers let the browser cache them.
    live_server.thread.httpd.set_app(WSGIHandler())

    def note_if_foreign(request):
        if not request.url.startswith(f"{live_server.url}/"):
            faults.append(request.url)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*LEAN, NO_OTHER_HOST])
        tab = browser.new_page(
            base_url=live_server.url, viewport={"width": 1440, "height": 1000}, reduced_motion="reduce"
        )
        tab.set_default_timeout(90_000)
        tab.on("request", note_if_foreign)
        tab.on("pageerror", lambda error: faults.append(error))
        yield tab
        browser.close()
        connections.close_all()
    assert faults == []


@pytest.fixture
def sign_in(page):
    """Make a user, as `make_user` does, and sign in through the login page."""

    def sign_in(*permissions, **options):
        user = make_user(*permissions, password=PASSWORD, **options)
        page.goto("/admin/login/")
        page.get_by_label("Username").fill(user.username)
        page.locator("input[name=password]").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url("**/admin/")
        return user

    return sign_in
