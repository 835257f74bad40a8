"""The first page: its verdict, the blocked point, and the way from there to the remedy."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.adapter.inbox import receive_records
from apps.console.overview.charts import _latencies, _waiting
from apps.core.alerts import raise_alert
from apps.core.flags import set_flags
from apps.core.heartbeats.models import Heartbeat
from apps.ledger.models import Reservation
from apps.outbox.publisher import publish_pending
from tests.admin.people import make_user, signed_in
from tests.enforcing import commands, enforce
from tests.factories import furnish
from tests.support import OPERATOR, booking, change_sets, deliver, location, record, write

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def flowing(well_site, scope, api, broker):
    write(scope, location("R"))
    publish_pending(scope=scope, side="timetabler", broker=broker)
    enforce(scope)
    api.put("bookings/b", booking("location:R"))
    return scope


def dead_letter(scope):
    write(scope, location("S"))
    change_sets(scope).filter(sequence=2).update(status="dead_letter")


FAULTS = {
    "Published": dead_letter,
    "Applied": lambda scope: receive_records([record(scope.key, b"not an envelope")]),
    "Booking commands": lambda scope: commands(scope).update(status="dead_letter"),
    "Holds": lambda scope: Reservation.objects.update(lease_expires_at=LONG_AGO),
}


@pytest.mark.parametrize("stage", FAULTS)
def test_the_blocked_point_is_named_and_links_to_the_row_that_blocks_it(root, flowing, stage):
    assert root.get("/admin/").context["headline"] == "All is well"
    FAULTS[stage](flowing)
    page = root.get("/admin/").context
    assert page["headline"] == "Work is blocked"
    assert [each.title for each in page["shown"].stages if each.level == "blocked"] == [stage]
    assert root.get(page["advice"][0].address).context["cl"].result_count == 1


def test_a_user_is_told_only_of_granted_scopes_and_linked_only_to_permitted_screens(
    well_site, scope, make_scope
):
    theirs = furnish(make_scope())
    client = signed_in(make_user(scopes=[scope]))
    page = client.get("/admin/", {"scope": theirs.key})
    assert (page.context["headline"], theirs.key in page.text) == ("All is well", False)
    set_flags(scope=scope, side="booking", by=OPERATOR, application=False)
    [advice] = client.get("/admin/").context["advice"]
    assert (advice.label, advice.address) == ("Tell an operator.", "")


def test_a_fault_of_the_site_is_listed_once_and_links_to_the_manual(well_site, root, make_scope):
    make_scope(), make_scope()
    Heartbeat.objects.filter(process="commands").delete()
    page = root.get("/admin/")
    [advice] = page.context["advice"]
    assert [verdict.level for verdict in page.context["verdicts"]] == ["blocked", "blocked"]
    assert "The <code>commands</code> process has recorded no heartbeat." in page.text
    assert "Never seen" in page.text
    address, _, heading = advice.address.partition("#")
    assert f'<h2 id="{heading}">' in root.get(address).text


def test_an_alert_links_to_its_runbook_in_the_console(well_site, root, client, scope):
    raise_alert(None, "booking", "dead_letter")
    page = root.get("/admin/").context
    assert page["headline"] == "Something needs attention"
    address, _, heading = page["alerts"][0][3].partition("#")
    runbooks = root.get(address).text.partition("<article")[2].partition("</article")[0]
    assert f'<h2 id="{heading}">' in runbooks
    for target in set(re.findall(r'href="([^"#]+)', runbooks)):
        assert root.get(f"/admin/manual/{target}").status_code == 200
    assert root.get("/admin/manual/../README.md").status_code == 404
    assert client.get(address).status_code == 302


def test_the_queries_grow_with_neither_scopes_nor_rows(root, make_scope):
    def queries():
        scope = furnish(make_scope())
        deliver(scope)
        with CaptureQueriesContext(connection) as captured:
            root.get("/admin/")
        return len(captured)

    assert queries() == queries()


def test_lag_counts_what_is_on_its_way_and_latency_only_what_has_arrived():
    def at(ms):
        return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=ms)

    trips = [(at(10), at(30)), (at(20), None)]
    assert _waiting(trips, at(50)) == [(9, 0), (10, 1), (19, 1), (20, 2), (29, 2), (30, 1), (50, 1)]
    assert _latencies(trips) == [(10, 20)]
