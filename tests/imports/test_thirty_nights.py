"""A term is cut over, and then lives through thirty nightly exports among society bookings.

To try another term of weekly classes, set NIGHTS_TERM to its file and the options that it needs, and run
with `-rP` to see the figures. NIGHTS_SEED gives other nights.
"""

import html
import os
import random
import shlex
from collections import Counter, defaultdict
from datetime import datetime
from itertools import combinations
from pathlib import Path

from django.utils.html import strip_tags

from apps.timetable.models import Activity, Location, Term
from tests.admin.people import make_user, signed_in
from tests.cutover.support import carry_while_waiting, run
from tests.enforcing import pump
from tests.imports.nights import OPTIONS, Lesson, Slot, Timetabling
from tests.shared_bookings.tools import assert_sound
from tests.support import booking, manage

SAMPLE = Path(__file__).parents[2] / "fixtures" / "sample-term"
TERM = shlex.split(os.environ.get("NIGHTS_TERM", "")) or [
    *(f"{SAMPLE}.xml", "--solution", f"{SAMPLE}.solution.xml", "--first-day", "2027-02-15")
]
NIGHTS = 30


class Societies:
    """They book one date or a few, and cancel now and then. `slots` has what each date should hold."""

    def __init__(self, api, office, monday):
        self.api, self.office, self.monday = api, office, monday
        self.lessons, self.slots, self.made = {}, {}, 0

    def book(self):
        """Give the owners that were accepted."""
        pick, self.made = self.office.random, self.made + 1
        model = pick.choice([each for each in self.office.lessons if each.weeks])
        weeks = tuple(range(model.weeks[0], model.weeks[0] + pick.randint(1, 3)))
        lesson = self.office.anywhere(model)._replace(staff=(), weeks=weeks, minutes=90)
        id, slots = f"society-{self.made}", sorted(lesson.slots(self.monday))
        at, rrule = (slots[0].start.isoformat(), slots[0].end.isoformat()), f"FREQ=WEEKLY;COUNT={len(slots)}"
        reply = self.api.put(f"bookings/{id}", booking(slots[0].resource, at=at, rrule=rrule))
        if reply.json().get("code") == "resource_conflict":
            return set()
        assert reply.status_code == 202, reply.json()
        dates = {f"booking:{id}/{slot.start.date()}": frozenset([slot]) for slot in slots}
        self.lessons[id], self.slots = lesson, self.slots | dates
        return set(dates)

    def cancel(self):
        id = self.office.random.choice(sorted(self.lessons))
        del self.lessons[id]
        stored = self.api.get(f"bookings/{id}").json()
        if stored["status"] == "confirmed":
            assert self.api.delete(f"bookings/{id}", version=stored["version"] + 1).status_code == 202
        self.slots = {owner: slots for owner, slots in self.slots.items() if f":{id}/" not in owner}


class Occupancy:
    """What Resource Booking shows, by owner."""

    def __init__(self, api, scope):
        self.keys = {f"activity:{each.key}": each.share_key for each in Activity.objects.filter(scope=scope)}
        self.open = {f"location:{room.key}" for room in Location.objects.filter(scope=scope, exclusive=False)}
        self.by_day, slots = defaultdict(list), defaultdict(set)
        for row in api.occupancy():
            assert row["status"] == "confirmed"
            slot = Slot(row["resource"], *map(datetime.fromisoformat, (row["start"], row["end"])))
            slots[row["owner"]].add(slot)
            self.by_day[slot.resource, slot.start.date()].append((slot, row["owner"]))
        self.slots = {owner: frozenset(held) for owner, held in slots.items()}

    def of(self, kind):
        return {owner: slots for owner, slots in self.slots.items() if owner.startswith(kind)}

    def in_the_way(self, wanted, owner, share_key):
        return {
            other
            for slot in wanted
            for held, other in self.by_day.get((slot.resource, slot.start.date()), ())
            if slot.meets(held) and slot.resource not in self.open
            if other != owner and not (share_key and share_key == self.keys.get(other))
        }


def assert_follows_the_file(now, before, rows, report, monday):
    skipped = {each["place"]: each for each in report["skipped"]}
    expected = [lesson.slots(monday) for place, lesson in rows.items() if place not in skipped]
    for each in skipped.values():
        owner = f"activity:{each['id']}"
        assert rows[each["place"]].name == each["name"]
        assert now.slots.get(owner) == before.slots.get(owner)
        assert (owner in now.keys) == each["stays"]
        expected.append(before.slots.get(owner))
    assert Counter(now.of("activity:").values()) == Counter(filter(None, expected))


def assert_each_skip_is_justified(now, rows, report, monday, yielding):
    """A swap is no reason: each skip must lead back to a class or booking that stays, or to a rival row."""
    lessons = {f"activity:{each['id']}": rows[each["place"]] for each in report["skipped"]}
    obstacles = {
        owner: now.in_the_way(lesson.slots(monday), owner, lesson.share_key) - yielding
        for owner, lesson in lessons.items()
    }
    for each in report["skipped"]:
        assert set() < set(each["in_the_way"]) <= obstacles[f"activity:{each['id']}"]
    doubtful = {owner for owner in lessons if obstacles[owner] <= lessons.keys()}
    for one, other in combinations(sorted(doubtful), 2):
        if any(a.meets(b) for a in lessons[one].slots(monday) for b in lessons[other].slots(monday)):
            doubtful -= {one, other}
    while explained := {owner for owner in doubtful if obstacles[owner] - doubtful}:
        doubtful -= explained
    assert not doubtful


def test_a_term_lives_through_thirty_nightly_exports(scope, api, broker, monkeypatch, tmp_path):
    def load(*arguments):
        return manage("import_timetable", *arguments, "--scope", scope.key, "--source", "term")

    carry_while_waiting(monkeypatch, broker)
    first = load(*TERM)
    assert run(scope, "cutover run")["mode"] == "enforcing"
    monday, chance = Term.objects.get().first_day, random.Random(os.environ.get("NIGHTS_SEED", "1"))
    office = Timetabling(list(map(Lesson.of, Activity.objects.order_by("key"))), chance)
    societies, console = Societies(api, office, monday), signed_in(make_user(is_superuser=True))
    export, now, totals = tmp_path / "export.csv", Occupancy(api, scope), Counter()
    export.write_text(office.export()[0])
    same = load(export, "--forget", "all", "--first-day", monday, *OPTIONS)
    assert (same["activities"], same["created"], same["updated"]) == (first["activities"], 0, 0)

    for night in range(1, NIGHTS + 1):
        if societies.lessons and chance.random() < 0.4:
            societies.cancel()
        societies.book()
        pump(scope)
        pending = societies.book()  # Timetabler hears of this one only after the import.
        office.work_a_day(list(societies.lessons.values())[-4:])
        content, rows = office.export()
        export.write_text(content)
        displaces = night % 5 == 0

        report = load(export, "--on-clash", "displace" if displaces else "skip")

        pump(scope)
        before, now = now, Occupancy(api, scope)
        assert_follows_the_file(now, before, rows, report, monday)
        assert not any(now.in_the_way(held, owner, now.keys.get(owner)) for owner, held in now.slots.items())
        for each in report["displaced"]:
            [lost] = societies.slots.pop(each["owner"])
            assert displaces
            assert any(map(lost.meets, now.slots[f"activity:{each['taken_by']}"]))
        assert now.of("booking:") == societies.slots
        yielding = societies.slots.keys() - pending if displaces else set()
        assert_each_skip_is_justified(now, rows, report, monday, yielding)
        page = " ".join(html.unescape(strip_tags(console.get("/admin/").text)).split())
        assert [
            each for each in report["skipped"] if each["reason"] not in page or each["name"] not in page
        ] == []
        assert report["undone"] == []

        totals.update({name: report[name] for name in ("created", "updated", "removed")})
        totals.update(displaced=len(report["displaced"]))
        totals.update(f"skipped for {each['cause']}" for each in report["skipped"])
        for each in report["skipped"]:  # Somebody reads the first page, and finds some of them another slot.
            if chance.random() < 0.6:
                office.move(office.lessons.index(rows[each["place"]]))

    assert_sound(scope)
    assert (
        manage("reconcile", "--scope", scope.key).items() >= {"missing": 0, "stale": 0, "orphaned": 0}.items()
    )
    print(first["activities"], "classes,", first["occurrences"], "occurrences:", dict(totals))
    assert len(+totals) == 7, totals
