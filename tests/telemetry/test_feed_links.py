from django.test import Client

from apps.booking.calendars.feeds import create_feed
from apps.booking.resources import put_resource
from tests.support import OPERATOR


def test_a_feeds_secret_reaches_no_outlet_although_it_is_in_the_path(telemetry, scope, monkeypatch):
    van = put_resource(scope=scope, id="van", name="Van", capacity=None, by=OPERATOR)
    secret = create_feed(resource=van, name="Driver", by=OPERATOR)
    link, client = f"/feeds/{secret}.ics", Client(raise_request_exception=False)
    replies = [client.get(link), client.get(f"{link}/"), client.post(link)]
    replies.append(Client(enforce_csrf_checks=True).post(link))
    monkeypatch.setattr("apps.booking.calendars.feeds.calendar_of", None)
    replies.append(client.get(link))

    assert [reply.status_code for reply in replies] == [200, 404, 405, 403, 500]
    assert telemetry.errors()
    assert telemetry.outlets_with("feeds/<slug:secret>.ics") >= {"logs", "metrics", "traces"}
    assert telemetry.outlets_with(secret) == set()
