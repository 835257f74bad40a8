"""One change from the API to occupancy, through the real broker."""

from apps.adapter.inbox import receive_records
from apps.core.models import Side
from apps.outbox.publishing import publish_pending
from tests.support import activity, location, read_topic, staff, term


def test_a_change_reaches_occupancy_through_kafka(api, scope, broker, topics):
    pattern = {"weeks": [1, 12], "days": ["mon"], "start": "09:00", "minutes": 60}
    reply = api.change(
        term(),
        location("B1"),
        staff("s1"),
        activity("A1", "B1", term="spring", pattern=pattern),
        request_id="r-1",
    )
    assert reply.json() == {"request_id": "r-1", "outcome": "applied", "source_sequence": 1}

    publish_pending(scope=scope, side=Side.TIMETABLER, broker=broker)
    receive_records(read_topic(topics["change-sets"], scope.key))

    row = {"resource": "location:B1", "owner": "activity:A1", "status": "confirmed"}
    assert api.occupancy(limit=1) == [
        {**row, "start": "2027-01-11T09:00:00Z", "end": "2027-01-11T10:00:00Z"},
        {**row, "start": "2027-03-29T08:00:00Z", "end": "2027-03-29T09:00:00Z"},
    ]
    status = api.get("status").json()
    assert [status[f"{name}_sequence"] for name in ("source", "published", "applied")] == [1, 1, 1]


def test_own_resources_are_booked_once(api):
    api.put("resources/van", {"name": "Van"})
    booking = {"version": 1, "title": "Trip", "resources": ["local:van"]}
    booking |= {"start": "2027-02-01T09:00", "end": "2027-02-01T10:00", "rrule": "FREQ=WEEKLY;COUNT=3"}
    assert api.put("bookings/a", booking).json()["status"] == "confirmed"
    assert api.put("bookings/b", booking).json()["code"] == "resource_conflict"
    assert api.delete("bookings/a", version=2).json()["status"] == "cancelled"
    assert api.put("bookings/b", booking).status_code == 200
    assert [row["owner"] for row in api.occupancy()] == [f"booking:b/2027-02-{day:02}" for day in (1, 8, 15)]
