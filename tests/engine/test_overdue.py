"""A request that stays `sent` for too long is an alert, until its answer comes."""

from datetime import timedelta

import pytest
from django.db.models.functions import Now

from apps.core.alerts import close_alert
from apps.core.models import Alert
from apps.timetable.engine import overdue
from apps.timetable.engine.responses import receive_responses
from apps.timetable.models import EngineRequest
from apps.timetable.tasks import sweep_engine_responses
from tests.engine.support import look_up, response, submit
from tests.support import OPERATOR, activity


def sent(api, request_id, *, minutes_ago):
    submit(api, request_id)
    unsent = EngineRequest.objects.filter(request_id=request_id, sent_at=None)
    unsent.update(sent_at=Now() - timedelta(minutes=minutes_ago))


def unanswered():
    sweep_engine_responses()
    return Alert.objects.filter(name="engine_request_unanswered", resolved_at=None).order_by("subject")


@pytest.mark.parametrize("answer", [[], [activity("A", "nowhere")]], ids=["applied", "rejected"])
def test_an_overdue_request_is_an_alert_until_it_is_answered(api, make_scope, scope, answer):
    other = make_scope()
    submit(api, "unsent")
    for request_id, minutes in (("recent", 30), ("answered", 90), ("lost", 90)):
        sent(api, request_id, minutes_ago=minutes)
    receive_responses([response(scope, "answered"), response(other, "lost")])

    for _ in range(2):
        [alert] = unanswered()
    assert (alert.scope, alert.details["request_id"], look_up(api, "lost")["state"]) == (
        scope,
        "lost",
        "sent",
    )

    receive_responses([response(scope, "lost", *answer)])
    assert not unanswered()


def test_each_overdue_request_is_reported_once_however_many_there_are(api, monkeypatch):
    monkeypatch.setattr(overdue, "TURN_REQUESTS", 2)
    for request_id in "abc":
        sent(api, request_id, minutes_ago=90)

    close_alert(alert=unanswered().first(), by=OPERATOR)

    assert [alert.subject for alert in unanswered()] == ["b", "c"]
