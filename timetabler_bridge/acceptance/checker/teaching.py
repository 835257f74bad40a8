"""What must hold of displaced bookings, and of classes whose dates are changed one by one."""

from collections import Counter
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from timetabler_bridge.acceptance.checker.facts import Document, Facts, members_of
from timetabler_bridge.acceptance.checker.model import in_the_way, is_booking, local_day, owner_of

States = dict[str, Document | None]


def wrongful_displacement(facts: Facts) -> Iterator[str]:
    """Only a request that asks displaces, only a booking in its way, and both sides' users are told."""
    asked = {told.id: told for told in facts.told if told.kind == "write" and not told.refused}
    states: States = {}
    standing: dict[str, str] = {}
    losses: Counter[str] = Counter()
    for sequence, envelope, changed in facts.history():
        members, told = members_of(envelope), asked.get(envelope.get("request_id", ""))
        takers = {key: by for key, member in members.items() if (by := member.get("displaced_by"))}
        if envelope["origin"] == "repair":  # It only repeats a tombstone.
            takers = {}
        blocked = in_the_way({**states, **changed} | {key: states.get(key) for key in takers}, takers)
        for key, taker in takers.items():
            if not (told and told.body.get("displace")):
                yield f"{owner_of(key)} is displaced at {sequence}, and nobody asked for that"
            elif changed[key] or taker not in blocked.get(key, ()):
                yield f"{owner_of(key)} is displaced at {sequence}, and was no booking in the way of {taker}"
        owners = sorted(map(owner_of, takers))
        if told and told.accepted and sorted(told.reply.get("displaced", ())) != owners:
            yield f"request {told.id} was not told just what it displaced"
        states |= changed
        losses.update(owners)
        standing |= {owner_of(key): taker for key, taker in takers.items()}
        for key in (key for key, state in changed.items() if state and is_booking(key)):
            standing.pop(owner_of(key), None)
    for owner in sorted(standing.keys() | facts.booking.displaced.keys()):
        if standing.get(owner) != facts.booking.displaced.get(owner):
            yield f"{owner} is not shown as displaced by what took it in Kafka"
    notices = Counter(facts.booking.displacement_notices)
    for owner in sorted((losses - notices) + (notices - losses)):
        yield f"{owner} has {notices[owner]} notices for {losses[owner]} displacements"


def split_class(facts: Facts) -> Iterator[str]:
    """After every change set, a class holds no date that it skips, and skips each that one other replaces."""
    zone = ZoneInfo(facts.timezone)
    states: States = {}
    changed_dates: dict[str, Document] = {}
    for sequence, _, changed in facts.history():
        states |= changed
        for key, state in changed.items():
            changed_dates.pop(key, None)
            if state and "replaces" in state:
                changed_dates[key] = state["replaces"]
            if state and any(
                local_day(at, zone) in state.get("skip", ()) for at in state.get("occurrences", ())
            ):
                yield f"{key} holds a date that it skips at {sequence}"
        first: dict[tuple[str, str], str] = {}
        for key, replaces in changed_dates.items():
            whole, day = f"activity:{replaces['activity']}", replaces["date"]
            if day not in (states.get(whole) or {}).get("skip", ()):
                yield f"{key} replaces a date that {whole} does not skip at {sequence}"
            if first.setdefault((whole, day), key) != key:
                yield f"{key} and {first[whole, day]} replace one date at {sequence}"
