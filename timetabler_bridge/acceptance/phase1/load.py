"""PROVISION and the load steps. The seed decides every request, and the plan's settings their pace."""

import random
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import repeat
from statistics import fmean

from timetabler_bridge.acceptance.changes import put, weekly
from timetabler_bridge.acceptance.checker.facts import Document
from timetabler_bridge.acceptance.client import Client
from timetabler_bridge.acceptance.errors import expect
from timetabler_bridge.acceptance.fences import ENGINE_LANE, Write, open_fence, request_id
from timetabler_bridge.acceptance.pacer import Lane, run_lanes
from timetabler_bridge.acceptance.runner import Run

SCOPE = "load"
ROOMS = TUTORS = 40
ACTIVITIES = 200
WEEKS = list(range(1, 13))
DAYS = ["mon", "tue", "wed", "thu", "fri"]
MIXED_LANES = ("api-1", "api-2", "api-3", ENGINE_LANE)
BOOKING_CLIENTS = 4
STUDIOS = 5
WARM_UP_BOOKINGS = 80
CLASHING_SHARE = 0.1
KILLED = ("publisher", "adapter", "engine-responses")


def campus() -> tuple[list[Document], list[Document]]:
    """Return the changes that make a term with its rooms and tutors, and those that make its classes."""
    resources = [
        put("term", "autumn", first_day="2027-09-27", weeks=len(WEEKS), breaks=["2027-11-08"]),
        *(put("location", f"room-{number}", capacity=30) for number in range(ROOMS)),
        *(put("staff", f"tutor-{number}", f"Tutor {number}") for number in range(TUTORS)),
    ]
    return resources, [put("activity", f"class-{number}") for number in range(ACTIVITIES)]


def provision(run: Run) -> None:
    engine = run.target.running("timetabler", "scripted_engine", log=run.folder.logs / "scripted-engine.log")
    run.cleanup.enter_context(engine)
    client = run.scope(SCOPE)
    writes = [Write(request_id(run, number), changes) for number, changes in enumerate(campus())]
    run_lanes(open_fence(run, client, writes))
    for number in range(STUDIOS):
        client.add_resource(f"studio-{number}")
    # Cold connections would raise the baseline, and so flatter the impact that is measured against it.
    run_lanes(bookings(run, repeat(0, WARM_UP_BOOKINGS), year=2028))


def baseline(run: Run) -> None:
    times = arrivals(
        run, "bookings", rate=run.setting("booking_rate"), seconds=run.setting("booking_seconds")
    )
    _load(run, [], *bookings(run, times, year=2030))


def steady(run: Run) -> None:
    _load(run, _steady_writes(run, "steady_seconds"))


def burst(run: Run) -> None:
    _load(run, moves(run, repeat(0, run.setting("burst_size")), writers(run)))


def kills(run: Run) -> None:
    client, gap = run.scope(SCOPE), run.setting("restart_seconds") / (len(KILLED) + 1)
    faults = [[(gap * place, partial(_kill, run, client, name))] for place, name in enumerate(KILLED, 1)]
    _load(run, _steady_writes(run, "restart_seconds"), *faults)


def backlog(run: Run) -> None:
    client, size = run.scope(SCOPE), run.setting("backlog_size")
    times = (number / run.setting("backlog_rate") for number in range(size))
    run.operate("timetabler", "flags", client, "--off=publication")
    with client.backlog():
        _load(run, moves(run, times, writers(run)))
    position = client.position()
    expect("The backlog", position.captured - position.published, size)
    with run.draining():
        run.operate("timetabler", "flags", client, "--on=publication")
        client.drain()


def stability(run: Run) -> None:
    first_sample = len(run.samples)
    _load(run, _steady_writes(run, "stability_seconds"))
    memory = [sample.usage.application_memory_bytes for sample in run.samples[first_sample:]]
    if fifth := len(memory) // 5:
        early, late = fmean(memory[fifth : 2 * fifth]), fmean(memory[-fifth:])
        run.note(memory_growth_per_mille=round(1000 * (late - early) / early))


def _load(run: Run, writes: Sequence[Write], *beside: Lane) -> None:
    seconds = run_lanes([*open_fence(run, run.scope(SCOPE), writes), *beside])
    run.note(writes=len(writes), sending_ms=round(1000 * seconds))


def _kill(run: Run, client: Client, name: str) -> None:
    with run.draining():
        run.target.kill(name)
        client.await_engine()
        client.catch_up()


def writers(run: Run) -> list[str]:
    return [f"api-{number}" for number in range(1, run.setting("writers") + 1)]


def _steady_writes(run: Run, length: str) -> list[Write]:
    rate = run.setting("steady_rate")
    return moves(run, (number / rate for number in range(rate * run.setting(length))), MIXED_LANES)


def moves(
    run: Run, times: Iterable[float], lanes: Sequence[str], *, activities: int = ACTIVITIES
) -> list[Write]:
    """Each write moves one activity of 24 allocations, and names it after itself, so none is a no-op."""
    chance, writes = random.Random(f"{run.setting('seed')} {run.step_id}"), []
    for number, due in enumerate(times):
        change = put(
            "activity",
            f"class-{chance.randrange(activities)}",
            request_id(run, number),
            term="autumn",
            locations=[f"room-{chance.randrange(ROOMS)}"],
            staff=[f"tutor-{chance.randrange(TUTORS)}"],
            pattern=weekly(WEEKS, [chance.choice(DAYS)], f"{chance.randrange(9, 18):02}:00"),
        )
        writes.append(Write(request_id(run, number), [change], lanes[number % len(lanes)], due))
    return writes


def arrivals(run: Run, who: str, *, rate: int, seconds: int) -> list[float]:
    """Return random arrival times. Evenly spaced ones could miss each other for a whole step."""
    chance = random.Random(f"{run.setting('seed')} {who}")
    return sorted(seconds * chance.random() for _ in range(rate * seconds))


def bookings(run: Run, times: Iterable[float], *, year: int) -> list[Lane]:
    """The same requests whenever they are sent, but in a year of their own."""
    client, chance = run.scope(SCOPE), random.Random(run.setting("seed"))
    work, slot = [], 0
    for number, due in enumerate(times):
        slot += chance.random() > CLASHING_SHARE
        start = datetime.fromisoformat(f"{year}-01-01T00:00Z") + timedelta(hours=slot // STUDIOS)
        hour = start.isoformat(), (start + timedelta(hours=1)).isoformat()
        studio = f"local:studio-{slot % STUDIOS}"
        work.append((due, partial(client.book, f"{run.step_id}-{year}-{number}", studio, *hour)))
    return [work[lane::BOOKING_CLIENTS] for lane in range(BOOKING_CLIENTS)]
