"""What must hold of a quiet scope in which both sides have written, under the reservation authority."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from timetabler_bridge.acceptance.checker import invariants
from timetabler_bridge.acceptance.checker.facts import BookedRow, Document, Facts, Told, members_of
from timetabler_bridge.acceptance.checker.floor import closures_entered, spread
from timetabler_bridge.acceptance.checker.model import (
    HELD_IN,
    Timetable,
    allocations_of,
    booked_activities,
    may_share,
    owner_of,
    redivided,
)
from timetabler_bridge.acceptance.checker.teaching import split_class, wrongful_displacement

EDIT = "timetabler_edit"
CANARY = "cutover-canary"  # Cutover's own room and bookings have it in their ids. No client asked for them.

Version = tuple[str, int]
States = dict[str, Document | None]


def lost_acknowledgement(facts: Facts) -> Iterator[str]:
    """Whatever was acknowledged happened once and as asked, and nothing that was refused happened."""
    yield from _writes_kept(facts)
    yield from _bookings_kept(facts)
    streamed = sorted(row for row in _final_allocations(facts) if row.owner.startswith("booking:"))
    for place, rows in (("occupancy", facts.booking.booked), ("occurrences", facts.booking.acknowledged)):
        if sorted(row for row in rows if not row.resource.startswith("local:")) != streamed:
            yield f"the bookings' {place} and Kafka differ"


def double_booking(facts: Facts) -> Iterator[str]:
    """Replay the stream, and look after every change set: a clash that was fixed later still counts.

    Each look is through the parts that rooms had then, so new parts can make a clash with no activity moved.
    """
    states: States = {}
    taken: dict[str, dict[str, list[BookedRow]]] = defaultdict(dict)
    for sequence, _, changed in facts.history():
        activities = sorted({*_activities_in(changed), *redivided(states, changed)})
        for key in activities:
            for row in spread(allocations_of(key, states.get(key)), states):
                taken[row.resource].pop(key, None)
        states |= changed
        for key in activities:
            for row in spread(allocations_of(key, states[key]), states):
                for other, rows in taken[row.resource].items():
                    overlaps = any(each.start < row.end and row.start < each.end for each in rows)
                    if overlaps and other != key and not may_share(states, row.resource, key, other):
                        yield f"{row.owner} is over {owner_of(other)} on {row.resource} at {sequence}"
                taken[row.resource].setdefault(key, []).append(row)


def closed_time(facts: Facts) -> Iterator[str]:
    """No change set gives an activity time in a closure, on floor that it did not have for that time.

    A class and its changed dates count as one, so time may pass between them.
    """
    states: States = {}
    closed: set[str] = set()
    families: defaultdict[str, set[str]] = defaultdict(set)
    for sequence, _, changed in facts.history():
        held = {}
        for key in _activities_in(changed):
            replaces = (changed[key] or {}).get("replaces")
            whole = f"activity:{replaces['activity']}" if replaces else key
            families[whole] |= {whole, key}
            held[key] = [row for each in families[whole] for row in allocations_of(each, states.get(each))]
        states |= changed
        closed = {key for key in (*closed, *changed) if (states[key] or {}).get("closures")}
        heirs = _heirs(changed)
        for key, rows in held.items() if closed else ():
            kept = [replace(row, resource=heirs.get(row.resource, row.resource)) for row in rows]
            for resource in closures_entered(allocations_of(key, states[key]), kept, states, sorted(closed)):
                yield f"{owner_of(key)} takes new time in a closure of {resource} at {sequence}"


def unclaimed_allocation(facts: Facts) -> Iterator[str]:
    for owner, resource in _lacking(_allocated(facts), _claimed(facts)):
        yield f"{owner} has {resource} with no claim"
    confirmed = {row.id: row for row in facts.booking.reservations if row.state == "confirmed"}
    enforcing = False  # What came before the first reserved write was claimed by the seed.
    states: States = {}
    for sequence, envelope, changed in facts.history():
        enforcing = enforcing or bool(envelope.get("reservation_id"))
        owners = sorted(map(owner_of, {*_activities_in(changed), *redivided(states, changed)}))
        states |= changed
        row = confirmed.get(envelope.get("reservation_id", ""))
        if enforcing and owners and not (row and (row.source_sequence, row.owners) == (sequence, owners)):
            yield f"change set {sequence} has no confirmed reservation for its owners"


def orphaned_claim(facts: Facts) -> Iterator[str]:
    for owner, resource in _lacking(_claimed(facts), _allocated(facts)):
        yield f"{owner} claims {resource} with no allocation"
    committed = {envelope.get("reservation_id") for _, envelope, _ in facts.history()}
    for row in facts.booking.reservations:
        if row.state == "confirmed" and row.id not in committed:
            yield f"reservation {row.id} is confirmed with no change set"


def open_work(facts: Facts) -> Iterator[str]:
    booking = facts.booking
    yield from (f"reservation {row.id} is held" for row in booking.reservations if row.state == "held")
    yield from (f"{row.owner} still holds {row.resource}" for row in booking.claims if row.held)
    for row in booking.requests:
        if row.open or row.outcome == "pending":
            yield f"version {row.version} of booking {row.booking} is open"


def echo_loop(facts: Facts) -> Iterator[str]:
    """Each command is one client's request, has at most one echo, and the echo uses up no version."""
    asked, sent = _asked_of_bookings(facts), defaultdict(set)
    for record in facts.commands:
        for member in record.envelope.get("members", ()):
            sent[member["aggregate_id"], member["state"]["booking_version"]].add(record.sequence)
    for (id, version), sequences in sent.items():
        if len(sequences) > 1 or ((id, version) not in asked and CANARY not in id):
            yield f"no request explains a command for version {version} of booking {id}"
    if facts.booking.sent_back != len(sent):
        yield f"{facts.booking.sent_back} commands were made, and Kafka holds {len(sent)}"
    echoes: Counter[str] = Counter()
    edits = Counter(row.booking for row in facts.booking.requests if row.action == EDIT)
    for _, envelope, changed in facts.history():
        if envelope["origin"] == "booking":
            echoes[envelope["reservation_id"]] += 1
        else:
            edits -= Counter({_booking_of(key) for key in changed})
    yield from (f"command {id} has {count} echoes" for id, count in echoes.items() if count > 1)
    yield from (f"booking {id} has an edit that Timetabler did not make" for id in edits)


def token_order(facts: Facts) -> Iterator[str]:
    granted = {row.id: row.token for row in facts.booking.reservations}
    if len(set(granted.values())) < len(granted):
        yield "two reservations have one token"
    last: Counter[str] = Counter()
    for sequence, envelope, _ in facts.history():
        for key, member in members_of(envelope).items():
            if key.startswith("activity:") and envelope.get("reservation_id"):
                token = member.get("fencing_token") or 0
                if token != granted.get(envelope["reservation_id"]):
                    yield f"{key} has not its reservation's token in change set {sequence}"
                if token <= last[key]:
                    yield f"the token of {key} does not rise in change set {sequence}"
                last[key] = token


INVARIANTS: tuple[invariants.Invariant, ...] = (
    lost_acknowledgement,
    double_booking,
    closed_time,
    wrongful_displacement,
    split_class,
    unclaimed_allocation,
    orphaned_claim,
    open_work,
    echo_loop,
    token_order,
    invariants.partial_apply,
    invariants.unexplained_drift,
    invariants.sequence_gap,
    invariants.unresolved_quarantine,
    invariants.unresolved_dead_letter,
    invariants.final_backlog,
)


def check(facts: Facts) -> dict[str, list[str]]:
    return invariants.check(facts, INVARIANTS)


def _writes_kept(facts: Facts) -> Iterator[str]:
    writes = [told for told in facts.told if told.kind == "write" and (told.accepted or told.unknown)]
    asked, timetable = {told.id: told for told in writes}, Timetable(facts.timezone)
    found: dict[str, int] = {}
    for sequence, envelope, changed in facts.history():
        id, reserved = envelope.get("request_id", ""), bool(envelope.get("reservation_id"))
        if envelope["origin"] == "booking" or all(CANARY in key for key in changed):
            merged = timetable.states | changed
            timetable.states = {key: state for key, state in merged.items() if state}
        elif envelope["origin"] == "repair":
            if changed != {key: timetable.states.get(key) for key in changed}:
                yield f"change set {sequence} alters what it should only repeat"
        elif id not in asked:
            yield f"no accepted request explains change set {sequence}"
        elif found.setdefault(id, sequence) != sequence:
            yield f"request {id} was applied twice"
        elif changed != timetable.apply(
            asked[id].changes, enforcing=reserved, displace="displace" in asked[id].body
        ):
            yield f"change set {sequence} is not what request {id} asked for"
    for told in writes:
        if told.accepted and told.reply["source_sequence"] != found.get(told.id):
            yield f"request {told.id} is not in Kafka where its client was told"


def _bookings_kept(facts: Facts) -> Iterator[str]:
    asked, zone = _asked_of_bookings(facts), ZoneInfo(facts.timezone)
    stored = {(row.booking, row.version): row for row in facts.booking.requests}
    echoes = {e["reservation_id"]: states for _, e, states in facts.history() if e["origin"] == "booking"}
    for (id, version), attempts in asked.items():
        row = stored.get((id, version))
        for told in (each for each in attempts if each.accepted):
            if row is None or row.action == EDIT:
                yield f"version {version} of booking {id} was accepted and is gone"
            last = told.reply["last_request"]
            ending = stored.get((id, last["version"]))
            if last["outcome"] != "pending" and not (ending and ending.outcome == last["outcome"]):
                yield f"version {last['version']} of booking {id} did not end as its client was told"
    for (id, version), row in stored.items():
        echo = echoes.pop(row.workflow, None)
        if row.action == EDIT or CANARY in id:
            continue
        attempts = asked.get((id, version), [])
        accepted = [told for told in attempts if told.accepted]
        if not attempts:
            yield f"no accepted request explains version {version} of booking {id}"
        elif row.workflow and (row.outcome == "applied") != (echo is not None):
            yield f"version {version} of booking {id} is {row.outcome}, and Kafka says otherwise"
        elif row.outcome == "voided" and row.action.startswith("cancel"):
            yield f"the cancellation of booking {id} at version {version} expired"
        elif echo and not (all if accepted else any)(_is_echo(t, echo, zone) for t in accepted or attempts):
            yield f"version {version} of booking {id} was not applied as asked"
    yield from (f"no booking explains the echo of {id}" for id in echoes)


def _is_echo(told: Told, echo: States, zone: ZoneInfo) -> bool:
    live = {key: state for key, state in echo.items() if state}
    day = told.route.partition("/occurrences/")[2].partition("?")[0]
    if day and echo.keys() != {f"activity:booking:{told.id}/{day}"}:
        return False
    if told.kind == "cancel":
        return not live
    # A series leaves out the dates that were cancelled one by one.
    wanted = booked_activities(told.id, told.body, zone)
    if day:  # It is known by that day, wherever it moves.
        wanted = dict(zip(echo, wanted.values(), strict=True))
    return bool(live) and all(wanted.get(key) == state for key, state in live.items())


def _asked_of_bookings(facts: Facts) -> dict[Version, list[Told]]:
    """Give the attempts at each version of a booking that were accepted, or may have been."""
    asked: dict[Version, list[Told]] = {}
    for told in facts.told:
        if told.kind in ("booking", "cancel") and (told.accepted or told.unknown):
            asked.setdefault((told.id, told.body["version"]), []).append(told)
    return asked


def _activities_in(states: States) -> list[str]:
    return [key for key in states if key.startswith("activity:")]


def _heirs(changed: States) -> dict[str, str]:
    """Map each resource that a change set merges away to the one that takes its id as an alias."""
    aliases = {
        f"{kind}:{alias}": key
        for key, state in changed.items()
        if state and (kind := key.partition(":")[0]) in HELD_IN
        for alias in state.get("aliases", ())
    }
    return {gone: heir for gone, heir in aliases.items() if gone in changed and changed[gone] is None}


def _final_states(facts: Facts) -> States:
    return {key: state for _, _, changed in facts.history() for key, state in changed.items()}


def _final_allocations(facts: Facts) -> list[BookedRow]:
    final = _final_states(facts)
    return [row for key in _activities_in(final) for row in allocations_of(key, final[key])]


def _allocated(facts: Facts) -> list[BookedRow]:
    """Give all that should be claimed. Resource Booking's own rooms are in no change set."""
    local = [row for row in facts.booking.booked if row.resource.startswith("local:")]
    return spread(_final_allocations(facts), _final_states(facts)) + spread(local, facts.booking.resources)


def _claimed(facts: Facts) -> list[BookedRow]:
    return [BookedRow(c.resource, c.start, c.end, c.owner) for c in facts.booking.claims if not c.held]


def _lacking(rows: list[BookedRow], among: list[BookedRow]) -> Iterator[tuple[str, str]]:
    present = {(row.owner, row.resource, row.start, row.end) for row in among}
    return ((r.owner, r.resource) for r in rows if (r.owner, r.resource, r.start, r.end) not in present)


def _booking_of(key: str) -> str:
    return key.removeprefix("activity:booking:").rpartition("/")[0]
