"""Keeping a form that was opened earlier from overwriting what has been saved since."""

from apps.core.errors import BridgeError
from timetabler_bridge.states import State
from timetabler_bridge.wire import digest


class EditedSince(BridgeError):
    """It has changed since it was read."""

    code = "edited_since"


def fingerprint(state: State | None) -> str:
    return digest(state) if state else ""
