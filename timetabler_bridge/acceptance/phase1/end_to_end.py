"""E2E-01 to E2E-13: one story, told in order, with each result read back as a user would read it."""

import itertools
from collections import Counter
from typing import Any

from timetabler_bridge.acceptance.changes import delete, put, weekly
from timetabler_bridge.acceptance.checker.facts import Document, is_whole, members_of
from timetabler_bridge.acceptance.client import Client, answer, wait_for
from timetabler_bridge.acceptance.errors import AcceptanceError, expect
from timetabler_bridge.acceptance.fences import request_id
from timetabler_bridge.acceptance.runner import Run, Step
from timetabler_bridge.commits import UNKNOWN, is_same_release
from timetabler_bridge.launcher.home import SIDES

SCOPE = "story"
YEAR = {"from": "2027-01-01T00:00Z", "to": "2028-01-01T00:00Z"}
# The clocks in London go forward between its two weeks.
TERM = put("term", "spring", first_day="2027-03-22", weeks=2)
ENGINE_MEMBERS = 60
RESTARTED = ("web", "publisher", "engine-responses", "adapter")


def resources(run: Run) -> None:
    client = run.scope(SCOPE)
    places = [put("location", id, capacity=40) for id in ("hall", "lab", "annex", "hut")]
    _mirror(run, 1, TERM, *places, put("staff", "t1", "Tutor 1"), put("staff", "t2", "Tutor 2"))
    _mirror(run, 2, put("location", "hall", "Große Halle"), put("staff", "t1", "Tutor One"))
    _mirror(run, 3, put("location", "hut", archived=True))
    rows = _resources(client)
    expect("The new name", rows["location:hall"]["name"], "Große Halle")
    expect("What is archived", [id for id, row in rows.items() if row["archived"]], ["location:hut"])
    expect("The source tags", Counter(row["source"] for row in rows.values()), {"timetabler": 6})


def clock_change(run: Run) -> None:
    _mirror(run, 1, _algebra("mon", "09:00", locations=["hall"], staff=["t1"]))
    _expect_algebra(run, ["location:hall", "staff:t1"], ["2027-03-22T09:00:00Z", "2027-03-29T08:00:00Z"])


def move(run: Run) -> None:
    _mirror(run, 1, _algebra("tue", "14:00", locations=["hall"], staff=["t1"]))
    _expect_algebra(run, ["location:hall", "staff:t1"], ["2027-03-23T14:00:00Z", "2027-03-30T13:00:00Z"])


def reallocate(run: Run) -> None:
    starts = ["2027-03-23T14:00:00Z", "2027-03-30T13:00:00Z"]
    _mirror(run, 1, _algebra("tue", "14:00", locations=["lab"], staff=["t1", "t2"]))
    _expect_algebra(run, ["location:lab", "staff:t1", "staff:t2"], starts)
    _mirror(run, 2, _algebra("tue", "14:00", locations=["lab"]))
    _expect_algebra(run, ["location:lab"], starts)


def tombstones(run: Run) -> None:
    _mirror(run, 1, put("activity", "algebra", locations=["lab"]))
    _expect_algebra(run, [], [])
    member = _members(run, _mirror(run, 2, delete("activity", "algebra")))["activity:algebra"]
    expect("The tombstone", (member["event_type"], member["state"]), ("activity.deleted", None))


def engine_response(run: Run) -> None:
    client = run.scope(SCOPE)
    before = client.position().captured
    place: Document = {"term": "spring", "locations": ["annex"], "staff": ["t2"]}
    changes = []
    for number in range(ENGINE_MEMBERS):
        pattern = weekly([1, 2], ["wed"], f"{8 + number // 6:02}:{number % 6}0", minutes=10)
        changes.append(put("activity", f"seminar-{number}", **place, pattern=pattern))
    client.ask_engine(request_id(run, 1), changes)
    client.drain()
    expect("The change sets made", client.drained_sequence - before, 1)
    expect("The members", len(_members(run, client.drained_sequence)), ENGINE_MEMBERS)
    expect("The room's occupancy", len(_occupancy(client, resource="location:annex")), 2 * ENGINE_MEMBERS)


def resource_deletion(run: Run) -> None:
    client, deletion = run.scope(SCOPE), _mirror(run, 1, delete("location", "annex"))
    expect("The members", len(_members(run, deletion)), ENGINE_MEMBERS + 1)
    expect("What is occupied", {row["resource"] for row in _occupancy(client)}, {"staff:t2"})
    expect("The room is gone", "location:annex" not in _resources(client))


def repeats(run: Run) -> None:
    client, change = run.scope(SCOPE), put("staff", "t3", "Tutor 3")
    sequence = _mirror(run, 1, change)
    expect("The repeat's sequence", _mirror(run, 1, change), sequence)
    reused = client.try_write(request_id(run, 1), [put("staff", "t3", "Tutor 4")])
    expect("The answer to a reused id", answer(reused), (409, "request_id_reused"))
    expect("The sequence of a write that changes nothing", _mirror(run, 2, change), 0)
    expect("The last sequence", client.position().captured, sequence)


def broker_outage(run: Run) -> None:
    client = run.scope(SCOPE)
    before = client.position()
    with client.backlog(), run.target.stopped(*run.target.kafka_nodes):
        first = client.write(request_id(run, 1), [put("staff", "t3", "Written in the outage")])
        client.write(request_id(run, 2), [put("staff", "t3", "Written behind it")])
        _await_status(client, first, "retrying")
        expect("The position", client.position(), (first + 1, before.published, before.applied))


def dead_letter(run: Run) -> None:
    client = run.scope(SCOPE)
    doomed = {"BRIDGE_PUBLISH_MAX_ATTEMPTS": "1", "BRIDGE_KAFKA_PREFIX": f"{run.id}-absent"}
    with client.backlog(), run.target.configured(doomed, "publisher"):
        dead = client.write(request_id(run, 1), [put("staff", "t3", "Dead letter"), put("staff", "t4")])
        client.write(request_id(run, 2), [put("staff", "t3", "Blocked")])
        _await_status(client, dead, "dead_letter")
    expect("The position, with a sound publisher", client.position(), (dead + 1, dead - 1, dead - 1))
    replay = ("timetabler", "replay", client, "--sequence", str(dead), "--wait", "60")
    with run.draining():
        expect("The replay", run.operate(*replay)["outcome"], "acknowledged")
        client.drain()
    expect("The second replay", run.operate(*replay)["outcome"], "acknowledged")
    _mirror(run, 3, put("staff", "t5"))  # Behind the repeat in Kafka, so the adapter has now seen that.
    run.check([client.scope])
    expect("The repeat was acknowledged", run.facts[client.scope].booking.inbox[dead - 1].repeats > 0)
    expect("The later name", _resources(client)["staff:t3"]["name"], "Blocked")


def mirror_only(run: Run) -> None:
    client = run.scope(SCOPE)
    own, hour = client.add_resource("studio"), ("2027-05-04T10:00", "2027-05-04T11:00")
    mirrored = [("location:hall", (409, "mirror_only")), ("staff:t1", (409, "mirror_only"))]
    own_twice = [(own, (200, None)), (own, (409, "resource_conflict"))]
    for number, (resource, wanted) in enumerate([*mirrored, *own_twice]):
        expect(f"A booking of {resource}", answer(client.book(f"b{number}", resource, *hour)), wanted)


def bootstrap(run: Run) -> None:
    client, count = run.scope("legacy"), 25
    switches = ("capture", "publication", "activation_approved")
    run.operate("timetabler", "flags", client, *(f"--off={name}" for name in switches))
    existing = [put("location" if n % 2 else "staff", f"old-{n}", archived=n < 2) for n in range(count)]
    expect("The sequence of an uncaptured write", client.write(request_id(run, 1), existing), 0)
    run.operate("timetabler", "flags", client, "--on=capture")
    with client.backlog():
        for command, *arguments, emitted in (
            ("bootstrap_resources", "--batch-size=10", count),
            ("revise_projection", "--operation-key=r1", count),
            ("bootstrap_resources", 0),
        ):
            report = run.operate("timetabler", str(command), client, *map(str, arguments))
            expect(f"What {command} emitted", report["emitted"], emitted)
        client.write(request_id(run, 2), [delete("staff", "old-2")])
    with run.draining():
        run.operate("timetabler", "flags", client, *(f"--on={name}" for name in switches))
        client.drain()
    versions = {f"{change['type']}:{change['id']}": 2 for change in existing}
    expect("The snapshot before the deletion", _snapshot(client, client.drained_sequence - 1), versions)
    expect("The snapshot", _snapshot(client, client.drained_sequence), versions | {"staff:old-2": 3})
    run.reconcile(client.scope)


def rollback(run: Run) -> None:
    client, trio = run.scope(SCOPE), [put("staff", f"new-{number}") for number in range(3)]
    before = client.position().applied
    with client.backlog():
        run.operate("booking", "flags", client, "--off=application")
        with run.target.configured({"BRIDGE_MAX_MEMBERS": "2"}, *RESTARTED):
            expect("The new limit", answer(client.try_write(request_id(run, 1), trio)), (413, "too_large"))
            client.write(request_id(run, 2), [put("staff", "t3", "Before the rollback")])
            client.ask_engine(request_id(run, 3), [put("staff", "t4", "In flight at the rollback")])
        client.write(request_id(run, 1), trio)
        client.await_engine()
        expect("What a paused adapter has applied", client.position().applied, before)
    with run.draining():
        run.operate("booking", "flags", client, "--on=application")
        client.drain()
    expect("The change sets made", client.drained_sequence - before, 3)
    for number in range(run.setting("release_rollbacks")):
        _return_to_previous_release(run, number)
        run.note(release_rollbacks=number + 1)
    run.reconcile(client.scope)


def _return_to_previous_release(run: Run, turn: int) -> None:
    """Each release finishes work that the other left, on today's schema, and does some of its own."""
    client, ids = run.scope(SCOPE), (request_id(run, 100 * (turn + 1) + n) for n in itertools.count())

    def leave_work(day: str) -> None:
        """Leave one change set parked in Resource Booking, and one unpublished in Timetabler."""
        run.operate("booking", "flags", client, "--off=application")
        client.write(next(ids), [_algebra(day, "09:00", locations=["hall"])])
        wait_for("Its publication", lambda: len(set(client.position()[:2])) == 1)
        run.operate("timetabler", "flags", client, "--off=publication")
        client.write(next(ids), [_algebra(day, "10:00", locations=["lab"])])

    def finish_work(*starts: str) -> None:
        with run.draining():
            run.operate("booking", "flags", client, "--on=application")
            run.operate("timetabler", "flags", client, "--on=publication")
            client.drain()
        found = [row["start"] for row in _occupancy(client, resource="location:lab")]
        expect("The lab's occupancy", found, list(starts))

    def book(id: str) -> tuple[int, str | None]:
        return answer(client.book(f"{id}-{turn}", studio, "2027-06-01T10:00", "2027-06-01T11:00"))

    current = releases_of(client)
    with client.backlog():
        leave_work("mon")
        with run.target.rolled_back():
            expect_rollback(current, releases_of(client), previous=run.target.previous_release or UNKNOWN)
            finish_work("2027-03-22T10:00:00Z", "2027-03-29T09:00:00Z")
            client.ask_engine(next(ids), [put("staff", "t4", f"By the previous release {turn}")])
            client.drain()
            studio = client.add_resource(f"old-studio-{turn}")
            expect("A booking on the previous release", book("old"), (200, None))
            leave_work("tue")
    finish_work("2027-03-23T10:00:00Z", "2027-03-30T09:00:00Z")
    expect("A booking over the previous release's", book("new"), (409, "resource_conflict"))
    expect("The releases that the sides run again", releases_of(client), current)


def releases_of(client: Client) -> dict[str, str | None]:
    """Ask each side what code it runs. The first release does not say."""
    return {side: client.get("status", side=side).get("release") for side in SIDES}


def expect_rollback(before: dict[str, str | None], after: dict[str, str | None], *, previous: str) -> None:
    """Refuse a side that stayed on its code, or that names a release other than the one in the report."""
    for side, release in after.items():
        if release == before[side]:
            fault = f"still reports release {release}"
        elif release and not is_same_release(release, previous):
            fault = f"reports release {release}, and not {previous}"
        else:
            continue
        raise AcceptanceError(
            f"After `deploy previous`, the {side} side {fault}. "
            "Check that script, and that each release has its own BRIDGE_COMMIT."
        )


def _mirror(run: Run, number: int, *changes: Document) -> int:
    client = run.scope(SCOPE)
    sequence = client.write(request_id(run, number), changes)
    client.drain()
    return sequence


def _algebra(day: str, start: str, **allocations: Any) -> Document:
    return put("activity", "algebra", term="spring", pattern=weekly([1, 2], [day], start), **allocations)


def _expect_algebra(run: Run, resources: list[str], starts: list[str]) -> None:
    found = sorted((row["resource"], row["start"]) for row in _occupancy(run.scope(SCOPE)))
    expect("The occupancy", found, [(resource, start) for resource in resources for start in starts])


def _occupancy(client: Client, **query: str) -> list[Document]:
    return list(client.get("occupancy", YEAR | query)["results"])


def _resources(client: Client) -> dict[str, Document]:
    return {row["id"]: row for row in client.get("resources")["results"]}


def _members(run: Run, sequence: int) -> dict[str, Document]:
    return members_of(run.scope(SCOPE).get(f"outbox/change-sets/{sequence}")["envelope"])


def _await_status(client: Client, sequence: int, status: str) -> None:
    route = f"outbox/change-sets/{sequence}"
    wait_for(f"The status {status}", lambda: client.get(route)["status"] == status)


def _snapshot(client: Client, watermark: int) -> dict[str, int]:
    """Page through a snapshot, and return each aggregate's version."""
    versions: dict[str, int] = {}
    after = 0
    while after is not None:
        page = client.get("outbox/snapshot", {"watermark": watermark, "after": after, "limit": 1})
        for envelope in page["envelopes"]:
            expect("A snapshot envelope is whole", is_whole(envelope))
            versions |= {key: member["event_version"] for key, member in members_of(envelope).items()}
        after = page["next_after"]
    return versions


STEPS = [
    Step("E2E-01", "end_to_end", "Resources created, renamed and archived", resources, checked=False),
    Step("E2E-02", "end_to_end", "An activity scheduled across a clock change", clock_change, checked=False),
    Step("E2E-03", "end_to_end", "A move replaces the old occurrences", move, checked=False),
    Step("E2E-04", "end_to_end", "Allocations changed, down to a room alone", reallocate, checked=False),
    Step("E2E-05", "end_to_end", "Unscheduled, then deleted", tombstones, checked=False),
    Step("E2E-06", "end_to_end", "An engine response with many members", engine_response, checked=False),
    Step("E2E-07", "end_to_end", "A room deleted with its allocations", resource_deletion, checked=False),
    Step("E2E-08", "end_to_end", "A repeated request, and a reused id", repeats),
    Step("E2E-09", "restart", "The broker stopped and started", broker_outage, checked=False),
    Step("E2E-10", "end_to_end", "A dead letter blocks, and is replayed twice", dead_letter),
    Step("E2E-11", "end_to_end", "A booking of a mirrored resource refused", mirror_only, checked=False),
    Step("E2E-12", "end_to_end", "Bootstrap, revision, snapshot and reconciliation", bootstrap),
    Step("E2E-13", "rollback", "A configuration and a release rolled back", rollback),
]
