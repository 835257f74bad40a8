"""A hall with two halves, a suite whose combinations overlap, and the words that tests of them share."""

from apps.timetable.models import Location
from tests.shared_bookings.tools import hour
from tests.support import booking, location, staff

ROOMS = (
    *map(location, ("east", "west", "1", "2", "3", "lab")),
    location("hall", parts=["east", "west"]),
    location("1+2", parts=["1", "2"]),
    location("2+3", parts=["2", "3"]),
    staff("s1"),
)
MORNING = {"start": "2027-02-01T08:00", "end": "2027-02-01T12:00", "reason": "Rewiring"}


def outcome(reply):
    """Give the code of a refusal, or else the status or outcome."""
    body = reply.json()
    return body.get("code") or body.get("status") or body["outcome"]


def book(api, id, *resources, at=9, day=1, **fields):
    keys = (each if ":" in each else f"location:{each}" for each in resources)
    return api.put(f"bookings/{id}", booking(*keys, at=hour(at, day), **fields))


def conflicts(reply):
    return [(row["resource"], row["owner"]) for row in reply.json()["conflicts"]]


def occupied(api):
    return sorted((row["resource"], row["owner"].partition("/")[0]) for row in api.occupancy())


def room(scope, id):
    return Location.objects.get(scope=scope, key=id)
