"""The demo's scenes, each of which is checked: mirror a sample term, cut over, and book its rooms."""

import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, time, timedelta
from textwrap import indent
from typing import Any
from zoneinfo import ZoneInfo

import httpx

from timetabler_bridge.launcher.output import LauncherError, console, step
from timetabler_bridge.launcher.stack import Stack
from timetabler_bridge.paths import data_dir
from timetabler_bridge.poll import wait_until

SCOPE = "demo"
ZONE = ZoneInfo("Europe/London")
OPERATOR = "operator"
ORGANISER, ORGANISER_ADDRESS = "organiser", "organiser@example.org"
EXTRA_CLASS = "revision-class"
EXAM = "resit-exam"
STUDIO, EAST, WEST = "location:Studio", "location:Studio East", "location:Studio West"
STUDIO_HOUR = time(14)
MIRROR_TIMEOUT_SECONDS = 120
REQUEST_TIMEOUT_SECONDS = 60
TERM_WEEKS_AT_MOST = 26
RACERS = 12

Json = dict[str, Any]


class Story:
    """Each public method but `mode` is one scene."""

    def __init__(self, stack: Stack, first_day: date, api_key: str) -> None:
        self.stack = stack
        self.first_day = first_day
        self.day = first_day + timedelta(days=9)  # The scenes' day: the Wednesday of the term's second week.
        self.timetabler = f"{stack.timetabler_url}/api/v1"
        self.booking = f"{stack.booking_url}/api/v1"
        headers = {"Authorization": f"Bearer {api_key}", "Connection": "close"}
        self.client = httpx.Client(headers=headers, timeout=REQUEST_TIMEOUT_SECONDS, trust_env=False)
        self.room = ""  # The first of the sample term's rooms, once it is mirrored.
        self.rehearsal = f"rehearsal-{secrets.token_hex(4)}"  # An earlier demo's has been displaced.

    def mode(self) -> str:
        return str(self._call("GET", f"{self.booking}/status")["mode"])

    def mirror_the_term(self) -> None:
        fixtures = data_dir("fixtures")
        with step("Importing the sample term into Timetabler"):
            imported = self.stack.manage_json(
                *("import_timetable", fixtures / "sample-term.xml", "--scope", SCOPE),
                *("--solution", fixtures / "sample-term.solution.xml"),
                *("--first-day", self.first_day.isoformat()),
            )
        _tell(f"{imported['activities']} classes, meeting {imported['occurrences']} times in all.")
        with step("Mirroring it through Kafka into Resource Booking"):
            self._wait_for_mirror()
            added_later = ("booking:", f"activity:{EXTRA_CLASS}", f"activity:{EXAM}", "activity:racer-")
            rows = [row for row in self._occupancy() if not row["owner"].startswith(added_later)]
            meetings = {(row["owner"], row["start"]) for row in rows}
            _expect("meetings in the mirror", len(meetings), imported["occurrences"])
        rooms = {row["resource"] for row in rows if row["resource"].startswith("location:")}
        self.room = min(rooms)
        _tell(f"Resource Booking sees all {len(meetings)} meetings, in {len(rooms)} rooms.")

    def move_a_class(self) -> None:
        room = self.room
        for verb, start in (("Scheduling", time(18)), ("Moving", time(19, 30))):
            begins = self._at(start)
            with step(f"{verb} a revision class in Timetabler: {room}, {begins:%A at %H:%M}"):
                receipt = self._schedule(EXTRA_CLASS, _class_in(room, begins))
                self._wait_for_mirror()
                rows = (row for row in self._occupancy(room) if row["owner"] == f"activity:{EXTRA_CLASS}")
                _expect("the class's place in the mirror", list(map(_place_of, rows)), [(room, begins)])
        sequence = receipt["source_sequence"]
        _tell(f"Change set {sequence} moved it in Resource Booking too, and freed the old slot.")

    def book_a_room(self) -> None:
        room = "garden-room"
        with step("Booking one of Resource Booking's own rooms"):
            self._call("PUT", f"{self.booking}/resources/{room}", {"name": "Garden Room"})
            booking = self._book("reading-group", "Reading group", f"local:{room}", time(12))
            _expect("the booking's status", booking["status"], "confirmed")
        _tell(f"The reading group has the Garden Room on {self._at(time(12)):%A %d %B at %H:%M}.")
        with step("Trying to book the same room half an hour later"):
            refusal = self._book("chess-club", "Chess club", f"local:{room}", time(12, 30), 409)
            _expect("the refusal's code", refusal["code"], "resource_conflict")
        _tell(f"Refused, resource_conflict: {refusal['conflicts'][0]['owner']} is in the way.")

    def refuse_a_timetabled_room(self) -> None:
        room = self.room
        with step(f"Trying to book {room}, which is Timetabler's"):
            refusal = self._book("film-night", "Film night", room, time(21), 409)
            _expect("the refusal's code", refusal["code"], "mirror_only")
        _tell("Refused, mirror_only: until cutover, only Timetabler may allocate its rooms.")

    def cut_over(self) -> None:
        with step("Cutting over, so that both systems may book the same rooms"):
            report = self.stack.manage_json(
                "cutover", "run", "--scope", SCOPE, "--operator", OPERATOR, "--reason", "The demo"
            )
            _expect("the cutover", report, {"mode": "enforcing", "conflicts": []})
        _tell("Nothing clashed. Every class has its claim, and every write must now reserve first.")

    def book_a_timetabled_room(self) -> None:
        room = self.room
        with step(f"Booking {room} for a film night"):
            self._confirm("film-night", "Film night", room, time(21))
        _tell("The room was held at once, and the booking was then written into the timetable automatically.")

    def refuse_a_clash_from_each_side(self) -> None:
        room = self.room
        with step("Trying to book over the revision class"):
            refusal = self._book("quiz", "Quiz", room, time(19, 45), 409)
        _tell_conflict("Resource Booking", refusal, f"activity:{EXTRA_CLASS}")
        with step("Trying to timetable a class over the film night"):
            refusal = self._schedule("late-class", _class_in(room, self._at(time(21, 30))), 409)
        _tell_conflict("Timetabler", refusal, f"booking:film-night/{self._at(time(21)).date()}")

    def race_for_a_room(self) -> None:
        room, start = self.room, time(6)
        names = [f"racer-{secrets.token_hex(4)}" for _ in range(RACERS)]
        classes = names[::2]

        def race(name: str) -> Json:
            if name in classes:
                return self._schedule(name, _class_in(room, self._at(start)), 200, 409)
            return self._book(name, "Early meeting", room, start, 200, 202, 409)

        self._clear(room, start)
        with step(f"Sending {RACERS} requests for {room} at {start:%H:%M} at once, half from each system"):
            with ThreadPoolExecutor(RACERS) as pool:
                codes = [reply.get("code") for reply in pool.map(race, names)]
            _expect("the racers refused", codes.count("resource_conflict"), RACERS - 1)
            winner = names[codes.index(None)]
            if winner not in classes:
                _expect("the winner's status", self._final_status(winner), "confirmed")
            holders = self._holders(room, start)
            _expect("the room's holders", [winner in owner for owner in holders], [True])
        _tell(f"{holders[0]} has the room. The other {RACERS - 1} were refused.")

    def divide_a_room(self) -> None:
        # In an old home the day has passed, and a notice offers no room for a date that is over.
        self.day = max(self.day, datetime.now(ZONE).date() + timedelta(days=2))
        with step("Adding the Studio, which a partition divides into Studio East and Studio West"):
            halves = [_id_of(EAST), _id_of(WEST)]
            self._write(
                [_room(EAST, capacity=30), _room(WEST, capacity=30), _room(STUDIO, capacity=60, parts=halves)]
            )
        self._clear(EAST, STUDIO_HOUR)
        with step("Booking each half for the same hour"):
            organiser = {"name": "Drama Society", "email": ORGANISER_ADDRESS}  # The site's login.
            self._confirm(self.rehearsal, "Rehearsal", EAST, STUDIO_HOUR, organiser=organiser)
            self._confirm(f"life-drawing-{self.day}", "Life drawing", WEST, STUDIO_HOUR)
        with step("Trying to book the whole Studio for that hour"):
            refusal = self._book("ceilidh", "Ceilidh", STUDIO, STUDIO_HOUR, 409)
            in_the_way = {row["resource"] for row in refusal.get("conflicts", [])}
            _expect("the rooms in the way", in_the_way, {EAST, WEST})
        _tell(f"Refused, {refusal['code']}: the halves can be used together, but not with the whole.")

    def displace_a_booking(self) -> None:
        begins = self._at(STUDIO_HOUR)
        exam = {"type": "activity", "id": EXAM, "state": _class_in(EAST, begins, "Resit exam")}
        with step("Timetabling an exam in Studio East, with leave to displace the rehearsal"):
            receipt = self._write([exam], displace=True)
            _expect("what was displaced", receipt["displaced"], [f"booking:{self.rehearsal}/{begins.date()}"])
            _expect("the room's holders", self._holders(EAST, STUDIO_HOUR), [f"activity:{EXAM}"])
            notices = self.stack.manage_json("inspect_notices", self.rehearsal, "--scope", SCOPE)["notices"]
            _expect("the organiser's notices", [each["kind"] for each in notices], ["confirmed", "displaced"])
        _tell(
            "The exam has the room. The organiser has this notice, which is mailed if a mail server is set:"
        )
        console.print(indent(f"Subject: {notices[-1]['subject']}\n\n{notices[-1]['text']}", "    "))

    def _clear(self, room: str, start: time) -> None:
        """Delete an earlier demo's holder. Timetabler knows a booking's activity by its owner's name."""
        for owner in self._holders(room, start):
            self._schedule(owner.removeprefix("activity:"), None)

    def _holders(self, room: str, start: time) -> list[str]:
        self._wait_for_mirror()
        return [row["owner"] for row in self._occupancy(room) if _place_of(row) == (room, self._at(start))]

    def _final_status(self, name: str) -> str:
        def status() -> str:
            return str(self._call("GET", f"{self.booking}/bookings/{name}")["status"])

        wait_until(lambda: status() != "pending", MIRROR_TIMEOUT_SECONDS)
        return status()

    def _schedule(self, name: str, state: Json | None, *statuses: int) -> Json:
        return self._write([{"type": "activity", "id": name, "state": state}], *statuses)

    def _write(self, changes: list[Json], *statuses: int, **fields: object) -> Json:
        request = {"request_id": f"demo-{secrets.token_hex(8)}", "changes": changes, **fields}
        return self._call("POST", f"{self.timetabler}/timetable/changes", request, *statuses)

    def _confirm(self, name: str, title: str, resource: str, start: time, **fields: object) -> None:
        self._book(name, title, resource, start, 200, 202, **fields)
        _expect("the booking's status", self._final_status(name), "confirmed")

    def _book(
        self, name: str, title: str, resource: str, start: time, *statuses: int, **fields: object
    ) -> Json:
        body = {"version": 1, "title": title, "resources": [resource], **_one_hour_from(self._at(start))}
        return self._call("PUT", f"{self.booking}/bookings/{name}", body | fields, *statuses)

    def _at(self, clock: time) -> datetime:
        return datetime.combine(self.day, clock, ZONE)

    def _wait_for_mirror(self) -> None:
        committed = self._call("GET", f"{self.timetabler}/status")["source_sequence"]
        if not wait_until(
            lambda: self._call("GET", f"{self.booking}/status")["applied_sequence"] >= committed,
            MIRROR_TIMEOUT_SECONDS,
        ):
            raise LauncherError(
                f"Change set {committed} did not reach the mirror in {MIRROR_TIMEOUT_SECONDS} s. "
                f"See {self.stack.log_path('publisher')} and {self.stack.log_path('adapter')}."
            )

    def _occupancy(self, resource: str = "") -> Iterator[Json]:
        """List one resource's rows for the scenes' day, or everything in the term."""
        start = datetime.combine(self.day if resource else self.first_day, time())
        end = start + (timedelta(days=1) if resource else timedelta(weeks=TERM_WEEKS_AT_MOST))
        url = f"{self.booking}/occupancy?from={start.isoformat()}&to={end.isoformat()}"
        url += f"&resource={resource}" if resource else ""
        while url:
            page = self._call("GET", url)
            yield from page["results"]
            url = page["next"]

    def _call(self, method: str, url: str, body: Json | None = None, *statuses: int) -> Json:
        reply = self.client.request(method, url, json=body)
        if reply.status_code not in (statuses or [200]):
            raise LauncherError(
                f"{method} {url} unexpectedly answered {reply.status_code}: {reply.text[:500]}"
            )
        document: Json = reply.json()
        return document


def _place_of(row: Json) -> tuple[str, datetime]:
    return row["resource"], datetime.fromisoformat(row["start"])


def _id_of(room: str) -> str:
    return room.removeprefix("location:")


def _room(room: str, **state: object) -> Json:
    return {"type": "location", "id": _id_of(room), "state": {"name": _id_of(room), **state}}


def _class_in(room: str, start: datetime, name: str = "Revision class") -> Json:
    return {"name": name, "locations": [_id_of(room)], "occurrences": [_one_hour_from(start)]}


def _tell_conflict(side: str, refusal: Json, owner: str) -> None:
    _expect("what is in the way", [row["owner"] for row in refusal.get("conflicts", [])], [owner])
    _tell(f"{side} refused, {refusal['code']}: {owner} is in the way.")


def _one_hour_from(start: datetime) -> Json:
    return {"start": start.isoformat(), "end": (start + timedelta(hours=1)).isoformat()}


def _expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise LauncherError(f"The demo failed on {what}: expected {expected}, found {found}.")


def _tell(sentence: str) -> None:
    console.print(f"  {sentence}", style="cyan")
