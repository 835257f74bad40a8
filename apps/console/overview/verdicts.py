"""Judging a scope from its facts: each stage of its pipeline, its faults, and the screen that fixes each."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.conf import settings
from django.db.models import Model

from apps.console.monitoring.watches import STALL_ALERT
from apps.console.overview.facts import Facts, Outbox
from apps.core.models import Alert, Flags, HeldRecord, Mode, Side
from apps.cutover.models import Cutover
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet

WELL, ATTENTION, BLOCKED = LEVELS = ("well", "attention", "blocked")


class Remedy(NamedTuple):
    """A filtered list on a screen. With a side, it is in that side's console."""

    label: str
    model: type[Model]
    lookups: dict[str, object] = {}
    side: str | None = None


class Fault(NamedTuple):
    level: str
    text: str
    remedy: Remedy | None = None


class Stage(NamedTuple):
    title: str
    figure: int | None
    note: str
    fault: Fault | None = None

    @property
    def level(self) -> str:
        return self.fault.level if self.fault else "unknown" if self.figure is None else WELL


class Verdict(NamedTuple):
    facts: Facts
    stages: list[Stage]
    faults: list[Fault]

    @property
    def level(self) -> str:
        return self.faults[0].level if self.faults else WELL


def judge(facts: Facts, now: datetime) -> Verdict:
    stages = list(_stages(facts, now))
    faults = [*(stage.fault for stage in stages if stage.fault), *_other_faults(facts)]
    return Verdict(facts, stages, sorted(faults, key=lambda fault: fault.level != BLOCKED))


def _stages(facts: Facts, now: datetime) -> Iterator[Stage]:
    source = facts.outboxes.get(Side.TIMETABLER)
    if source:
        off = None if source.capturing else _switched_off("Capture", Side.TIMETABLER)
        yield Stage("Captured", source.captured, "Change sets in Timetabler", off)
        note = _behind(source.captured - source.published)
        yield Stage("Published", source.published, note, _outbox_fault(source, Side.TIMETABLER, now))
    else:
        yield from (Stage(title, None, "Unknown") for title in ("Captured", "Published"))
    note = "Unknown" if source is None or facts.applied is None else _behind(source.published - facts.applied)
    yield Stage("Applied", facts.applied, note, _mirror_fault(facts))
    if commands := facts.outboxes.get(Side.BOOKING):
        note = _behind(commands.captured - commands.published)
        yield Stage("Booking commands", commands.published, note, _outbox_fault(commands, Side.BOOKING, now))
        remedy = Remedy("Settle the holds", Reservation, {"state__exact": Reservation.State.HELD})
        stuck = Fault(BLOCKED, "Holds have outlived their leases, and still block their resources.", remedy)
        late = facts.overdue_holds
        yield Stage("Holds", facts.holds, f"{late or 'None'} overdue", stuck if late else None)


def _behind(count: int) -> str:
    return f"{count:,} waiting" if count > 0 else "Up to date"


def _switched_off(what: str, side: str) -> Fault:
    text = f"{what} is switched off, so Resource Booking does not see Timetabler's changes."
    return Fault(ATTENTION, text, Remedy("Open the flags", Flags, side=side))


def _outbox_fault(outbox: Outbox, side: str, now: datetime) -> Fault | None:
    if waiting := outbox.next:
        name = f"{'Booking command' if side == Side.BOOKING else 'Change set'} {waiting.sequence}"
        lookups = {"side__exact": side, "sequence__exact": waiting.sequence}
        if waiting.status == ChangeSet.Status.DEAD_LETTER:
            text = f"{name} is a dead letter ({waiting.last_error}), and nothing after it is published."
            return Fault(BLOCKED, text, Remedy("Replay it", ChangeSet, lookups))
        waited = (now - waiting.captured_at).total_seconds()
        remedy = Remedy("See its attempts", ChangeSet, lookups)
        if outbox.delivering and waited > settings.BRIDGE_LAG_ALERT_SECONDS:
            text = f"{name} has waited {waited:,.0f} s. Check the publisher and Kafka."
            return Fault(BLOCKED, text, remedy)
        if outbox.delivering and waiting.status == ChangeSet.Status.RETRYING:
            return Fault(ATTENTION, f"{name} is being retried ({waiting.last_error}).", remedy)
    return None if outbox.delivering else _switched_off("Publication", side)


def _quarantine(consumer: str) -> Remedy:
    lookups: dict[str, object] = {"state__exact": HeldRecord.State.QUARANTINED, "consumer": consumer}
    return Remedy("Retry or dismiss it", HeldRecord, lookups)


def _mirror_fault(facts: Facts) -> Fault | None:
    if facts.quarantined["adapter"]:
        return Fault(BLOCKED, "The adapter has quarantined a record.", _quarantine("adapter"))
    if not facts.applying:
        return _switched_off("Application", Side.BOOKING)
    if STALL_ALERT in facts.alerts:
        text = "The adapter has fallen behind, so occupancy is out of date."
        return Fault(BLOCKED, text, Remedy("See the alert", Alert, {"name": STALL_ALERT}))
    return None


def _other_faults(facts: Facts) -> Iterator[Fault]:
    if facts.silence:
        yield Fault(BLOCKED, f"{facts.silence} Check that the other side is running.")
    cutover = Remedy("Open the cutover screen", Cutover, side=Side.BOOKING)
    if Mode.PAUSED in facts.modes.values():
        yield Fault(ATTENTION, "A cutover or a rollback has paused writes to the timetable.", cutover)
    elif len(set(facts.modes.values())) > 1:
        yield Fault(BLOCKED, "The two sides are in different modes.", cutover)
    elif Mode.ENFORCING in facts.modes.values() and not facts.reverse_delivery:
        yield Fault(
            ATTENTION, "Reverse delivery is off, so Timetabler's resources cannot be booked.", cutover
        )
    for consumer in sorted(facts.quarantined.keys() - {"adapter"}):
        yield Fault(ATTENTION, f"The {consumer} consumer has quarantined a record.", _quarantine(consumer))
    if facts.alerts:
        remedy = Remedy("See the alerts", Alert, {"resolved_at__isnull": True})
        yield Fault(ATTENTION, f"Open alerts: {', '.join(sorted(facts.alerts))}.", remedy)
