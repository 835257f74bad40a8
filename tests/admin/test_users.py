"""Local accounts, the ready-made groups' screen, and what a Booker is shown."""

import html
import re

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.core.management import CommandError

from apps.core.access.groups import READY_MADE
from apps.core.access.models import scopes_for
from apps.core.admin.display import page_of
from tests.admin.people import make_user, signed_in
from tests.admin.screens import SCREENS, rows_of, words_of
from tests.factories import GroupFactory, furnish
from tests.support import manage

PASSWORD = "for-tests-only"
NEW = {"username": "office", "email": "office@example.org", "password1": PASSWORD, "password2": PASSWORD}


def role(name):
    return Group.objects.get(name=name)


@pytest.mark.parametrize(("name", "first_page"), [("Booker", "/admin/"), ("Self-service", "/book/")])
def test_one_page_makes_a_user_who_can_start_work(root, client, scope, name, first_page):
    added = root.post("/admin/auth/user/add/", NEW | {"roles": role(name).pk, "scopes": scope.pk})
    assert added["Location"] == "/admin/auth/user/"
    user = User.objects.get(email="office@example.org")
    assert (user.is_staff, list(scopes_for(user))) == (name == "Booker", [scope])

    client.post("/book/sign-in/", {"username": "office", "password": PASSWORD})
    page = client.get("/", follow=True)
    assert (page.redirect_chain[-1][0], page.status_code) == (first_page, 200)


def test_only_a_superuser_can_be_made_with_no_role_or_scope(root):
    refused = root.post("/admin/auth/user/add/", NEW)
    assert set(refused.context["adminform"].form.errors) == {"roles", "scopes"}
    root.post("/admin/auth/user/add/", NEW | {"is_superuser": "on"})
    assert User.objects.get(username="office").is_staff


def test_the_command_makes_an_account_once(client, scope):
    command = ("create_user", "chess", "--role", "Self-service", "--scope", scope.key)
    with pytest.raises(CommandError, match="valid email address"):
        manage(*command, "--email", "chess")
    made = manage(*command)
    with pytest.raises(CommandError, match="already exists"):
        manage(*command)
    assert client.post("/book/sign-in/", made, follow=True).redirect_chain == [("/book/", 302)]


def test_a_ready_made_group_refuses_every_edit_and_says_what_to_do(root):
    for name in READY_MADE:
        address = f"/admin/auth/group/{role(name).pk}"
        shown = root.get(f"{address}/change/")
        assert 'name="_save"' not in shown.text
        refused = [
            root.post(f"{address}/{verb}/", {"name": "x", "post": "yes"}) for verb in ("change", "delete")
        ]
        assert [page.status_code for page in refused] == [403, 403]
        assert all("add a group of your own" in words_of(page) for page in (shown, *refused))
        root.post(
            "/admin/auth/group/", {"action": "delete_selected", "_selected_action": role(name).pk, "post": 1}
        )
    assert Group.objects.filter(name__in=READY_MADE).count() == len(READY_MADE)


def test_staff_status_follows_a_group_of_ones_own(root):
    user, group = make_user(is_staff=False), GroupFactory()
    user.groups.add(group)
    sees = Permission.objects.get(codename="view_alert")
    root.post(f"/admin/auth/group/{group.pk}/change/", {"name": "Night shift", "permissions": sees.pk})
    assert User.objects.get(pk=user.pk).is_staff
    root.post(f"/admin/auth/group/{group.pk}/delete/", {"post": "yes"})
    assert not User.objects.get(pk=user.pk).is_staff


def test_a_booker_has_only_a_bookers_screens_and_no_link_that_is_refused(scope):
    furnish(scope)
    user = make_user(scopes=[scope])
    user.groups.add(role("Booker"))
    client = signed_in(user)
    opened = [screen for screen in SCREENS if client.get(screen.url("changelist")).status_code == 200]
    assert {screen.section for screen in opened} == {"Resource Booking"}
    assert [client.get(page).status_code for page in ("/admin/api/", "/admin/go-live/")] == [403, 403]

    def links_on(page):
        return set(map(html.unescape, re.findall(r'<a [^>]*?href="(/[^"#]*)', client.get(page).text)))

    links = links_on("/admin/")
    assert {"/book/", "/admin/day/", f"/admin/booking/booking/create/?scope={scope.key}"} <= links
    for screen in opened:
        links |= links_on(screen.url("changelist")) | links_on(page_of(rows_of(screen, scope).last()))
    assert {link for link in links if client.get(link, follow=True).status_code != 200} == set()
