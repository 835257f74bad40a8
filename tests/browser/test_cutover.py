from django.contrib.auth.models import Group

from apps.core.access.groups import OPERATOR
from apps.cutover.admin.procedures import SLOW
from apps.cutover.models import CUTOVER, Step
from apps.cutover.tasks import perform_queued_step
from tests.cutover.support import both, carry_while_waiting
from tests.support import activity, booking, location, refusal, write

MARKUP = "Algebra <b>I</b>"


def test_a_blocked_cutover_is_fixed_finished_and_rolled_back(page, sign_in, scope, api, broker, monkeypatch):
    monkeypatch.setattr(
        "apps.cutover.admin.procedures.REFRESH_SECONDS", 3600
    )  # The test reloads, and so never waits.
    carry_while_waiting(monkeypatch, broker)
    write(scope, location("R"), location("S"), activity("A", "R", name=MARKUP), activity("B", "R"))

    def take(step, *boxes):
        """By keyboard, and then as the worker would."""
        page.get_by_role("link", name=f"Start: {step.label}").press("Enter")
        for box in boxes:
            page.get_by_label(box).press("Space")
        page.get_by_label("Reason").fill("Change 42")
        page.get_by_label("Reason").press("Enter")
        page.get_by_text(f"{step.label}: {'queued' if step in SLOW else 'done'}").wait_for()
        if step in SLOW:
            perform_queued_step(scope.pk)
            page.reload()

    user = sign_in(scopes=[scope])
    user.groups.set(Group.objects.filter(name=OPERATOR))
    screen = f"/admin/cutover/cutover/{scope.pk}/change/"
    page.goto(screen)
    for step in CUTOVER[: CUTOVER.index(Step.SEED)]:
        take(step)
    page.get_by_role("heading", name="Verify that nothing clashes: blocked").wait_for()
    page.wait_for_load_state()
    assert both(scope) == ("mirror_only", "mirror_only")
    assert page.get_by_role("link", name="Seed the ledger").count() == 0
    assert page.get_by_role("link", name=MARKUP).count() == 1

    page.get_by_role("link", name="Class B").click()
    page.wait_for_url("**/timetable/activity/**")
    write(scope, activity("B", "S"))
    page.goto(screen)
    for step in CUTOVER[:-1]:
        take(step)
    take(Step.OPEN, "Every room")
    page.get_by_text("Open to bookings: location:*").wait_for()
    assert both(scope) == ("enforcing", "enforcing")
    assert refusal(api.put("bookings/b", booking("location:S")))[:2] == (409, "resource_conflict")
    free = booking("location:S", at=("2027-02-01T14:00", "2027-02-01T15:00"))
    assert api.put("bookings/b", free).status_code == 202

    for step in (Step.ROLLBACK_PAUSE, Step.SETTLE, Step.INGRESS_OFF, Step.MIRROR_ONLY):
        take(step)
    assert both(scope) == ("mirror_only", "mirror_only")
    assert api.get("bookings/b").json()["status"] == "confirmed"
    assert refusal(api.put("bookings/c", free))[1] == "mirror_only"
