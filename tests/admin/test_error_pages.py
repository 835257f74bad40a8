"""A person who meets an error is told what happened and where to go. Only a crash is logged as one."""

import re

import pytest
from django.db import OperationalError, connection
from django.test import Client

from apps.console import manual
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.support import refusal
from tests.telemetry.conftest import telemetry  # noqa: F401 - a fixture
from timetabler_bridge.paths import ROOT

HOME = 'href="/admin/"'


@pytest.fixture
def viewer(scope):
    return signed_in(make_user("core.view_scope", "core.view_flags", scopes=[scope]))


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/admin/core/apikey/", 403, "To see API keys, ask a superuser for the permission core.view_apikey"),
        ("/admin/core/apikey/1/change/", 403, "the permission core.view_apikey"),
        ("/admin/core/scope/create/", 403, "To use “Create a scope”, ask a superuser for the permission"),
        ("/admin/auth/user/", 403, "Your account may not do this"),
        ("/admin/week/", 403, "Your account may not do this"),
        ("/admin/nothing/", 404, "There is no such page"),
        ("/admin/manual/nothing.md", 404, "There is no such page"),
        ("/nothing", 404, "There is no such page"),
        ("/admin/core/scope/?q=%00", 400, "This request cannot be read"),
        pytest.param(f"/admin/core/scope/?{'a=1&' * 1001}", 400, "cannot be read", id="too many fields"),
        ("/admin/logout/", 405, "Use the page's buttons"),
    ],
)
def test_a_refusal_is_explained_and_is_no_crash(viewer, telemetry, address, status, words):  # noqa: F811
    page = viewer.get(address)
    assert page.status_code == status
    assert words in words_of(page)
    assert HOME in page.text
    assert page["X-Correlation-ID"] in page.text
    assert [line["status"] for line in telemetry.logged("request_answered")] == [status]
    assert [line for line in telemetry.logged() if "exception" in line or line["level"] == "error"] == []
    assert telemetry.errors() == []


def test_only_someone_who_is_signed_in_sees_the_sidebar(viewer, client):
    assert "/admin/core/flags/" in viewer.get("/nothing").text
    for page in (client.get("/nothing"), client.get("/", headers={"Host": "elsewhere.example"})):
        assert re.findall(r'href="(/[^"]*)"', page.text) == ["/admin/"]


def test_the_other_sides_screen_says_where_it_is(root, settings):
    settings.BRIDGE_SIDES = ("timetabler",)
    assert "is in Resource Booking's console" in words_of(root.get("/admin/booking/booking/"))


def test_a_form_with_a_stale_token_leads_back_to_itself(db):
    client = Client(enforce_csrf_checks=True)
    client.force_login(make_user(is_superuser=True))
    page = client.post("/admin/core/scope/create/", {"key": "north"})
    assert page.status_code == 403
    assert "This form has expired" in page.text
    assert 'href="/admin/core/scope/create/"' in page.text


def test_a_crash_gives_the_reference_of_its_log_line_and_no_detail(root, monkeypatch, telemetry):  # noqa: F811
    monkeypatch.setattr(manual, "_pages", lambda: {}["a secret"])
    root.raise_request_exception = False
    page = root.get("/admin/manual/")
    [line] = telemetry.logged("request_crashed")
    assert page.status_code == 500
    assert f"Reference {line['correlation_id']}" in page.text
    assert "a secret" not in page.text


def test_the_pages_need_no_database(root):
    def out_of_reach(*statement):
        raise OperationalError

    root.raise_request_exception = False
    with connection.execute_wrapper(out_of_reach):
        assert "The database did not answer" in root.get("/admin/core/scope/").text
        assert "There is no such page" in root.get("/nothing").text


def test_the_api_keeps_its_own_format(root):
    assert refusal(root.get("/api/v1/nothing"))[:2] == (404, "not_found")
    assert refusal(root.get("/api/v1/status", headers={"Host": "elsewhere.example"}))[:2] == (400, "invalid")


def test_the_manual_has_a_contents_page_that_leads_to_every_page(root):
    for address in ("/admin/manual", "/admin/manual/", "/admin/manual/how-to/"):
        contents = root.get(address, follow=True)
        linked = set(re.findall(r'href="/admin/manual/([^"#]+)"', contents.text))
        assert linked == {str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/**/*.md")}
    assert ">Replay a dead letter</a>" in contents.text
    assert root.get("/admin/manual/glossary")["Location"] == "/admin/manual/glossary.md"
