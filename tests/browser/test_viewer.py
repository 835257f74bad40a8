from django.contrib.auth.models import Group

from apps.core.access.groups import VIEWER
from tests.admin.screens import SCREENS, rows_of
from tests.factories import furnish
from tests.support import stored_rows


def test_a_viewer_can_do_none_of_the_writes_and_sees_no_other_scope(page, sign_in, make_scope):
    own, other = make_scope(), make_scope()
    furnish(own, "Algebra")
    furnish(other, "Elsewhere")
    sign_in(scopes=[own]).groups.set(Group.objects.filter(name=VIEWER))
    for address in ("/admin/", "/admin/timetable/activity/"):
        page.goto(address)
        assert own.key in page.content()
        assert not any(word in page.content() for word in (other.key, "Elsewhere"))

    before = stored_rows()
    [token] = [cookie["value"] for cookie in page.context.cookies() if "csrf" in cookie["name"]]
    form = {"csrfmiddlewaretoken": token, "reason": "Trying", "scope": own.key}
    for screen in SCREENS:
        for action in screen.operations:
            row = [] if action.on_list else [rows_of(screen, own).first().pk]
            reply = page.request.post(screen.url(action.name, *row), form=form)
            assert (reply.status, "CSRF" in reply.text()) == (403, False), (screen, action.name)
        if foreign := rows_of(screen, other).first():
            assert page.request.get(screen.url("change", foreign.pk), max_redirects=0).status != 200, screen
    assert stored_rows() == before
