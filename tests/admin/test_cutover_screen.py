"""The cutover screen offers only what is allowed, and each step has its own permission."""

from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from apps.core.admin.display import page_of
from apps.core.continuity import pause_for_restore
from apps.core.models import Alert, Side
from apps.core.restore_check import try_restore_check
from apps.cutover.evidence import import_evidence
from apps.cutover.models import CUTOVER, Step, StepRecord
from apps.cutover.procedures import QUEUED_AT_MOST, perform_queued
from apps.cutover.steps import ClashesFound
from apps.timetable.port import LocalTimetabler
from tests.admin.people import make_user, signed_in
from tests.admin.screens import hidden_inputs, words_of
from tests.cutover.support import both, carry_while_waiting
from tests.factories import ApprovalFactory
from tests.gate.reports import sealed
from tests.support import OPERATOR, activity, deliver, location, write
from timetabler_bridge.ports import NoAnswer
from timetabler_bridge.restores import Lapse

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


def take(client, scope, *steps):
    for step in steps:
        client.post(address(scope, step), {"reason": "Change 42"})
        with suppress(ClashesFound):
            perform_queued(scope)


def test_a_closed_gate_is_tried_once_and_says_what_it_lacks_until_it_opens(root, make_scope):
    scope = make_scope(sandbox=False)
    form = hidden_inputs(root.get(address(scope, Step.GATES))) | {"reason": "Try"}
    _, page = (words_of(root.post(address(scope, Step.GATES), form, follow=True)) for _ in range(2))
    assert StepRecord.objects.count() == 1
    assert "Check the gates: failed" in page
    assert "Phase 2 is closed: the report of a full run is missing." in page

    for phase in (1, 2):
        report = import_evidence(scope=scope, document=sealed(f"run-{phase}", phase=phase), by=OPERATOR)
        for side in Side:
            ApprovalFactory(evidence=report, side=side)
    assert root.get(address(scope)).context["latest"][:2] == ("well", "Both gates are open now")


def test_a_clash_is_shown_only_until_it_is_mended(root, scope, monkeypatch, broker):
    def page():
        return words_of(root.get(address(scope)))

    carry_while_waiting(monkeypatch, broker)
    write(scope, *map(location, "RST"), *(activity(id, "R") for id in "ABC"))
    take(root, scope, *CUTOVER[: CUTOVER.index(Step.SEED)])
    assert "Pairs that clash now: 3" in page()
    write(scope, activity("C", "T"))
    assert "which is 1 change set behind" in page()
    deliver(scope)
    assert "Pairs that clashed then: 3. Pairs that clash now: 1." in page()

    write(scope, activity("B", "S"))
    deliver(scope)
    assert "The clashes are mended" in page()
    assert "nothing clashes: blocked" not in page()
    write(scope, activity("B", "R"))
    assert "The clashes seem to be mended" in page()


def test_a_step_that_no_worker_takes_or_finishes_is_told(root, scope):
    def after(**record):
        StepRecord.objects.filter(step=Step.PAUSE).update(**record)
        return words_of(root.get(address(scope))), words_of(root.get("/admin/cutover/cutover/"))

    take(root, scope, Step.GATES)
    root.post(address(scope, Step.PAUSE), {"reason": "Change 42"})
    assert "waiting for a worker" in after(started_at=timezone.now() + timedelta(hours=1))[0]
    for page in after(started_at=timezone.now() - timedelta(seconds=11)):
        assert "Pause both sides: no worker has taken it" in page

    page, listed = after(started_at=timezone.now() - QUEUED_AT_MOST)
    assert "No worker took it up in time. Check that Resource Booking's worker and beat are running" in page
    assert "Pause both sides: failed" in listed
    assert Step.PAUSE in offered(root, scope)
    for page in after(outcome="running"):
        assert "Pause both sides: interrupted" in page


def test_a_scope_that_a_restore_paused_says_how_to_recover(root, scope):
    try_restore_check(scope)
    pause_for_restore(scope, Side.BOOKING, [Lapse("booking", "timetabler", "a reservation")])
    page = root.get(address(scope))
    assert "A database was restored to an earlier time" in words_of(page)
    assert 'href="/admin/manual/how-to/back-up-and-restore.md#recover"' in page.text
    assert "Resource Booking is behind Timetabler" in root.get(page_of(Alert.objects.get())).text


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
