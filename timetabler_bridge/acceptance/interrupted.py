"""Checkpoint, diagnose and rebind, for a load step that did not finish.

All three set the step's fence beside the outbox and Kafka. They only read the target, and read it twice.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import rfc8785
from msgspec import Struct, convert, to_builtins
from msgspec.structs import asdict

from timetabler_bridge.acceptance.checker.facts import (
    ChangeSetRow,
    Delivered,
    Document,
    TimetablerStore,
    members_of,
)
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.fences import ENGINE_LANE, Fence, Write, fence_file
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.runner import PLAN_FILE, STEPS_FILE, Record
from timetabler_bridge.acceptance.target import Target
from timetabler_bridge.acceptance.witnesses import Deliveries, Topic, inspect
from timetabler_bridge.batches import consecutive_runs
from timetabler_bridge.evidence import StepResult

PROVISION = "PROVISION"
MAX_RANGES = 50


class Unexpected(Struct):
    sequence: int
    state: str
    request: str | None = None


class Reading(Struct):
    """A scope's outbox and its records in Kafka, at one look."""

    store: TimetablerStore
    delivered: list[Delivered]
    topics: dict[str, str]
    process_ids: Mapping[str, object] | None = None

    def rows(self, fence: Fence) -> list[ChangeSetRow]:
        return [row for row in self.store.change_sets if row.sequence > fence.opened_at]


class Changes(Struct):
    """What happened between two readings. A site that cannot list its processes leaves the last unknown."""

    mutated_target: bool
    sent_load: bool
    restarted_processes: bool | None

    @classmethod
    def between(cls, first: Reading, second: Reading) -> "Changes":
        before, after = first.store, second.store
        return cls(
            (before, first.delivered) != (after, second.delivered),
            (before.receipts, before.engine_requests) != (after.receipts, after.engine_requests),
            None if first.process_ids is None else first.process_ids != second.process_ids,
        )

    @property
    def seen(self) -> list[str]:
        return [name for name, happened in asdict(self).items() if happened]


class InterruptedStep:
    def __init__(self, target: Target, folder: Folder, step_id: str) -> None:
        self.target, self.folder, self.step_id = target, folder, step_id
        self.record = folder.read(PLAN_FILE, Record)
        self.fence = folder.read(fence_file(step_id), Fence)

    def read(self, scope: str | None = None) -> Reading:
        scope = scope or self.fence.scope
        process_ids, source = self.target.process_ids(), inspect(self.target, "timetabler", [scope])
        topic = Topic(self.target.kafka, source.topics["change-sets"], key_prefix=scope)
        store = convert(source.scopes[scope], TimetablerStore)
        return Reading(store, Deliveries(topic).refreshed()[scope], source.topics, process_ids)

    def has_passed(self) -> bool:
        results = self.folder.entries(STEPS_FILE, StepResult)
        return any((result.id, result.result) == (self.step_id, "passed") for result in results)

    def checkpoint(self) -> Document:
        """Seal the step's progress, if all of it is the step's own."""
        reading, changes = self._safe_reading()
        store, earlier = reading.store, (PLAN_FILE, STEPS_FILE, fence_file(self.step_id))
        predecessors = {name: _file_digest(self.folder, name) for name in earlier}
        safety = {
            "mode": store.mode,
            "reverse_delivery": store.reverse_delivery,
            "unpublished": store.source_sequence - store.published_sequence,
            "dead_letters": sum(row.status == "dead_letter" for row in store.change_sets),
            "held_records": len(store.held),
        }
        content = self._progress(reading) | {"predecessors": predecessors, "safety": safety}
        return self._seal(f"checkpoint-{self.step_id}.json", content, changes)

    def rebind(self) -> Document:
        """Seal PROVISION's own transactions again, and apart from them how far the step has come since."""
        reading, changes = self._safe_reading()
        provision = self.folder.read(fence_file(PROVISION), Fence)
        history = reading if provision.scope == self.fence.scope else self.read(provision.scope)
        if unexpected := first_unexpected(provision, history, provision.closes_at, self.record.run_id):
            raise AcceptanceError(f"{_not_its_own(unexpected, PROVISION)} Nothing was written.")
        transactions = _transactions(history.rows(provision)[: len(provision.writes)])
        names = f"rebound-{PROVISION}-{self.step_id}.json", f"progress-{self.step_id}.json"
        self.folder.refuse_existing(*names)
        rebound = self._seal(names[0], {"step": PROVISION, "transactions": transactions}, changes)
        progress = self._seal(names[1], self._progress(reading) | {"provision": rebound["digest"]}, changes)
        return {"provision": rebound, "progress": progress}

    def diagnose(self) -> Document:
        """Say where attribution first fails, by numbers and hashes alone."""
        first, second = self.read(), self.read()
        rows, fence = first.rows(self.fence), self.fence
        numbers = {write.request_id: number for number, write in enumerate(fence.writes)}
        seen = Counter(numbers[row.request_id] for row in rows if row.request_id in numbers)
        return {
            "fence": [fence.opened_at, fence.closes_at],
            "watermark": first.store.source_sequence,
            "first_unexpected": to_builtins(self._first_unexpected(first)),
            "writes_present": _inventory(seen),
            "writes_missing": _inventory(set(numbers.values()) - set(seen)),
            "writes_duplicated": _inventory(number for number, times in seen.items() if times > 1),
            "sequences_out_of_range": _inventory(r.sequence for r in rows if r.request_id not in numbers),
            "stable": first == second,
            "permits_resume_or_correction": self._objection(first, second) is None,
        }

    def _first_unexpected(self, reading: Reading) -> Unexpected | None:
        return first_unexpected(self.fence, reading, reading.store.source_sequence, self.record.run_id)

    def _safe_reading(self) -> tuple[Reading, Changes]:
        first, second = self.read(), self.read()
        if objection := self._objection(first, second):
            raise AcceptanceError(f"{objection} Nothing was written. `diagnose` says more.")
        return first, Changes.between(first, second)

    def _objection(self, first: Reading, second: Reading) -> str | None:
        """Say why the step's progress may not be sealed, if there is any reason."""
        if self.has_passed():
            return f"{self.step_id} finished, so its fence is closed."
        if unexpected := self._first_unexpected(first):
            return _not_its_own(unexpected, self.step_id)
        if first.store.reverse_delivery or first.store.mode != "mirror_only":
            return "The scope is no longer mirror-only with reverse delivery off."
        if seen := Changes.between(first, second).seen:
            return f"The target changed between two readings: {', '.join(seen)}."
        return None

    def _progress(self, reading: Reading) -> Document:
        rows = reading.rows(self.fence)
        return {
            "step": self.step_id,
            "fence": [self.fence.opened_at, self.fence.closes_at],
            "watermark": reading.store.source_sequence,
            "prefix_count": len(rows),
            "prefix_digest": digest(_transactions(rows)),
        }

    def _seal(self, name: str, content: Document, changes: Changes) -> Document:
        commits = {"run": self.record.commit, "current": self.target.commit}
        document = {"run_id": self.record.run_id, "commits": commits, **content, **asdict(changes)}
        document["digest"] = digest(document)
        self.folder.write(name, document)
        return document


def first_unexpected(fence: Fence, reading: Reading, watermark: int, run_id: str) -> Unexpected | None:
    """Find the first sequence, up to a watermark, that is not some lane's next write, whole and published."""
    if watermark < fence.opened_at:
        return Unexpected(watermark, "outside_fence")
    lanes: dict[str, list[Write]] = defaultdict(list)
    for write in reversed(fence.writes):
        lanes[write.lane].append(write)
    writes, seen = {write.request_id: write for write in fence.writes}, set()
    rows = {row.sequence: row for row in reading.store.change_sets}
    records = {record.sha256: record for record in reading.delivered}
    for sequence in range(fence.opened_at + 1, watermark + 1):
        if (row := rows.get(sequence)) is None:
            return Unexpected(sequence, "missing")
        intended, record = writes.get(row.request_id), records.get(row.sha256)
        if sequence > fence.closes_at:
            state = "outside_fence"
        elif intended is None:
            state = "unrelated"
        elif row.request_id in seen:
            state = "duplicated"
        elif lanes[intended.lane].pop() is not intended:
            state = "out_of_order"
        elif row.status != "published" or record is None:
            state = "unpublished"
        elif not record.whole:
            state = "unfinalized"
        elif not carries(record.envelope, intended):
            state = "other_content"
        else:
            seen.add(row.request_id)
            continue
        return Unexpected(sequence, state, _safe_name(row.request_id, run_id))
    return None


def carries(envelope: Document, write: Write) -> bool:
    """Say whether a change set came by the write's channel, and holds what it asks for and no more."""
    states = {key: member["state"] for key, member in members_of(envelope).items()}
    asked = {f"{change['type']}:{change['id']}": change["state"] for change in write.changes}
    return (
        envelope["origin"] == ("engine" if write.lane == ENGINE_LANE else "api")
        and states.keys() == asked.keys()
        and all(_holds(states[key], state) for key, state in asked.items())
    )


def digest(value: Any) -> str:
    return hashlib.sha256(rfc8785.dumps(value)).hexdigest()


def _holds(state: Mapping[str, object] | None, asked: Mapping[str, object] | None) -> bool:
    if state is None or asked is None:
        return state is asked
    return all(state.get(field) == value for field, value in asked.items())


def _not_its_own(unexpected: Unexpected, step_id: str) -> str:
    return f"Sequence {unexpected.sequence} is not {step_id}'s own: {unexpected.state}."


def _safe_name(request_id: str, run_id: str) -> str:
    """Another client's request id may say anything, so it is shown only as a hash."""
    step, _, number = request_id.removeprefix(f"{run_id}-").rpartition("-")
    ours = request_id.startswith(f"{run_id}-") and number.isdecimal() and step.isupper() and len(step) < 10
    return f"same_run:{step}-{number}" if ours else f"foreign:{digest(request_id)}"


def _transactions(rows: Sequence[ChangeSetRow]) -> list[Document]:
    return [{"sequence": row.sequence, "request_id": row.request_id, "sha256": row.sha256} for row in rows]


def _inventory(numbers: Iterable[int]) -> Document:
    ordered = sorted(numbers)
    ranges = [[run[0], run[-1]] for run in consecutive_runs(ordered)]
    return {
        "count": len(ordered),
        "sha256": digest(ordered),
        "ranges": ranges[:MAX_RANGES],
        "ranges_left_out": len(ranges[MAX_RANGES:]),
    }


def _file_digest(folder: Folder, name: str) -> str:
    return hashlib.sha256((folder.path / name).read_bytes()).hexdigest()
