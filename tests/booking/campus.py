"""Three rooms of either source, and booking `b`, which is on Thursdays from 4 February 2027."""

from tests.enforcing import enforce, pump
from tests.support import booking, deliver, location, staff, write


def at(day, start=9, hours=1):
    return {"start": f"2027-{day}T{start:02}:00", "end": f"2027-{day}T{start + hours:02}:00"}


class Campus:
    def __init__(self, api, scope, kind):
        self.api, self.scope, self.kind = api, scope, kind
        self.A, self.B, self.C = (f"{kind}:{id}" for id in "ABC")
        for id in "ABC":
            self.set_room(id)
        if kind == "location":
            write(scope, staff("1"), staff("2"))
            enforce(scope)

    def set_room(self, id, **state):
        if self.kind == "local":
            self.api.put(f"resources/{id}", {"name": f"Room {id}", "capacity": 20, **state})
        else:
            write(self.scope, location(id, capacity=20, **state))
            deliver(self.scope)

    def ask(self, *resources, key="b", **fields):
        body = booking(*resources or [self.A], **{"rrule": "FREQ=WEEKLY;COUNT=4"} | at("02-04") | fields)
        return self.api.put(f"bookings/{key}", body)

    def book(self, *resources, **fields):
        return self.settled(self.ask(*resources, **fields))

    def take(self, room, day, start=9):
        return self.book(room, key=f"other-{room[-1]}-{day}", rrule=None, **at(day, start))

    def ask_patch(self, since=None, **fields):
        return self.api.patch("bookings/b", self._next(fields | ({"from": f"2027-{since}"} if since else {})))

    def patch(self, since=None, **fields):
        return self.settled(self.ask_patch(since, **fields))

    def change(self, day, **fields):
        return self.settled(self.api.put(f"bookings/b/occurrences/2027-{day}", self._next(fields)))

    def cancel(self, day):
        return self.settled(self.api.delete(f"bookings/b/occurrences/2027-{day}", **self._next({})))

    def cancel_from(self, day):
        return self.settled(self.api.delete("bookings/b", **self._next({"from": f"2027-{day}"})))

    def settled(self, reply):
        assert reply.status_code in (200, 202), reply.json()
        pump(self.scope)
        status = self.status(reply.json()["id"])
        assert status["last_request"]["outcome"] == "applied", status["last_request"]
        return status

    def status(self, key="b"):
        return self.api.get(f"bookings/{key}").json()

    def held(self):
        """List what `b` occupies, as the day, the time in UTC and the resources' ids."""
        dates = {}
        for row in self.api.occupancy():
            if row["owner"].startswith("booking:b/"):
                dates.setdefault(f"{row['start'][5:10]} {row['start'][11:16]}", []).append(
                    row["resource"][-1]
                )
        return [f"{when} {''.join(sorted(ids))}" for when, ids in dates.items()]

    def _next(self, fields):
        return {"version": self.status()["version"] + 1, **fields}
