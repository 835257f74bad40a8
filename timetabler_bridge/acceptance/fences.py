"""What a load step should write. It is recorded before the step writes anything, and all else reads it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from timetabler_bridge.acceptance.checker.facts import Document
from timetabler_bridge.acceptance.client import Client
from timetabler_bridge.acceptance.pacer import Lane
from timetabler_bridge.acceptance.runner import Run

ENGINE_LANE = "engine"


class Write(Struct):
    """One change set to be. A lane's writes commit in order; lanes interleave as they may."""

    request_id: str
    changes: list[Document]
    lane: str = "api"
    due_seconds: float = 0


class Fence(Struct):
    """A step's sequences are those that follow `opened_at`, one for each of its writes."""

    scope: str
    opened_at: int
    writes: list[Write]

    @property
    def closes_at(self) -> int:
        return self.opened_at + len(self.writes)


def fence_file(step_id: str) -> str:
    return f"fence-{step_id}.json"


def request_id(run: Run, number: int) -> str:
    return f"{run.id}-{run.step_id}-{number:06}"


def open_fence(run: Run, client: Client, writes: Sequence[Write]) -> list[Lane]:
    """Record what the step is about to write, and return the lanes that will write it."""
    run.folder.write(fence_file(run.step_id), Fence(client.scope, client.position().captured, list(writes)))
    return lanes_of(client, writes)


def lanes_of(client: Client, writes: Sequence[Write]) -> list[Lane]:
    by_lane: dict[str, list[Write]] = defaultdict(list)
    for write in writes:
        by_lane[write.lane].append(write)
    lanes = by_lane.values()
    return [[(write.due_seconds, partial(_send, client, write)) for write in lane] for lane in lanes]


def _send(client: Client, write: Write) -> None:
    send = client.ask_engine if write.lane == ENGINE_LANE else client.write
    send(write.request_id, write.changes)
