"""The cutover screen offers only what is allowed, and each step has its own permission."""

from apps.cutover.models import CUTOVER, Step, StepRecord
from apps.cutover.procedures import perform_queued
from apps.timetable.port import LocalTimetabler
from tests.admin.people import make_user, signed_in
from tests.cutover.support import both, carry_while_waiting
from tests.support import location, write
from timetabler_bridge.ports import NoAnswer

VIEW = "cutover.view_cutover"
PAUSE_AND_SETTLE = [Step.ROLLBACK_PAUSE, Step.SETTLE, Step.INGRESS_OFF]


def address(scope, name="change"):
    return f"/admin/cutover/cutover/{scope.pk}/{name}/"


def offered(client, scope):
    procedures = client.get(address(scope)).context["procedures"]
    return [line.step for _, lines in procedures for line in lines if line.address]


def test_each_step_needs_a_post_its_permission_the_scope_and_a_reason(scope, monkeypatch, broker):
    carry_while_waiting(monkeypatch, broker)
    write(scope, location("R"))
    permissions = {step: f"cutover.{step}_cutover" for step in Step}
    viewer = signed_in(make_user(VIEW, scopes=[scope]))
    outsider = signed_in(make_user(VIEW, *permissions.values()))
    form = {"reason": "Change 42", "patterns": " location:R \r\n\r\n"}
    for taken, step in enumerate(
        [*CUTOVER, *PAUSE_AND_SETTLE, Step.RESUME, *PAUSE_AND_SETTLE, Step.MIRROR_ONLY]
    ):
        user = make_user(VIEW, permissions[step], scopes=[scope])
        client, action = signed_in(user), address(scope, step)
        assert offered(client, scope) == [step]
        assert [other.post(action, form).status_code for other in (viewer, outsider)] == [403, 404]
        assert list(client.post(action, {"reason": " "}).context["form"].errors) == ["reason"]
        assert StepRecord.objects.count() == taken
        client.post(action, form)
        perform_queued(scope)
        last = StepRecord.objects.latest("pk")
        assert (last.step, last.outcome, last.by) == (step, "done", (user.username, "Change 42"))
    assert both(scope) == ("mirror_only", "mirror_only")


def test_a_step_out_of_turn_is_neither_offered_nor_taken(root, scope):
    assert offered(root, scope) == [Step.GATES]
    assert "not allowed now" in root.post(address(scope, Step.SEED), {"reason": "Hurry"}).text
    assert not StepRecord.objects.exists()


def test_a_closed_gate_says_what_it_lacks(root, make_scope):
    scope = make_scope(sandbox=False)
    root.post(address(scope, Step.GATES), {"reason": "Try"})
    page = root.get(address(scope))
    assert "Check the gates: failed" in page.text
    assert [row["cols"][3] for row in page.context["facts"][1].rows] == ["report is missing"] * 2


def test_the_way_out_needs_neither_a_worker_nor_timetabler(root, scope, monkeypatch):
    def silent(*args):
        raise NoAnswer("it timed out")

    for step in (Step.GATES, Step.PAUSE, Step.DRAIN):
        perform_queued(scope)
        root.post(address(scope, step), {"reason": "Change 42"})
    assert offered(root, scope) == [Step.ROLLBACK_PAUSE]
    assert "Refresh" in root.get(address(scope))
    monkeypatch.setattr(LocalTimetabler, "status", silent)
    assert offered(root, scope) == [Step.ROLLBACK_PAUSE]
    assert "it timed out" in root.get(address(scope)).context["summary"][2]
