"""A scope in this process that the checker can judge."""

import msgspec

from tests.enforcing import commands, enforce, pump
from tests.support import (
    booking,
    change_sets,
    location,
    manage,
    request_body,
)
from timetabler_bridge.acceptance.checker import enforcement
from timetabler_bridge.acceptance.checker.facts import BookingStore, Delivered, Facts, TimetablerStore, Told

# The others judge the publisher and the operator's procedures, which have no part here.
JUDGED = ("double_booking", "closed_time", "unclaimed_allocation", "orphaned_claim", "unexplained_drift")
ROOMS = [
    *map(location, ("1", "2", "3")),
    location("1+2", parts=["2", "1"]),
    location("2+3", parts=["2", "3"]),
    location("hall", parts=["1+2", "3"]),
]


NINE = ("2027-06-01T09:00", "2027-06-01T10:00")


class Site:
    """A scope that enforces, with a journal of what its clients were told."""

    def __init__(self, scope, api):
        self.scope, self.api, self.told = scope, api, []
        self.write(*ROOMS)
        enforce(scope)

    def write(self, *changes, **asked):
        body = request_body(*changes) | asked
        self._note("write", body["request_id"], body, self.api.post("timetable/changes", body))

    def book(self, id, resource, at=NINE, *, day="", **fields):
        body, route = booking(resource, at=at, **fields), f"bookings/{id}" + (day and f"/occurrences/{day}")
        self._note("booking", id, body, self.api.put(route, body), route)

    def facts(self):
        pump(self.scope)
        key = self.scope.key
        source, mirror = (manage("inspect_scopes", s, key)["scopes"][key] for s in ("timetabler", "booking"))
        sent, asked = (
            [Delivered.read(bytes(row.payload)) for row in rows]
            for rows in (change_sets(self.scope), commands(self.scope))
        )
        stores = msgspec.convert(source, TimetablerStore), msgspec.convert(mirror, BookingStore)
        return Facts("Europe/London", self.told, sent, *stores, asked)

    def broken(self, names=(*JUDGED, "lost_acknowledgement")):
        found = enforcement.check(self.facts())
        return {name: found[name] for name in names if found[name]}

    def _note(self, kind, id, body, reply, route=""):
        assert reply.status_code < 300, reply.content
        self.told.append(
            Told(self.scope.key, "", kind, id, body, reply.status_code, reply.json(), 0, route=route)
        )
