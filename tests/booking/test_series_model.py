"""Random requests against a weekly series, judged by a model that knows weeks and nothing of rules."""

import random
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import msgspec
import pytest

from apps.booking.bodies import BookingPatch
from apps.booking.planning.previews import Fate, preview_booking
from apps.ledger.models import Claim
from tests.enforcing import enforce, pump
from tests.shared_bookings.tools import TOO_LONG, sweep
from tests.support import activity, location, staff, write

LONDON = ZoneInfo("Europe/London")
MONDAY = date(2027, 3, 15)  # The clocks go forward at the end of the second week.
WEEKS, STEPS = 5, 30


def day_of(week, weekday):
    return MONDAY + timedelta(7 * week + weekday)


def times(start):
    return {"start": start.isoformat(), "end": (start + timedelta(hours=1)).isoformat()}


@dataclass
class Week:
    """`given` is what the series says, and `held` what the date has. Each is title, room, extra and start."""

    day: date
    given: dict
    setup: int
    held: dict | None = None


@dataclass
class Model:
    weeks: list[Week] = field(default_factory=list)
    cancelled: set[date] = field(default_factory=set)

    def rows(self):
        for week in self.weeks:
            if held := week.held:
                start = held["start"].replace(tzinfo=LONDON).astimezone(UTC)
                yield week.day, held["title"], sorted([held["room"], held["extra"]]), start, week.setup


class Driver:
    def __init__(self, api, scope, rooms, extras, seed):
        self.api, self.scope, self.rooms, self.extras = api, scope, rooms, extras
        self.is_shared, self.random, self.version = rooms[0].startswith("location"), random.Random(seed), 0
        self.model, self.log = Model(), []

    def pick(self, name, but=None):
        options = {"title": ["One", "Two", "Three"], "room": self.rooms, "extra": self.extras}
        return self.random.choice([each for each in options[name] if each != but])

    def start_on(self, day):
        return datetime.combine(day, time(self.random.choice([9, 11, 14])))

    def send(self, method, path="", body=None, **query):
        """Make a request twice, and carry it through or, now and then, void it. Say whether it stands."""
        self.version += 1
        self.log.append((method, path, body, query))
        for _ in range(2):
            if method == "delete":
                reply = self.api.delete(f"bookings/b{path}", version=self.version, **query)
            else:
                reply = getattr(self.api, method)(f"bookings/b{path}", {"version": self.version, **body})
            assert reply.status_code in (200, 202), (reply.json(), self.log)
        holds = any(each["status"] == "pending" for each in self.api.occupancy())
        if holds and self.version > 1 and self.random.random() < 0.15:
            self.log.append("voided")
            sweep(self.scope, after_seconds=TOO_LONG)
            return False
        pump(self.scope)
        return True

    def put(self):
        model, weekday, setup = self.model, self.random.randrange(5), self.random.choice([0, 15])
        given = {name: self.pick(name) for name in ("title", "room", "extra")}
        first = self.start_on(day_of(0, weekday))
        body = {"title": given["title"], "resources": [given["room"], given["extra"]], "setup_minutes": setup}
        if self.send("put", body=body | times(first) | {"rrule": f"FREQ=WEEKLY;COUNT={WEEKS}"}):
            days = [day_of(n, weekday) for n in range(WEEKS)]
            if model.cancelled >= set(days):
                model.cancelled -= set(days)
            model.weeks = [
                Week(day, given | {"start": first + timedelta(7 * n)}, setup) for n, day in enumerate(days)
            ]
            for week in model.weeks:
                week.held = None if week.day in model.cancelled else dict(week.given)

    def patch(self):
        model, first = self.model, self.random.choice([0, 0, *range(WEEKS)])
        body = {"from": str(model.weeks[first].day)} if first else {}
        seen, changes = model.weeks[first if first else -1].given, {}
        named = self.random.sample(["title", "room", "extra", "start", "setup"], self.random.randint(1, 2))
        for name in sorted({"title", "room", "extra"} & set(named)):
            changes[name] = self.pick(name, but=seen[name])
        if "title" in changes:
            body["title"] = changes["title"]
        if changes.keys() & {"room", "extra"}:
            body["resources"] = [(seen | changes)[name] for name in ("room", "extra")]
        if "setup" in named:
            body["setup_minutes"] = self.random.choice([0, 15, 30])
        if "start" in named:
            start = self.start_on(day_of(first, self.random.randrange(5)))
            body |= times(start)
        revives = not any(week.held for week in model.weeks) and body.keys() & {"resources", "start"}
        patch = msgspec.convert(body | {"version": self.version + 1}, BookingPatch)
        planned = preview_booking(scope=self.scope, key="b", body=patch)
        if not self.send("patch", body=body):
            return
        for n, week in enumerate(model.weeks[first:]):
            was_cancelled = week.day in model.cancelled
            if "start" in named:
                changes["start"] = start + timedelta(7 * n)
                if week.day != changes["start"].date():
                    week.day = changes["start"].date()
                    is_off = was_cancelled if revives else not week.held
                    (model.cancelled.add if is_off else model.cancelled.discard)(week.day)
            for name, value in changes.items():
                if week.held and week.held[name] == week.given[name]:
                    week.held[name] = value
                week.given[name] = value
            week.setup = body.get("setup_minutes", week.setup)
            if revives and not was_cancelled:
                week.held = dict(week.given)
        live = [each for each in planned if each.fate not in (Fate.STAYS_CANCELLED, Fate.DROPPED)]
        foreseen = [(each.day, each.slot.title, each.slot.resources, each.slot.start) for each in live]
        assert foreseen == [row[:4] for row in model.rows()], self.log

    def change_date(self):
        week, name = self.random.choice(self.model.weeks), self.random.choice(["title", "room", "start"])
        anywhere = day_of((week.day - MONDAY).days // 7, self.random.randrange(5))
        value = self.start_on(anywhere) if name == "start" else self.pick(name)
        held = (week.held or week.given) | {name: value}
        if self.is_shared and week.held and self.random.random() < 0.5:
            self.edit_in_timetabler(week, held)
        else:
            bodies = {"title": {"title": value}, "room": {"resources": [held["room"], held["extra"]]}}
            if not self.send("put", f"/occurrences/{week.day}", bodies.get(name) or times(value)):
                return
        week.held = held
        self.model.cancelled.discard(week.day)

    def edit_in_timetabler(self, week, held):
        room, person = (held[name].partition(":")[2] for name in ("room", "extra"))
        at = (held["start"] - timedelta(minutes=week.setup)).isoformat(), times(held["start"])["end"]
        self.log.append(("timetabler", week.day, held))
        write(self.scope, activity(f"booking:b/{week.day}", room, staff=[person], name=held["title"], at=at))
        pump(self.scope)
        self.version += held != week.held

    def cancel_date(self):
        week = self.random.choice(self.model.weeks)
        self.send("delete", f"/occurrences/{week.day}")
        week.held = None
        self.model.cancelled.add(week.day)

    def cancel(self):
        first = self.random.randrange(WEEKS)
        self.send("delete", **{"from": str(self.model.weeks[first].day)})
        for week in self.model.weeks[first:]:
            if first and week.held:
                self.model.cancelled.add(week.day)
            week.held = None

    def check(self):
        rows, booking = list(self.model.rows()), self.api.get("bookings/b").json()
        shown = [
            (each["id"], each["title"], each["resources"], each["start"], each.get("setup_minutes", 0))
            for each in booking["occurrences"]
            if each["status"] == "confirmed"
        ]
        assert shown == [(str(d), t, r, f"{at:%FT%TZ}", setup) for d, t, r, at, setup in rows], self.log
        assert [each["id"] for each in booking["occurrences"]] == [str(w.day) for w in self.model.weeks]
        claimed = sorted(
            (key, at - timedelta(minutes=setup), at + timedelta(hours=1))
            for _, _, keys, at, setup in rows
            for key in keys
        )
        ledger = Claim.objects.values_list("resource__key", "during")
        assert sorted((key, during.lower, during.upper) for key, during in ledger) == claimed
        occupancy = sorted((row["resource"], row["start"], row["end"]) for row in self.api.occupancy())
        assert occupancy == [(key, f"{start:%FT%TZ}", f"{end:%FT%TZ}") for key, start, end in claimed]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("source", ["local", "timetabler"])
def test_any_run_of_requests_leaves_what_the_model_has(api, scope, source, seed):
    if source == "local":
        rooms, extras = ["local:a", "local:b", "local:c"], ["local:piano", "local:van"]
        for key in rooms + extras:
            api.put(f"resources/{key[6:]}", {"name": key[6:], "capacity": 10 if key in rooms else None})
    else:
        rooms, extras = ["location:A", "location:B", "location:C"], ["staff:1", "staff:2"]
        write(scope, *map(location, "ABC"), staff("1"), staff("2"))
        enforce(scope)
    driver = Driver(api, scope, rooms, extras, seed)
    steps = {driver.put: 1, driver.patch: 8, driver.change_date: 6, driver.cancel_date: 1, driver.cancel: 1}

    for step in [driver.put, *driver.random.choices(list(steps), steps.values(), k=STEPS)]:
        step()
        driver.check()
