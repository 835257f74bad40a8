"""The AsyncAPI schemas, against what a real broker holds."""

import json

import pytest
from jsonschema import Draft202012Validator, ValidationError

from apps.console.topics import describe_topics
from apps.outbox.publisher import publish_pending
from apps.outbox.queries import due_streams
from apps.timetable.engine.sender import send_pending
from tests.enforcing import enforce, pump
from tests.support import activity, booking, deleted, location, read_topic, request_body, staff, term, write

DOCUMENT = describe_topics()


def check(topic, value):
    payload = DOCUMENT["channels"][topic]["messages"]["record"]["payload"]
    Draft202012Validator({**payload, "components": DOCUMENT["components"]}).validate(value)


def test_every_topic_is_described(topics):
    assert DOCUMENT["channels"].keys() == topics.keys()


def test_real_records_fit_their_schemas_and_damaged_ones_do_not(api, scope, broker, topics):
    write(scope, term(), location("R", capacity=9), staff("T"), staff("gone"))
    enforce(scope)
    pattern = {"weeks": [1], "days": ["tue"], "start": "09:00", "minutes": 50}
    response = request_body(
        activity("A", "R", staff=["T"], term="spring", pattern=pattern), deleted("staff", "gone")
    )
    assert api.post("timetable/changes", response).status_code == 200
    api.put("bookings/b", booking("location:R"))
    api.delete("bookings/b", version=2)
    api.post("timetable/engine-requests", {"request_id": "e", "problem": {"rooms": 3}})
    pump(scope)
    while due := due_streams(scope):
        publish_pending(scope=scope, side=due[0][1], broker=broker)
    send_pending(broker=broker)

    found = {name: [json.loads(r.value) for r in read_topic(topics[name], scope.key)] for name in topics}
    found["engine-responses"].append(response)
    assert all(found.values())
    for topic, values in found.items():
        for value in values:
            check(topic, value)

    envelope = found["change-sets"][0]
    with pytest.raises(ValidationError):
        check("booking-commands", envelope)
    envelope["members"][0]["state"]["capacity"] = "many"
    with pytest.raises(ValidationError):
        check("change-sets", envelope)
