"""LOAD-05: what the integration costs the booking API.

Timetabler does the same work in both arms, so that only the integration is charged to the integration. With
it off, the writes go to a twin of the scope that captures and publishes nothing. The arms take turns in short
windows, so that both meet the same noise.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from timetabler_bridge.acceptance.changes import delete
from timetabler_bridge.acceptance.checker.facts import Told
from timetabler_bridge.acceptance.errors import expect
from timetabler_bridge.acceptance.fences import lanes_of, open_fence
from timetabler_bridge.acceptance.measurements import percentile
from timetabler_bridge.acceptance.pacer import Lane, run_lanes
from timetabler_bridge.acceptance.phase1 import load
from timetabler_bridge.acceptance.runner import Run
from timetabler_bridge.launcher.cores import idle_seconds

CONTENDED_ACTIVITIES = 8
SWITCHES = ("capture", "publication", "activation_approved")
REFUSALS = ("resource_conflict", "mirror_only")  # Right answers, and so no errors.
RESAMPLES = 200

Windows = Sequence[Sequence[int]]  # The microseconds that each booking took, window by window.


@dataclass
class Arm:
    """All of one arm's work, on a timeline from which each window takes the next stretch."""

    lanes: list[Lane]
    windows: list[list[Told]] = field(default_factory=list)
    seconds: float = 0
    idle_seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def take_turn(self, run: Run) -> None:
        length = run.setting("impact_window_seconds")
        start, first = len(self.windows) * length, len(run.told)
        lanes = [
            [(due - start, work) for due, work in lane if 0 <= due - start < length] for lane in self.lanes
        ]
        with run.unsampled, run.target.apart():  # Pinned anew, for the connections that are new.
            before = _idle_seconds(run)
            self.seconds += run_lanes([*lanes, [(length, bool)]])
            for side, seconds in _idle_seconds(run).items():
                self.idle_seconds[side] += seconds - before[side]
        self.windows.append([told for told in run.told[first:] if told.kind == "booking"])

    @property
    def times(self) -> Windows:
        return [[told.microseconds for told in window] for window in self.windows]

    def figures(self, run: Run) -> dict[str, int]:
        figures = booking_figures([told for window in self.windows for told in window])
        for side, idle in self.idle_seconds.items():
            capacity = self.seconds * len(getattr(run.target.layout, side))
            figures[f"{side}_cpu_per_mille"] = round(1000 * (1 - idle / capacity))
        return figures | {"sending_ms": round(1000 * self.seconds)}


def compare(run: Run) -> None:
    linked, twin = run.scope(load.SCOPE), run.scope("unlinked")
    run.operate("timetabler", "flags", twin, *(f"--off={name}" for name in SWITCHES))
    campus = [change for changes in load.campus() for change in changes]
    expect("The sequence of a write with the integration off", twin.write("campus", campus), 0)
    seconds = run.setting("impact_windows") * run.setting("impact_window_seconds")
    writing = load.arrivals(run, "writers", rate=run.setting("writers_rate"), seconds=seconds)
    booking = load.arrivals(run, "bookings", rate=run.setting("booking_rate"), seconds=seconds)
    writes = load.moves(run, writing, load.writers(run), activities=CONTENDED_ACTIVITIES)
    off = Arm([*lanes_of(twin, writes), *load.bookings(run, booking, year=2032)])
    on = Arm([*open_fence(run, linked, writes), *load.bookings(run, booking, year=2040)])
    for number in range(run.setting("impact_windows")):
        for arm in (on, off) if number % 2 else (off, on):  # So that a steady drift favours neither.
            arm.take_turn(run)
            with run.draining():
                linked.catch_up()
    # Emptied, the twin agrees with a mirror that has heard nothing, and is checked like any other scope.
    twin.write("empty", [delete(change["type"], change["id"]) for change in reversed(campus)])
    run.operate("timetabler", "flags", twin, *(f"--on={name}" for name in SWITCHES))
    arms = {"off": off.figures(run), "on": on.figures(run)}
    errors = "booking_errors_per_million"
    run.note(
        writes=len(writes),
        **{f"{arm}_{name}": value for arm, figures in arms.items() for name, value in figures.items()},
        **impact_figures(off.times, on.times),
        error_increase_per_million=arms["on"][errors] - arms["off"][errors],
    )


def impact_figures(off: Windows, on: Windows) -> dict[str, int]:
    """Return the rise in p95, and its 90% interval, found by drawing the pairs of windows again."""

    def rise(pairs: Sequence[int]) -> int:
        before, after = (percentile((t for n in pairs for t in arm[n]), 95) or 1 for arm in (off, on))
        return round(1000 * (after / before - 1))

    pairs, chance = range(len(off)), random.Random(0)
    redrawn = sorted(rise(chance.choices(pairs, k=len(pairs))) for _ in range(RESAMPLES))
    return {
        "impact_per_mille": rise(pairs),
        "impact_low_per_mille": redrawn[RESAMPLES // 20],
        "impact_high_per_mille": redrawn[-1 - RESAMPLES // 20],
    }


def booking_figures(bookings: Sequence[Told]) -> dict[str, int]:
    if not bookings:
        return {}
    errors = sum(not each.accepted and each.reply.get("code") not in REFUSALS for each in bookings)
    times = [each.microseconds for each in bookings]
    return {
        "booking_requests": len(bookings),
        **{f"booking_p{rank}_us": percentile(times, rank) or 0 for rank in (50, 95)},
        "booking_errors_per_million": 1_000_000 * errors // len(bookings),
    }


def method(run: Run) -> str:
    windows, seconds = run.setting("impact_windows"), run.setting("impact_window_seconds")
    return (
        "The p95 of bookings, timed at the client, with the integration on against off. Each arm has the "
        f"same {windows * seconds * run.setting('booking_rate')} bookings and "
        f"{windows * seconds * run.setting('writers_rate')} Timetabler writes, at the same random times, in "
        f"{windows} windows of {seconds} s that alternate with the other's. With the integration off, "
        "nothing is captured, so the publisher and the adapter idle. "
        f"{run.target.layout or 'The run pins no process to a core.'}"
    )


def _idle_seconds(run: Run) -> dict[str, float]:
    layout = run.target.layout
    return {side: idle_seconds(getattr(layout, side)) for side in run.target.urls if layout}
