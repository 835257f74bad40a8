"""The demo: mirror a sample term, cut over, book its rooms, and check each step through the public API."""

import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import httpx
import msgspec
from rich.console import Console

from timetabler_bridge.launcher.home import write_private
from timetabler_bridge.launcher.output import LauncherError, console, step
from timetabler_bridge.launcher.stack import Stack
from timetabler_bridge.paths import data_dir
from timetabler_bridge.poll import wait_until

SCOPE = "demo"
ZONE = ZoneInfo("Europe/London")
OPERATOR = "operator"
ORGANISER = "organiser"
EXTRA_CLASS = "revision-class"
MIRROR_TIMEOUT_SECONDS = 120
REQUEST_TIMEOUT_SECONDS = 60
TERM_WEEKS_AT_MOST = 26
RACERS = 12

Json = dict[str, Any]


class Memory(msgspec.Struct):
    """What a second demo in the same home needs from the first. Keys are shown only once."""

    first_day: date
    api_key: str
    password: str = ""
    site_password: str = ""


def run_demo(stack: Stack, *, stop_afterwards: bool) -> None:
    """Tell the story. A step that does not turn out as told raises LauncherError."""
    keep_running = stack.is_running() and not stop_afterwards
    try:
        stack.up()
        memory = _set_up(stack)
        story = Story(stack, memory)
        if story.mode() == "paused":  # An earlier demo was stopped part-way.
            story.cut_over()
        story.mirror_the_term()
        story.move_a_class()
        story.book_a_room()
        if story.mode() == "mirror_only":
            story.refuse_a_timetabled_room()
        story.cut_over()
        story.book_a_timetabled_room()
        story.refuse_a_clash_from_each_side()
        story.race_for_a_room()
        keep_running = not stop_afterwards
    except httpx.TransportError as error:
        raise LauncherError(f"The API did not answer: {error!r}") from error
    finally:
        if not keep_running:
            stack.down()
    _say_goodbye(stack, memory)


def _set_up(stack: Stack) -> Memory:
    path = stack.home / "demo.json"
    if path.exists():
        memory = msgspec.json.decode(path.read_bytes(), type=Memory)
    else:
        with step(f"Creating the sandbox scope '{SCOPE}'"):
            scope = stack.manage_json("create_scope", SCOPE, "--timezone", ZONE.key, "--sandbox")
        today = datetime.now(ZONE).date()
        memory = Memory(today - timedelta(days=today.weekday()), scope["api_key"])
        write_private(path, msgspec.json.encode(memory).decode())
    if not memory.password:
        memory.password = secrets.token_urlsafe(12)
        with step("Creating a login for the console"):
            for role in stack.state.roles:
                stack.manage(
                    *("createsuperuser", "--no-input", "--username", OPERATOR),
                    *("--email", f"{OPERATOR}@example.org"),
                    side=role,
                    settings={"DJANGO_SUPERUSER_PASSWORD": memory.password},
                )
        write_private(path, msgspec.json.encode(memory).decode())
    if not memory.site_password:
        with step("Creating a login for the booking site"):
            memory.site_password = stack.manage_json(
                *("create_user", ORGANISER, "--name", "Organiser 1", "--email", f"{ORGANISER}@example.org"),
                *("--role", "Self-service", "--scope", SCOPE),
            )["password"]
        write_private(path, msgspec.json.encode(memory).decode())
    return memory


class Story:
    """Each public method but `mode` is one scene."""

    def __init__(self, stack: Stack, memory: Memory) -> None:
        self.stack = stack
        self.first_day = memory.first_day
        self.timetabler = f"{stack.timetabler_url}/api/v1"
        self.booking = f"{stack.booking_url}/api/v1"
        headers = {"Authorization": f"Bearer {memory.api_key}", "Connection": "close"}
        self.client = httpx.Client(headers=headers, timeout=REQUEST_TIMEOUT_SECONDS, trust_env=False)
        self.room = ""  # The first of the sample term's rooms, once it is mirrored.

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
            added_later = ("booking:", f"activity:{EXTRA_CLASS}", "activity:racer-")  # By an earlier demo.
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
            self._book("film-night", "Film night", room, time(21), 200, 202)
            _expect("the booking's status", self._final_status("film-night"), "confirmed")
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

    def _clear(self, room: str, start: time) -> None:
        """Delete an earlier demo's winner. Timetabler knows a booking's activity by its owner's name."""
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
        change = {"type": "activity", "id": name, "state": state}
        request = {"request_id": f"demo-{secrets.token_hex(8)}", "changes": [change]}
        return self._call("POST", f"{self.timetabler}/timetable/changes", request, *statuses)

    def _book(self, name: str, title: str, resource: str, start: time, *statuses: int) -> Json:
        body = {"version": 1, "title": title, "resources": [resource], **_one_hour_from(self._at(start))}
        return self._call("PUT", f"{self.booking}/bookings/{name}", body, *statuses)

    def _at(self, clock: time) -> datetime:
        """Return a time on the Wednesday of the term's second week."""
        return datetime.combine(self.first_day + timedelta(days=9), clock, ZONE)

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
        start = datetime.combine(self.first_day, time())
        end = start + timedelta(weeks=TERM_WEEKS_AT_MOST)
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


def _class_in(room: str, start: datetime) -> Json:
    locations = [room.removeprefix("location:")]
    return {"name": "Revision class", "locations": locations, "occurrences": [_one_hour_from(start)]}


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


def _say_goodbye(stack: Stack, memory: Memory) -> None:
    out = Console(markup=False, highlight=False, soft_wrap=True)
    if not stack.is_running():
        out.print("\nThe demo passed, and the stack is stopped.", style="bold green")
        return
    out.print("\nThe stack is running. The `down` command stops it.\n", style="bold green")
    for url in dict.fromkeys([stack.timetabler_url, stack.booking_url]):
        out.print(f"Console   {url}/admin/")
    out.print(f"Login     {OPERATOR}")
    out.print(f"Password  {memory.password}")
    out.print(f"API       {stack.timetabler_url}/api/v1/")
    out.print(f"API key   {memory.api_key}")
    out.print(f"\nBooking site   {stack.booking_url}/book/")
    out.print(f"Site login     {ORGANISER}")
    out.print(f"Site password  {memory.site_password}")
