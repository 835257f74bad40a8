"""Judging a scope from a survey: each stage of its pipeline, its faults, and the screen that fixes each."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from django.db.models import Model

from apps.console.health.evidence import AVAILABLE, Pile, SideFacts, Survey
from apps.console.health.facts import ENGINE_REQUESTS, IMPORTS, REPLAYS, RUNS, STEPS
from apps.console.health.faults import ATTENTION, BLOCKED, WELL, Fault, Remedy, duration, level_of
from apps.console.health.site_faults import PROCESS_STOPPED, PROCESSES, site_faults
from apps.core.flags import PUBLISHING_SWITCHES
from apps.core.models import Alert, Flags, HeldRecord, Mode, Side
from apps.cutover.models import Cutover
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet
from apps.reconciliation.models import Run
from apps.timetable.models import EngineRequest, ImportAlert, ImportRun, ImportSource
from timetabler_bridge.words import counted, first_few

Sides = Mapping[str, SideFacts]

CUTOVER = Remedy("Open the cutover screen", Cutover)
NEW_SCOPE = Remedy("Start publishing", Flags)
# What each kind of queued work is called, the process that takes it, and where it is listed.
QUEUES: dict[str, tuple[str, str, type[Model], dict[str, object]]] = {
    STEPS: ("cutover step", "worker", Cutover, {}),
    RUNS: ("reconciliation", "worker", Run, {"state__exact": Run.State.QUEUED}),
    REPLAYS: ("replay", "publisher", ChangeSet, {}),
    ENGINE_REQUESTS: ("request to the Scheduling Engine", "worker", EngineRequest, {}),
    IMPORTS: ("file to import", "worker", ImportRun, {"state__exact": ImportRun.State.QUEUED}),
}
SOURCES = Remedy("See the sources", ImportSource)
IMPORT_FAULTS: dict[str, tuple[str, Remedy]] = {
    ImportAlert.REFUSED: ("The last import of {} was not applied", Remedy("See the runs", ImportRun)),
    ImportAlert.SKIPPED: ("The last import of {} skipped some rows", SOURCES),
    ImportAlert.OVERDUE: ("The next import of {} is overdue", SOURCES),
}


class Stage(NamedTuple):
    title: str
    figure: int | None
    note: str
    fault: Fault | None = None

    @property
    def level(self) -> str:
        return self.fault.level if self.fault else "unknown" if self.figure is None else WELL


class Verdict(NamedTuple):
    """`faults` has those of the site that concern this scope, and then its own. Blocking ones come first."""

    scope_key: str
    sides: Sides
    stages: list[Stage]
    faults: list[Fault]

    @property
    def level(self) -> str:
        return level_of(self.faults)


def judge(survey: Survey, scope_key: str) -> Verdict:
    sides: dict[str, SideFacts] = {}
    faults = []
    for evidence in survey.installations:
        sides |= evidence.scopes.get(scope_key, {})
        if evidence.postgres == AVAILABLE and scope_key not in evidence.scopes:
            side = Side(evidence.sides[0])
            text = f"{side.label} does not have this scope. Run `create_scope` there."
            faults.append(Fault("scope_missing", BLOCKED, text, side))
    stages = list(_stages(sides))
    faults = [
        *(fault for fault in site_faults(survey) if _concerns(fault, sides)),
        *faults,
        *(stage.fault for stage in stages if stage.fault),
        *_mode_faults(sides),
        *(fault for side in Side if side in sides for fault in _waiting_work(side, sides[side])),
        *(fault for side in Side if side in sides for fault in _open_alerts(side, sides[side])),
    ]
    return Verdict(scope_key, sides, stages, sorted(faults, key=lambda fault: fault.level != BLOCKED))


def _concerns(fault: Fault, sides: Sides) -> bool:
    """`deploy` stops Timetabler's publisher while nothing may be published. The flag is then the fault."""
    source = sides.get(Side.TIMETABLER)
    is_idle = source and source.mode == Mode.MIRROR_ONLY and _publishing_flags_off(source)
    return not (is_idle and (fault.code, fault.subject) == (PROCESS_STOPPED, "publisher"))


def _publishing_flags_off(facts: SideFacts) -> list[str]:
    return [name for name in facts.flags_off if name in PUBLISHING_SWITCHES[1:]]


def _stages(sides: Sides) -> Iterator[Stage]:
    source, mirror = sides.get(Side.TIMETABLER), sides.get(Side.BOOKING)
    if source:
        outbox = source.outbox
        off = _switched_off(Side.TIMETABLER, "capture") if "capture" in source.flags_off else None
        yield Stage("Captured", outbox.captured, "Change sets in Timetabler", off)
        note = _behind(outbox.captured - outbox.published, reached=outbox.published)
        yield Stage("Published", outbox.published, note, _outbox_fault(Side.TIMETABLER, source))
    else:
        yield from (Stage(title, None, "Unknown") for title in ("Captured", "Published"))
    if mirror is None:
        yield from (Stage(title, None, "Unknown") for title in ("Applied", "Booking commands", "Holds"))
        return
    note = _behind(source.outbox.captured - mirror.applied, reached=mirror.applied) if source else "Unknown"
    yield Stage("Applied", mirror.applied, note, _mirror_fault(source, mirror))
    commands, unanswered = mirror.outbox, mirror.unanswered
    unsent = _behind(commands.captured - commands.published, reached=commands.published)
    note = f"{unanswered.count:,} unanswered" if unanswered else unsent
    fault = _outbox_fault(Side.BOOKING, mirror) or (_unanswered(unanswered) if unanswered else None)
    yield Stage("Booking commands", commands.published, note, fault)
    text = (
        "Holds have outlived their leases, and still block their resources. The `worker` process ends them."
    )
    remedy = Remedy("Settle the holds", Reservation, {"state__exact": Reservation.State.HELD})
    stuck = (
        Fault("holds_overdue", BLOCKED, text, Side.BOOKING, remedy=remedy) if mirror.overdue_holds else None
    )
    yield Stage("Holds", mirror.holds, f"{mirror.overdue_holds or 'None'} overdue", stuck)


def _behind(count: int, *, reached: int) -> str:
    return f"{count:,} waiting" if count > 0 else "Up to date" if reached else "None yet"


def _switched_off(side: str, *flags: str, effect: str = "") -> Fault:
    named = " and ".join(f"`{flag}`" for flag in flags) + (" flag is" if len(flags) == 1 else " flags are")
    text = f"The {named} off, so {effect or 'Resource Booking does not see changes to the timetable'}."
    return Fault("flag_off", ATTENTION, text, side, flags[0], Remedy("Open the flags", Flags))


def _outbox_fault(side: str, facts: SideFacts) -> Fault | None:
    off = _publishing_flags_off(facts)
    if unsent := facts.outbox.unsent:
        name = f"{'Booking command' if side == Side.BOOKING else 'Change set'} {unsent.sequence}"
        lookups: dict[str, object] = {"side__exact": side, "sequence__exact": unsent.sequence}
        if unsent.status == ChangeSet.Status.DEAD_LETTER:
            text = f"{name} is a dead letter ({unsent.last_error}), and nothing after it is published."
            return Fault("dead_letter", BLOCKED, text, side, remedy=Remedy("Replay it", ChangeSet, lookups))
        remedy = Remedy("See its attempts", ChangeSet, lookups)
        if not off and unsent.overdue_seconds is not None:
            text = f"{name} has waited {duration(unsent.overdue_seconds)}. Check Kafka and the `publisher`."
            return Fault("outbox_lag", BLOCKED, text, side, remedy=remedy)
        if not off and unsent.status == ChangeSet.Status.RETRYING:
            text = f"{name} is being retried ({unsent.last_error})."
            return Fault("publish_retrying", ATTENTION, text, side, remedy=remedy)
    if off and not facts.outbox.published:
        return _switched_off(side, *off, effect="nothing is published yet")._replace(remedy=NEW_SCOPE)
    return _switched_off(side, *off) if off else None


def _held_records(label: str, consumer: str, state: str) -> Remedy:
    return Remedy(label, HeldRecord, {"state__exact": state, "consumer": consumer})


def _quarantined(side: str, consumer: str, level: str) -> Fault:
    text = f"The `{PROCESSES[consumer][0]}` process has quarantined a record."
    remedy = _held_records("Retry or dismiss it", consumer, HeldRecord.State.QUARANTINED)
    return Fault("record_quarantined", level, text, side, consumer, remedy)


def _mirror_fault(source: SideFacts | None, mirror: SideFacts) -> Fault | None:
    if "adapter" in mirror.quarantined:
        return _quarantined(Side.BOOKING, "adapter", BLOCKED)
    if "application" in mirror.flags_off:
        return _switched_off(Side.BOOKING, "application")
    if source and mirror.applied < source.outbox.published_long_ago:
        text = (
            f"Change set {mirror.applied + 1} was published and is overdue, so occupancy is out of date. "
            "Check the `adapter` process, and the default worker, which applies large change sets. "
            "If Kafka has lost the record, replay it."
        )
        return Fault("adapter_stalled", BLOCKED, text, Side.BOOKING, "adapter")
    return None


def _unanswered(pile: Pile) -> Fault:
    text = (
        f"Timetabler has not answered {counted(pile.count, 'booking command')}, the oldest sent "
        f"{duration(pile.seconds)} ago. The rooms are still held. Check the `commands` process."
    )
    remedy = Remedy("See the holds", Reservation, {"state__exact": Reservation.State.HELD})
    return Fault("commands_unanswered", BLOCKED, text, Side.BOOKING, "commands", remedy)


def _mode_faults(sides: Sides) -> Iterator[Fault]:
    modes = {facts.mode for facts in sides.values()}
    if any(facts.awaits_recovery for facts in sides.values()):
        text = "A database was restored to an earlier time, so writes are paused. Run `recover`."
        yield Fault("restore_detected", BLOCKED, text, Side.BOOKING)
    elif unchecked := [side for side in Side if side in sides and sides[side].is_unchecked]:
        text = (
            f"{unchecked[0].label}'s database was restarted or replaced, and writes wait until it has been "
            "checked for a restore. The check needs the other side, and the right to read our Kafka topics."
        )
        yield Fault("restore_check_overdue", BLOCKED, text, unchecked[0])
    elif Mode.PAUSED in modes:
        text = "A cutover or a rollback has paused writes to the timetable."
        yield Fault("paused", ATTENTION, text, Side.BOOKING, remedy=CUTOVER)
    elif len(modes) > 1:
        text = "The two sides are in different modes. Finish the cutover or the rollback."
        yield Fault("modes_differ", BLOCKED, text, Side.BOOKING, remedy=CUTOVER)
    elif Mode.ENFORCING in modes and any("reverse_delivery" in facts.flags_off for facts in sides.values()):
        effect = "Timetabler's resources cannot be booked"
        yield _switched_off(Side.BOOKING, "reverse_delivery", effect=effect)._replace(remedy=CUTOVER)


def _waiting_work(side: str, facts: SideFacts) -> Iterator[Fault]:
    """The adapter is left out here, since it has a stage of its own."""
    for consumer in sorted(facts.quarantined.keys() - {"adapter"}):
        yield _quarantined(side, consumer, ATTENTION)
    if facts.unreadable:
        text = (
            f"{Side(side).label} has quarantined {counted(facts.unreadable, 'record')} whose scope it could "
            "not read, and which may be this one. Only a superuser can see such a record."
        )
        yield Fault("record_unreadable", ATTENTION, text, side)
    waits_by_design = {"adapter"}
    if "engine_responses" in facts.flags_off:
        yield _switched_off(side, "engine_responses", effect="the Scheduling Engine's responses wait")
    if "engine_responses" in facts.flags_off or facts.mode == Mode.PAUSED:
        waits_by_design.add("engine")
    for consumer in sorted(facts.parked.keys() - waits_by_design):
        pile = facts.parked[consumer]
        text = (
            f"The `{PROCESSES[consumer][0]}` process has parked {counted(pile.count, 'record')}, the oldest "
            f"{duration(pile.seconds)} ago. The `worker` process retries them, and its log says why."
        )
        remedy = _held_records("See the records", consumer, HeldRecord.State.PARKED)
        yield Fault("records_parked", BLOCKED, text, side, consumer, remedy)
    for kind, pile in facts.queued.items():
        noun, process, model, lookups = QUEUES[kind]
        if not (kind == REPLAYS and _publishing_flags_off(facts)):
            others = f", with {pile.count - 1:,} more behind it" if pile.count > 1 else ""
            text = f"A {noun} has been queued for {duration(pile.seconds)}{others}. Check the `{process}`."
            yield Fault("work_not_taken", BLOCKED, text, side, kind, Remedy("See what waits", model, lookups))


def _open_alerts(side: Side, facts: SideFacts) -> Iterator[Fault]:
    for name, (what, remedy) in IMPORT_FAULTS.items():
        if sources := facts.sources.get(name):
            text = f"{what.format(first_few(sources))}, so the timetable here may be out of date."
            yield Fault(str(name), ATTENTION, text, side, remedy=remedy)
    if others := [name.replace("_", " ") for name in facts.alerts if name not in facts.sources]:
        text = f"{side.label} has open alerts: {', '.join(others)}."
        remedy = Remedy("See the alerts", Alert, {"resolved_at__isnull": True})
        yield Fault("alerts_open", ATTENTION, text, side, remedy=remedy)
