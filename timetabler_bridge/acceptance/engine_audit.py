"""What became of an interrupted step's work, traced link by link. It needs no API key, and writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from timetabler_bridge.acceptance.checker.facts import Document, Told
from timetabler_bridge.acceptance.fences import ENGINE_LANE, Write
from timetabler_bridge.acceptance.interrupted import InterruptedStep, Reading, carries, digest
from timetabler_bridge.acceptance.runner import JOURNAL_FILE
from timetabler_bridge.acceptance.witnesses import Topic

OUTCOMES = ("applied", "failed", "no_op", "ambiguous")
MAX_LISTED = 100


class Chain(Struct):
    """The traces that one write has left. A set holds one entry for each distinct thing seen."""

    acknowledged: bool = False
    deliveries: set[tuple[str, str]] = set()
    sent: set[tuple[str, str]] = set()
    answered: bool = False
    receipts: set[tuple[str, int | None]] = set()
    change_sets: dict[int, bool] = {}  # Whether each is published, whole and as asked.


class Ids(Struct):
    request_id: str = ""
    delivery_id: str = ""
    correlation_id: str = ""


def audit(step: InterruptedStep) -> Document:
    """Count the step's writes by class and outcome. Any doubt means that the scope may still change."""
    first, second = _look(step), _look(step)
    reading, chains = first
    counts = {name: Counter(dict.fromkeys(("accepted", *OUTCOMES), 0)) for name in ("api", "engine")}
    ambiguous = []
    for write in step.fence.writes:
        if (chain := chains[write.request_id]) != Chain():
            outcome = outcome_of(write, chain)
            counts["engine" if write.lane == ENGINE_LANE else "api"].update(["accepted", outcome])
            ambiguous += [write.request_id] if outcome == "ambiguous" else []
    written = {f"{change['type']}:{change['id']}" for write in step.fence.writes for change in write.changes}
    held = Counter(row.state for row in reading.store.held)
    terminal = first == second and not ambiguous and not held
    is_whole = sum(count["applied"] for count in counts.values()) == len(step.fence.writes)
    return {
        "counts": counts,
        "ambiguous": ambiguous[:MAX_LISTED],
        "parked": held["parked"],
        "quarantined": held["quarantined"],
        "final_states_digest": digest({key: reading.store.states.get(key) for key in written}),
        "stable": first == second,
        "terminal": terminal,
        "late_mutation_possible": not terminal,
        "permits_acceptance_or_cleanup": terminal and is_whole and step.has_passed(),
    }


def outcome_of(write: Write, chain: Chain) -> str:
    """Name an outcome only where every link is there and none contradicts another."""
    linked = len(chain.deliveries) == 1 and chain.sent == chain.deliveries and chain.answered
    if len(chain.receipts) != 1 or (write.lane == ENGINE_LANE and not linked):
        return "ambiguous"
    [(outcome, sequence)] = chain.receipts
    if chain.change_sets != ({sequence: True} if outcome == "applied" else {}):
        return "ambiguous"
    return "failed" if outcome == "rejected" else outcome


def _look(step: InterruptedStep) -> tuple[Reading, dict[str, Chain]]:
    reading, fence = step.read(), step.fence
    chains: dict[str, Chain] = defaultdict(Chain)
    for told in step.folder.entries(JOURNAL_FILE, Told):
        if told.scope == fence.scope and told.accepted:
            chains[told.id].acknowledged = True
            if told.kind == "engine":
                chains[told.id].deliveries.add((told.reply["delivery_id"], told.reply["correlation_id"]))
    for request in reading.store.engine_requests:
        chains[request.request_id].deliveries.add((request.delivery_id, request.correlation_id))
    for ids in _records(step, reading.topics["engine-requests"]):
        chains[ids.request_id].sent.add((ids.delivery_id, ids.correlation_id))
    for ids in _records(step, reading.topics["engine-responses"]):
        chains[ids.request_id].answered = True
    for receipt in reading.store.receipts:
        chains[receipt.request_id].receipts.add((receipt.outcome, receipt.source_sequence))
    writes = {write.request_id: write for write in fence.writes}
    records = {record.sha256: record for record in reading.delivered if record.whole}
    for row in reading.rows(fence):
        if write := writes.get(row.request_id):
            record = records.get(row.sha256)
            sound = row.status == "published" and record is not None and carries(record.envelope, write)
            chains[row.request_id].change_sets[row.sequence] = sound
    return reading, {id: chains[id] for id in writes}


def _records(step: InterruptedStep, topic: str) -> Iterator[Ids]:
    for scope, payload in Topic(step.target.kafka, topic, key_prefix=step.fence.scope).read():
        # One that names no request is quarantined by Timetabler, and that is counted.
        with suppress(msgspec.DecodeError):
            if scope == step.fence.scope:
                yield msgspec.json.decode(payload, type=Ids)
