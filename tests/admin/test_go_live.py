"""The Go live page, and every page that would otherwise call an empty mirror well."""

from io import StringIO

import pytest
from django.core.management import call_command
from msgspec.structs import replace

from apps.core.admin.display import page_of
from apps.core.alerts import raise_alert
from apps.core.flags import NOTHING_PUBLISHED, set_flags
from apps.core.heartbeats.models import Heartbeat
from apps.core.models import Side
from apps.cutover.evidence import import_evidence
from apps.cutover.models import CUTOVER, StepRecord
from apps.cutover.procedures import perform_queued
from apps.cutover.status import StepFailed
from apps.reconciliation.reconciler import reconcile
from apps.timetable.models import Activity
from apps.timetable.port import LocalTimetabler
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.cutover.support import both, carry_while_waiting
from tests.gate.reports import passing_report, sealed
from tests.support import OPERATOR, activity, deliver, location, write
from timetabler_bridge.evidence import Limit
from timetabler_bridge.evidence.checks import measure
from timetabler_bridge.ports import NoAnswer

PAGE, CPU = "/admin/go-live/", "cpu_sustained_per_mille"
FLAGS, SERVICES, TIMETABLE, CLASHES, REPORT_1, REPORT_2, APPROVALS_1, APPROVALS_2, CUT_OVER = range(9)


@pytest.fixture
def scope(make_scope):
    """A scope that is no sandbox, with a clash that it has not published."""
    scope = make_scope(sandbox=False)
    write(scope, location("R"), location("S"), activity("A", "R"), activity("B", "R"))
    return scope


def steps_of(client):
    return [step for step, _ in client.get(PAGE).context["steps"]]


def press(client, number, button=0):
    done = client.post(steps_of(client)[number].buttons[button].address, {"reason": "Going live"})
    assert done["Location"].startswith(f"{PAGE}?scope=")


def upload(scope, phase=1, **changes):
    document = sealed(f"run-{phase}-{changes.get('day', 0)}", phase=phase, **changes)
    return import_evidence(scope=scope, document=document, by=OPERATOR)


def with_cpu(measured, limit):
    """The parts of a report that measured this much CPU against this limit."""
    plan = passing_report().plan
    limits = [limit if each.name == CPU else each for each in plan.thresholds]
    results = [measure(each, measured if each.name == CPU else 0) for each in limits]
    return {"plan": replace(plan, thresholds=limits), "thresholds": results}


def test_a_new_scope_goes_live_by_the_pages_own_buttons(root, scope, well_site, monkeypatch, broker):
    def states():
        return " ".join(step.state for step in steps_of(root))

    assert states() == "to_do waiting waiting waiting to_do to_do waiting waiting waiting"
    press(root, FLAGS)
    assert states().startswith("done done running waiting")
    assert "Refresh" in root.get(PAGE)
    deliver(scope)
    assert states().startswith("done done done to_do")
    write(scope, activity("B", "S"))
    deliver(scope)
    for phase in (1, 2):
        upload(scope, phase)
    assert states() == "done done done done done done to_do to_do waiting"
    for approver in (root, signed_in(make_user(is_superuser=True))):
        press(approver, APPROVALS_1)
        press(approver, APPROVALS_2)
    assert states() == "done " * 8 + "to_do"

    press(root, CUT_OVER)
    assert states().endswith("running")
    with monkeypatch.context() as patch:  # Nothing carries the canary, so the first try stops there.
        patch.setattr("django.conf.settings.BRIDGE_CUTOVER_WAIT_SECONDS", 0)
        with pytest.raises(StepFailed):
            perform_queued(scope)
    assert states().endswith("blocked")
    assert "Try the canary: failed" in words_of(root.get(PAGE))
    carry_while_waiting(monkeypatch, broker)
    press(root, CUT_OVER)
    perform_queued(scope)
    assert states() == "done " * 8 + "done"
    assert f"{scope} is live" in words_of(root.get(PAGE))
    assert both(scope) == ("enforcing", "enforcing")
    assert set(StepRecord.objects.filter(outcome="done").values_list("step", flat=True)) == set(CUTOVER)
    again = root.post(f"/admin/cutover/cutover/{scope.pk}/run/", {"reason": "Again"})
    assert "cut over already" in again.text


def test_the_page_offers_only_what_the_user_and_this_side_may_do(root, scope, well_site, settings):
    assert signed_in(make_user(scopes=[scope])).get(PAGE).status_code == 403
    assert signed_in(make_user("cutover.view_cutover")).get(PAGE, {"scope": scope.key}).status_code == 404
    viewer = signed_in(make_user("cutover.view_cutover", scopes=[scope]))
    offered = [button.label for step in steps_of(viewer) for button in step.buttons if button.address]
    assert offered == ["Open the cutover screen"]
    assert viewer.post(f"/admin/cutover/cutover/{scope.pk}/run/", {"reason": "Hurry"}).status_code == 403
    elsewhere = steps_of(root)[FLAGS].buttons[0].address.partition("?")[0] + "?next=//elsewhere.invalid/"
    assert root.get(elsewhere).context["back"].startswith("/admin/core/flags/")

    Heartbeat.objects.filter(process="commands").delete()
    assert "The <code>commands</code> process" in steps_of(root)[SERVICES].lines[0]
    settings.BRIDGE_SIDES = (Side.TIMETABLER,)
    assert root.get(PAGE).status_code == 403


def test_the_services_step_vouches_only_for_what_it_has_checked(root, scope, well_site):
    def services():
        step = steps_of(root)[SERVICES]
        return step.state, step.lines

    assert services() == ("waiting", ["The publisher and the adapter are checked once the flags are on."])
    press(root, FLAGS)
    assert services() == ("done", ["Nothing that this scope needs is down or stuck."])
    raise_alert(scope, Side.TIMETABLER, "outbox_lag")
    assert services() == (
        "done",
        [
            "Nothing stops this scope going live, but these need attention:",
            "Timetabler has open alerts: outbox lag.",
        ],
    )


def test_a_missed_limit_leads_to_an_agreed_one_which_its_approvers_are_told_of(root, scope, well_site):
    upload(scope, **with_cpu(843, Limit(CPU, 800)))
    missed = steps_of(root)[REPORT_1]
    assert missed.lines[0].endswith("(run-1-0) does not prove the phase.")
    assert f"“Highest CPU use held for 60 s” ({CPU}) was 843, over its limit of 800." in missed.lines
    assert missed.commands == [
        f"./bridge accept phase1 --profile full --limit {CPU}=N \\\n    --agreed-by NAME --agreed-by NAME"
    ]
    upload(scope, day=1, suites=[], **with_cpu(843, Limit(CPU, 800)))
    assert steps_of(root)[REPORT_1].commands == []  # A looser limit would not open this gate.

    upload(scope, day=2, **with_cpu(843, Limit(CPU, 900, ["one", "other"])))
    steps = steps_of(root)
    assert steps[REPORT_1].state == "done"
    for page in (PAGE, steps[APPROVALS_1].buttons[0].address):
        assert "one and other agreed to a limit of 900" in words_of(root.get(page))


@pytest.mark.parametrize(
    ("deployed", "told"),
    [
        ("0123abc" + "d" * 33, "release 0123abc, which is the one deployed here."),
        ("f" * 40, "release 0123abc, but ffffffffffff is deployed here."),
        ("0123abc+modified", "it cannot be told whether that runs here (0123abc+modified)."),
    ],
)
def test_a_reports_release_is_shown_beside_the_deployed_one(root, scope, settings, deployed, told):
    settings.BRIDGE_COMMIT = deployed
    pages = (f"/admin/cutover/{screen}/{scope.pk}/change/" for screen in ("gate", "cutover"))
    for page in (page_of(upload(scope)), *pages):
        assert told in words_of(root.get(page)), page


def test_an_eased_run_of_unknown_code_is_refused_in_words(root, scope):
    plan = passing_report().plan
    upload(scope, commit="unknown", plan=replace(plan, settings={**plan.settings, "limit_divisor": 10}))
    why = "a setting made the run easier than the standard one, the run was of unknown or uncommitted code."
    assert f"Phase 1 is closed: {why}" in words_of(root.get("/admin/cutover/gate/"))


def test_no_page_calls_a_mirror_well_that_may_lack_a_clash(root, scope, api, monkeypatch):
    def assert_all_say(gap):
        pages = ("/admin/clashes/", "/admin/week/", "/admin/free-rooms/")
        for page in (*pages, f"/admin/cutover/cutover/{scope.pk}/change/"):
            assert gap in words_of(root.get(page)), page
        assert "No clashes" not in root.get("/admin/clashes/").text
        assert gap in api.get("clashes").json()["caveat"]

    def silent(*args):
        raise NoAnswer("it timed out")

    assert_all_say(NOTHING_PUBLISHED)
    run = reconcile(scope=scope, repair=False, by=OPERATOR).last
    assert "were not compared: 1." in words_of(root.get(page_of(run)))
    set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, publication=True, activation_approved=True)
    assert_all_say("is 1 change set behind.")
    write(scope, activity("B", "S"))
    deliver(scope)
    assert "No clashes" in root.get("/admin/clashes/").text
    assert api.get("clashes").json() == {"results": [], "next": None}

    Activity.objects.filter(key="B").update(locations=["R"])
    assert "never captured: 1 of" in api.get("clashes").json()["caveat"]
    assert "Clashes cannot be ruled out" in root.get("/admin/clashes/").text
    monkeypatch.setattr(LocalTimetabler, "status", silent)
    assert "Timetabler did not answer" in words_of(root.get("/admin/clashes/"))


def test_a_new_scope_says_at_once_that_nothing_is_published(root, well_site):
    said = StringIO()
    call_command("create_scope", "north", "--timezone", "UTC", stdout=StringIO(), stderr=said)
    made = root.post("/admin/core/scope/create/", {"key": "south", "timezone": "UTC", "reason": "New"})
    for text in (said.getvalue(), made.text):
        assert "Nothing is being published" in text
    home = root.get("/admin/")
    assert "so nothing is published yet. Go live" in words_of(home)
    assert "Up to date" not in home.text
    steps = steps_of(root)
    assert NOTHING_PUBLISHED in steps[FLAGS].lines
    assert root.get(steps[TIMETABLE].buttons[0].address).context["title"] == "Upload a timetable"
