"""A difference is listed once, with where it stands now, and can be repaired from where it is seen."""

import html
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.core.admin.display import page_of
from apps.reconciliation.models import Finding, Run
from apps.reconciliation.schedule import start_queued_run
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.reconciliation.tools import lose_an_activity, mirror, repair, report
from tests.support import deliver, location, write

FINDINGS = "/admin/reconciliation/finding/"


@pytest.fixture
def damaged(scope):
    write(scope, location("R"), location("S"))
    deliver(scope)
    mirror(scope, "R").delete()
    return scope


def listed(client, address=FINDINGS, **query):
    return [(str(row), row.standing) for row in client.get(address, query).context["cl"].result_list]


def buttons(client, row):
    return dict(client.get(page_of(row)).context["buttons"])


def test_a_difference_is_listed_once_however_many_runs_find_it(root, damaged):
    first, _ = report(damaged), report(damaged)
    assert listed(root) == listed(root, show="unrepaired") == [("location:R", "unrepaired")]

    repair(damaged)
    assert listed(root) == listed(root, run=first.pk) == [("location:R", "repaired")]
    assert (len(listed(root, show="every")), listed(root, show="unrepaired")) == (3, [])

    mirror(damaged, "R").delete()
    report(damaged)
    assert listed(root) == [("location:R", "unrepaired")]


def test_a_difference_goes_only_when_a_complete_run_of_its_scope_finds_it_no_more(root, damaged, make_scope):
    report(damaged)
    report(make_scope())
    write(damaged, location("R", name="Renamed"))
    deliver(damaged)
    Run.objects.filter(pk=(later := report(damaged)).pk).update(state=Run.State.FAILED)
    assert listed(root) == listed(root, show="unrepaired") == [("location:R", "unrepaired")]
    Run.objects.filter(pk=later.pk).update(state=Run.State.COMPLETE)
    assert (listed(root), listed(root, show="unrepaired")) == ([("location:R", "no_longer_found")], [])


def test_a_run_and_a_finding_offer_repair_while_it_would_help(root, damaged):
    run = report(damaged)
    rows = (run, run.findings.get())
    viewer = signed_in(make_user("reconciliation.view_run", "reconciliation.view_finding", scopes=[damaged]))
    assert [buttons(viewer, row) for row in rows] == [{}, {}]
    [address] = {buttons(root, row)["Repair"] for row in rows}
    chosen = root.get(address).context["form"]["scope"].value()

    page = root.post(address, {"scope": chosen, "reason": "Ticket 12"}, follow=True)
    root.post(address, {"scope": chosen, "reason": "Ticket 12"})
    assert [page.context["original"]] == list(Run.objects.filter(state=Run.State.QUEUED))
    assert "Refresh" in page
    start_queued_run(page.context["original"].pk)
    assert mirror(damaged, "R").exists()
    assert not any("Repair" in buttons(root, row) for row in rows)


def test_a_finding_that_repair_leaves_alone_says_so(root, scope):
    lose_an_activity(scope)
    finding = Finding.objects.get()
    assert list(buttons(root, finding)) == ["Approve restoring"]
    assert "Repair does not mend this" in words_of(root.get(page_of(finding)))


def test_a_run_that_no_worker_takes_says_so(root, scope):
    page = root.post("/admin/reconciliation/run/start/", {"scope": scope.key, "reason": "Check"})["Location"]
    Run.objects.update(started_at=timezone.now() - timedelta(minutes=1))
    assert "No worker has taken this run" in words_of(root.get(page))


def test_a_run_links_to_its_findings(root, damaged):
    [table] = root.get(page_of(report(damaged))).context["tables"]
    addresses = [html.unescape(cell.split('"')[1]) for cell in table.rows[0]["cols"]]
    assert [root.get(address).context["cl"].result_count for address in addresses] == [1, 0, 0, 0, 0, 1]
