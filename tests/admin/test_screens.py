"""What holds for every screen, including those added later."""

import re

import pytest
from django.contrib.auth.models import Permission

from apps.adapter.inbox import receive_records
from apps.core.access.models import ScopeGrant, scopes_for
from apps.core.admin.display import page_of
from apps.core.models import HeldRecord
from apps.cutover.models import Evidence
from tests.admin.people import make_user, signed_in
from tests.admin.screens import SCREENS, name_of, rows_of
from tests.factories import furnish
from tests.support import record, recorded_sql

MARKUP = '"><img src=x onerror=alert(1)>'


def with_every_permission(*scopes):
    user = make_user(scopes=scopes)
    user.user_permissions.set(Permission.objects.all())
    return signed_in(user)


def test_every_page_opens_keeps_text_as_text_and_loads_nothing_from_outside(root, scope):
    furnish(scope, MARKUP)
    pages = ["/admin/", "/admin/core/", f"/admin/cutover/evidence/{Evidence.objects.get().pk}/page/"]
    for screen in SCREENS:
        row = rows_of(screen, scope).last()
        assert row, f"furnish() makes no {name_of(screen)}"
        pages += [screen.url("changelist"), screen.url("changelist") + "?q=img", page_of(row)]
        pages += [screen.url(each.name, *([] if each.on_list else [row.pk])) for each in screen.operations]
    shown = 0
    for page in pages:
        response = root.get(page)
        assert response.status_code == 200, page
        assert "<img src=x" not in response.text, page
        assert not re.search(r'(src|<link[^>]*href)="(https?:)?//', response.text), page
        shown += "&lt;img src=x" in response.text
    assert shown > len(SCREENS)


def test_history_is_read_only_for_superusers_too(root, scope):
    furnish(scope)
    for screen in SCREENS:
        pk = rows_of(screen, scope).last().pk
        for address in (screen.url("add"), screen.url("change", pk), screen.url("delete", pk)):
            assert root.post(address, {"post": "yes"}).status_code == 403, address


def test_a_user_sees_only_granted_scopes(make_scope):
    mine, theirs = furnish(make_scope()), furnish(make_scope())
    receive_records([record("no-such-scope", b"{}")])
    client = with_every_permission(mine)
    for screen in SCREENS:
        listed = client.get(screen.url("changelist"))
        assert set(listed.context["cl"].result_list) == set(rows_of(screen, mine)), name_of(screen)
        assert theirs.key not in listed.text
        assert client.get(page_of(rows_of(screen, theirs).last())).status_code == 302
    assert (
        client.get(f"/admin/cutover/evidence/{Evidence.objects.get(scope=theirs).pk}/page/").status_code
        == 404
    )
    assert client.get(page_of(HeldRecord.objects.get(scope=None))).status_code == 302
    waiting = client.get("/admin/").context["waiting"]
    assert {queue["title"]: queue["count"] for queue in waiting}["Quarantine"] == 1
    for queue in waiting:
        assert client.get(queue["link"]).context["cl"].result_count == queue["count"]


def test_a_nul_in_a_filter_is_a_bad_request(root, scope):
    for query in ("scope=%00", "name=a%00"):
        assert root.get(f"/admin/core/alert/?{query}").status_code == 400


def test_a_screen_needs_its_view_permission(scope):
    client = signed_in(make_user("core.view_alert", scopes=[scope]))
    opened = [
        name_of(screen) for screen in SCREENS if client.get(screen.url("changelist")).status_code != 403
    ]
    assert opened == ["core.alert"]
    assert client.get("/admin/cutover/evidence/1/page/").status_code == 403


def test_lists_take_a_fixed_number_of_queries_and_load_no_payload(root, make_scope):
    def queries(screen):
        with recorded_sql() as captured:
            root.get(screen.url("changelist"))
        return captured

    furnish(make_scope())
    before = [len(queries(screen)) for screen in SCREENS]
    furnish(make_scope())
    after = [queries(screen) for screen in SCREENS]
    assert [len(each) for each in after] == before
    assert not re.search(r'"(payload|document|occurrences)"|mirror"\."state"', str(after))


@pytest.mark.parametrize(
    ("role", "own", "other"),
    [("timetabler", "timetable/receipt", "booking/mirror"), ("booking", "cutover/gate", "timetable/receipt")],
)
def test_a_split_role_shows_only_its_own_side(root, scope, settings, role, own, other):
    settings.BRIDGE_SIDES = (role,)
    home = root.get("/admin/").text
    assert own in home
    assert other not in home
    assert root.get(f"/admin/{other}/").status_code == 403
    assert [flags.side for flags in root.get("/admin/core/flags/").context["cl"].result_list] == [role]


def test_only_superusers_manage_users_and_grants(root, scope):
    for page in ("user/", "user/add/", "group/", "group/add/"):
        assert with_every_permission(scope).get(f"/admin/auth/{page}").status_code == 403
        assert root.get(f"/admin/auth/{page}").status_code == 200
    user = make_user()
    assert not ScopeGrant.objects.filter(user=user).exists()
    root.post(page_of(user), {"username": user.username, "scopes": scope.pk})
    assert list(scopes_for(user)) == [scope]
