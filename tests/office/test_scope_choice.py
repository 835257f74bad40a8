"""The scope that somebody chooses stays with them from page to page."""

import pytest

from apps.core.access.models import ScopeGrant
from apps.core.scopes import create_scope
from apps.timetable.models import Location
from tests.admin.people import make_user, signed_in
from tests.support import OPERATOR, deliver, location, write

PAGES = ("day", "week", "free-rooms", "clashes", "affected", "utilisation", "go-live")
ROOMS = "/admin/timetable/location/"


@pytest.fixture
def scopes(db):
    made = [create_scope(key=key, timezone="UTC", sandbox=True, by=OPERATOR)[0] for key in ("north", "south")]
    for scope in made:
        write(scope, location("hall", name=f"Hall of {scope.key}"))
        deliver(scope)
    return made


@pytest.fixture
def clerk(scopes):
    return signed_in(make_user(is_superuser=True))


def listed(reply):
    return [row.scope.key for row in reply.context["cl"].result_list]


@pytest.mark.parametrize("chosen_on", ["/admin/week/", "/admin/", ROOMS, f"{ROOMS}create/"])
def test_a_scope_chosen_on_any_page_is_kept_on_pages_lists_and_forms(clerk, chosen_on):
    assert clerk.get("/admin/day/").context["scope"].key == "north"
    clerk.get(chosen_on, {"scope": "south"})
    assert {clerk.get(f"/admin/{page}/").context["scope"].key for page in PAGES} == {"south"}
    assert listed(clerk.get(ROOMS)) == listed(clerk.get("/admin/booking/resource/")) == ["south"]
    for form in ("timetable/activity", "booking/booking"):
        assert clerk.get(f"/admin/{form}/create/").context["form"].scope.key == "south"
    assert clerk.get("/admin/").context["shown"].scope_key == "south"


def test_opening_a_row_chooses_its_scope(clerk):
    clerk.get(f"{ROOMS}{Location.objects.get(scope__key='south').pk}/change/")
    assert clerk.get("/admin/week/").context["scope"].key == "south"


def test_a_page_names_the_kept_scope_in_its_links_so_another_tab_cannot_move_it(clerk):
    clerk.get("/admin/week/", {"scope": "south"})
    assert "?scope=south&amp;day=" in clerk.get("/admin/day/").text


def test_a_list_can_show_every_scope_again(clerk):
    page = clerk.get(ROOMS, {"scope": "south"})
    assert 'href="?scope="' in page.text
    assert listed(clerk.get(ROOMS, {"scope": ""})) == listed(clerk.get(ROOMS)) == ["north", "south"]


def test_a_link_that_filters_and_an_operators_list_hide_no_scope(clerk):
    clerk.get("/admin/week/", {"scope": "south"})
    assert listed(clerk.get(ROOMS, {"archived__exact": 0})) == ["north", "south"]
    assert set(listed(clerk.get("/admin/core/auditentry/"))) == {"north", "south"}


def test_a_scope_that_is_not_granted_is_never_kept(scopes):
    user = make_user("booking.view_resource")
    grants = [ScopeGrant.objects.create(user=user, scope=scope) for scope in scopes]
    client = signed_in(user)
    client.get("/admin/week/", {"scope": "south"})
    assert client.get("/admin/week/", {"scope": "west"}).status_code == 404
    assert client.get("/admin/week/").context["scope"].key == "south"
    grants[1].delete()
    assert client.get("/admin/week/").context["scope"].key == "north"
