"""Each phase has a gate of its own, and every figure, button and message says which."""

import pytest

from apps.core.admin.display import page_of
from apps.core.models import Side
from apps.cutover.evidence import import_evidence
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.factories import ApprovalFactory
from tests.gate.reports import sealed
from tests.support import OPERATOR

GATES = "/admin/cutover/gate/"


@pytest.fixture
def scope(make_scope):
    return make_scope(sandbox=False)


def upload(scope, phase, approved_for=(), run="a", **changes):
    document = sealed(f"{run}-{phase}", phase=phase, **changes)
    report = import_evidence(scope=scope, document=document, by=OPERATOR)
    for side in approved_for:
        ApprovalFactory(evidence=report, side=side)
    return report


def test_the_list_judges_each_phase_and_not_only_its_approvals(root, scope, settings):
    upload(scope, 2, approved_for=Side)
    listed = words_of(root.get(GATES))
    assert "closed Phase 1 is closed: the report of a full run is missing." in listed
    assert "open Phase 2 is proved, and approved for both sides." in listed

    upload(scope, 1, approved_for=[Side.BOOKING])
    assert "Phase 1 is closed: it awaits approval for Timetabler." in words_of(root.get(GATES))
    settings.BRIDGE_EVIDENCE_KEY = "another key"
    assert "Phase 2 is closed: the run's seal is failing." in words_of(root.get(GATES))


def test_each_button_names_its_phase_and_is_only_the_users_own_approval(scope):
    permissions = ("cutover.view_gate", "cutover.view_evidence", "cutover.approve_for_booking_evidence")
    client = signed_in(make_user(*permissions, scopes=[scope]))
    first, second = (f"Approve phase {upload(scope, phase).phase} for Resource Booking" for phase in (1, 2))

    def buttons():
        return dict(client.get(f"{GATES}{scope.pk}/change/").context["buttons"])

    assert list(buttons()) == [first, second]
    assert client.get(buttons()[second]).context["title"] == second
    told = words_of(client.post(buttons()[second], {"reason": "Read it all"}, follow=True))
    assert "Phase 2 is approved for Resource Booking. Phase 1 is closed: it awaits approval for" in told
    assert list(buttons()) == [first]


def test_a_report_that_cannot_be_approved_says_why_and_has_no_such_button(root, scope):
    older, newer = upload(scope, 1), upload(scope, 1, run="b", day=1, suites=[])
    for report, why in (
        (older, "This report does not decide the phase 1 gate."),
        (newer, "Phase 1 is closed: Timetabler's test suite is missing, Resource Booking's test suite is"),
    ):
        page = root.get(page_of(report))
        assert why in words_of(page)
        assert list(dict(page.context["buttons"])) == ["Download the phase 1 report"]
