"""Why the mirror may not show the timetable as it is. A page that reads the mirror asks before it does."""

from apps.core.flags import NOTHING_PUBLISHED, PUBLISHING_SWITCHES, read_flags
from apps.core.models import Mode, Scope, Side
from apps.core.ports import PortRefused, PortUnavailable, authority, timetabler

SILENT = "Timetabler did not answer, so Resource Booking's copy may lack its latest changes."
EMPTY = "No timetable has been loaded yet."
PATIENCE = 0.2  # The page is still of use while Timetabler is frozen, so it waits a fifth of the usual time.


def mirror_gap(scope: Scope) -> str:
    """Say what the mirror lacks, or nothing if it has every change that Timetabler has captured so far."""
    try:
        source = timetabler(patience=PATIENCE).status(scope.key)
        applied = authority().status(scope.key).applied_sequence
    except (PortUnavailable, PortRefused):
        return SILENT
    is_publishing = all(source.flags[name] for name in PUBLISHING_SWITCHES)
    if not (applied or is_publishing):
        return NOTHING_PUBLISHED
    if not source.flags["capture"]:
        return "Timetabler's capture flag is off, so Resource Booking's copy may lack any of its changes."
    if (behind := source.source_sequence - applied) > 0:
        lag = f"Resource Booking's copy of the timetable is {behind:,} change set{'s' * (behind > 1)} behind"
        is_applying = read_flags(scope, Side.BOOKING).application
        return f"{lag}." if is_publishing and is_applying else f"{lag}, and a flag that it needs is off."
    return "" if source.source_sequence else EMPTY


def uncaptured_gap(scope: Scope) -> str:
    """Say what was written behind the outbox's back. This reads the whole timetable, so ask it last."""
    if read_flags(scope, Side.BOOKING).mode != Mode.MIRROR_ONLY:
        return ""  # Cutover has checked, and reconciliation does from then on.
    try:
        count = timetabler().uncaptured(scope.key)
    except (PortUnavailable, PortRefused):
        return SILENT
    lack = "Resource Booking's copy lacks what Timetabler never captured"
    return f"{lack}: {count:,} of its rooms, staff, terms and activities." if count else ""
