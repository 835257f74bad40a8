"""LOAD-04: for each limit that the target has, a change set one over it and a change set exactly at it."""

from contextlib import nullcontext
from datetime import datetime, timedelta

import msgspec

from timetabler_bridge.acceptance.changes import put, weekly
from timetabler_bridge.acceptance.checker.facts import Document
from timetabler_bridge.acceptance.checker.model import DAYS, Timetable
from timetabler_bridge.acceptance.client import answer
from timetabler_bridge.acceptance.errors import expect
from timetabler_bridge.acceptance.fences import Write, open_fence, request_id
from timetabler_bridge.acceptance.runner import TIMEZONE, Run
from timetabler_bridge.acceptance.witnesses import Inspection

LIMITS = ("max_members", "max_envelope_bytes", "max_allocations")
TERM = put("term", "long", first_day="2027-01-04", weeks=104)
EVERY_DAY = weekly(list(range(1, 105)), list(DAYS), "09:00")
ROOMS = [f"room-{number:02}" for number in range(100)]
HOURS_AN_ACTIVITY = 500
# Padding goes into staff names, which hold 500 characters. Each takes about this many.
PADDING_CHARACTERS = 250
LEAST_PADDING_BYTES = 4000


def boundary(run: Run) -> None:
    """The full profile meets the target's own limits. The quick one lowers them for this step."""
    own, divisor = run.before[0], int(run.record.plan.settings.get("limit_divisor", 1))
    lowered = {name: getattr(own, name) // divisor for name in LIMITS}
    settings = {f"BRIDGE_{name.upper()}": str(limit) for name, limit in lowered.items()}
    with run.target.configured(settings, "web") if divisor > 1 else nullcontext():
        _meet(run, msgspec.structs.replace(own, **lowered))


def _meet(run: Run, limits: Inspection) -> None:
    client = run.scope("limits")
    first = client.write(request_id(run, 0), [TERM, *(put("location", id) for id in ROOMS)])
    sample = client.get(f"outbox/change-sets/{first}")["envelope"]
    cases = {
        "members": [_with_members(limits.max_members + over) for over in (0, 1)],
        "bytes": _with_bytes(limits.max_envelope_bytes, sample),
        "allocations": [_with_allocations(limits.max_allocations + over) for over in (0, 1)],
    }
    writes = [Write(request_id(run, number), at) for number, (at, _) in enumerate(cases.values(), 1)]
    [lane] = open_fence(run, client, writes)
    for (limit, (_, over)), write, (_, send) in zip(cases.items(), writes, lane, strict=True):
        # The same id serves both, since a refusal must not use it up.
        refusal = answer(client.try_write(write.request_id, over))
        expect(f"One over the limit of {limit}", refusal, (413, "too_large"))
        send()
        with run.draining():
            client.drain()
    run.check([client.scope])
    largest = max(row.size for row in run.facts[client.scope].timetabler.change_sets)
    expect("The largest envelope's bytes", largest, limits.max_envelope_bytes)
    run.note(members=limits.max_members, bytes=largest, allocations=limits.max_allocations)


def _with_members(count: int) -> list[Document]:
    return [put("staff", f"tutor-{number}") for number in range(count)]


def _with_allocations(count: int) -> list[Document]:
    start, changes = datetime.fromisoformat("2027-01-04T00:00Z"), list[Document]()
    edges = [f"{start + timedelta(hours=hour):%FT%TZ}" for hour in range(HOURS_AN_ACTIVITY + 1)]
    while count:
        rooms = ROOMS[:count]
        hours = min(count // len(rooms), HOURS_AN_ACTIVITY)
        dated = [{"start": edges[hour], "end": edges[hour + 1]} for hour in range(hours)]
        changes.append(put("activity", f"wide-{len(changes)}", locations=rooms, occurrences=dated))
        count -= len(rooms) * hours
    return changes


def _with_bytes(limit: int, sample: Document) -> list[list[Document]]:
    """Return the changes that fill an envelope like the sample to the limit, and to one byte more."""

    def daily(number: int) -> Document:
        return put("activity", f"daily-{number:04}", term="long", pattern=EVERY_DAY)

    def padding(number: int, characters: int) -> Document:
        return put("staff", f"padding-{number:04}", "x" * (1 + characters))

    daily_bytes, padding_bytes = _member_bytes(daily(0)), _member_bytes(padding(0, 0))
    room = limit - len(msgspec.json.encode(sample | {"members": [], "transaction_count": 0})) + len("0,")
    dailies = (room - LEAST_PADDING_BYTES) // daily_bytes
    room -= dailies * daily_bytes
    pads = room // (padding_bytes + PADDING_CHARACTERS)
    room -= pads * padding_bytes + len(str(dailies + pads))
    return [
        [*map(daily, range(dailies)), *(padding(n, (room + over + n) // pads) for n in range(pads))]
        for over in (0, 1)
    ]


def _member_bytes(change: Document) -> int:
    kind, id = change["type"], change["id"]
    member = {
        "aggregate_type": kind,
        "aggregate_id": id,
        "event_type": f"{kind}.snapshot",
        "event_version": 1,
        "state": Timetable(TIMEZONE).apply([TERM, change])[f"{kind}:{id}"],
    }
    return len(msgspec.json.encode(member)) + len(",")
