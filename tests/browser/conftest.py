import shutil

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.db import connections
from playwright.sync_api import sync_playwright

from tests.admin.people import make_user
from tests.browser.tools import PASSWORD, SITE, log_in

# By default Chromium draws an address bar that nobody sees, and starts a new renderer for each page.
# The first line of features is Playwright's own choice, which this switch replaces.
LEAN = [
    "--in-process-gpu",
    "--disable-site-isolation-trials",
    "--disable-features=HttpsUpgrades,MediaRouter,OptimizationHints,PaintHolding,Translate,"
    "InitialWebUI,RenderDocument,SpareRendererForSitePerProcess,WebUIOmniboxAimPopup,WebUIOmniboxPopup",
]
NO_OTHER_HOST = (
    f"--host-resolver-rules=MAP {SITE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
)


@pytest.fixture
def open_tab(monkeypatch):
    """Open Chromium on some sites. A script error, a missing file or another host fails the test.

    Playwright runs an event loop in this thread, under which Django opens connections of its own and
    refuses queries. So the browser lasts for one test, and takes those connections with it.
    """
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")  # The lighter first.
    assert chromium, "The browser tests need chromium on the PATH."
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    faults = []

    def open_tab(*sites, **options):
        def note_if_foreign(request):
            if not request.url.startswith(tuple(f"{site}/" for site in sites)):
                faults.append(request.url)

        def note_if_missing(response):
            if "/static/" in response.url and response.status >= 400:
                faults.append(response.url)

        size = {"width": 1440, "height": 1000}
        tab = browser.new_page(base_url=sites[0], viewport=size, reduced_motion="reduce", **options)
        tab.set_default_timeout(90_000)
        tab.on("request", note_if_foreign)
        tab.on("response", note_if_missing)
        tab.on("pageerror", lambda error: faults.append(error))
        return tab

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*LEAN, NO_OTHER_HOST])
        yield open_tab
        browser.close()
        connections.close_all()
    assert faults == []


@pytest.fixture
def page(live_server, open_tab):
    """A tab on the live server."""
    # The product's own static files handler, whose headers let the browser cache them.
    live_server.thread.httpd.set_app(WSGIHandler())
    return open_tab(live_server.url)


@pytest.fixture
def sign_in(page):
    """Make a user, as `make_user` does, and sign in through the login page."""

    def sign_in(*permissions, **options):
        user = make_user(*permissions, password=PASSWORD, **options)
        page.goto("/admin/login/")
        log_in(page, user.username)
        return user

    return sign_in
