"""What each side says of itself at this moment. Steps are judged on this, and not on memory."""

import time
from collections.abc import Callable

from django.conf import settings
from msgspec import Struct

from apps.adapter.hold_recovery import holds
from apps.adapter.queries import applied_sequence
from apps.adapter.workflows import open_workflows
from apps.booking.models import Opening
from apps.core.errors import BridgeError
from apps.core.flags import PUBLISHING_SWITCHES, read_flags
from apps.core.models import Mode, Scope, Side
from apps.core.ports import PortRefused, PortUnavailable, timetabler
from apps.outbox.queries import position
from timetabler_bridge.ports import CANARY
from timetabler_bridge.references import LocationRef

CANARY_RESOURCE = str(LocationRef(CANARY))
POLL_SECONDS = 0.2
UNKNOWN = "unknown"


class StepFailed(BridgeError):
    """A cutover or rollback step did not finish. It is safe to repeat."""

    code = "step_failed"


class SideState(Struct):
    """`sequence` is the last change set that Timetabler has committed, or Resource Booking applied."""

    mode: str = UNKNOWN
    ingress: bool = False
    seeded: bool = False
    token_floor: int = 0
    sequence: int = 0


class CutoverStatus(Struct):
    """If Timetabler did not answer, `silence` says why and its mode is `unknown`."""

    timetabler: SideState
    booking: SideState
    holds: int
    workflows: int
    opened: list[str]
    switched_off: list[str]
    silence: str

    @property
    def modes(self) -> set[str]:
        return {self.timetabler.mode, self.booking.mode}

    @property
    def mode(self) -> str:
        """Sides that disagree count as paused."""
        return self.booking.mode if len(self.modes) == 1 else Mode.PAUSED.value

    @property
    def shares_a_seed(self) -> bool:
        ours, theirs = self.booking, self.timetabler
        return ours.seeded and theirs.seeded and ours.token_floor == theirs.token_floor

    @property
    def unsettled(self) -> list[str]:
        return _counted({"holds": self.holds, "open workflows": self.workflows})

    @property
    def undrained(self) -> list[str]:
        behind = max(self.timetabler.sequence - self.booking.sequence, 0)
        return [*self.unsettled, *_counted({"change sets not yet applied": behind})]


def read_status(scope: Scope) -> CutoverStatus:
    flags, theirs, silence = read_flags(scope, Side.BOOKING), SideState(), ""
    needed = {"application": flags.application}
    try:
        told = timetabler().status(scope.key)
        ingress = told.flags["reverse_delivery"]
        theirs = SideState(told.mode, ingress, told.seeded, told.token_floor, told.source_sequence)
        needed |= {name: told.flags[name] for name in PUBLISHING_SWITCHES}
    except (PortUnavailable, PortRefused) as error:
        silence = str(error)
    openings = Opening.objects.filter(scope=scope).exclude(pattern=CANARY_RESOURCE)
    applied = applied_sequence(scope)
    return CutoverStatus(
        timetabler=theirs,
        booking=SideState(flags.mode, flags.reverse_delivery, flags.seeded, flags.token_floor, applied),
        holds=holds(scope).count(),
        workflows=open_workflows(scope).count(),
        opened=sorted(openings.values_list("pattern", flat=True)),
        switched_off=[name for name, is_on in needed.items() if not is_on],
        silence=silence,
    )


def commands_in_flight(scope: Scope) -> list[str]:
    captured, published = position(scope, Side.BOOKING)
    parked = timetabler().backlog(scope.key).commands
    return _counted({"commands not yet published": captured - published, "parked commands": parked})


def wait_for_none(outstanding: Callable[[], list[str]], advice: str) -> None:
    """Wait until nothing is outstanding. If the time runs out, say what still is."""
    seconds = settings.BRIDGE_CUTOVER_WAIT_SECONDS
    deadline = time.monotonic() + seconds
    while left := outstanding():
        if time.monotonic() > deadline:
            raise StepFailed(f"After {seconds:g} s, still waiting for {', '.join(left)}. {advice}")
        let_others_work()


def let_others_work() -> None:
    time.sleep(POLL_SECONDS)


def _counted(counts: dict[str, int]) -> list[str]:
    return [f"{name} ({count})" for name, count in counts.items() if count]
