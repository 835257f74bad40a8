"""Send a management command to the side, or sides, of a split stack that it belongs to."""

import secrets
import subprocess
from collections.abc import Mapping, Sequence

from timetabler_bridge.launcher.application import PYTHON_MODULE
from timetabler_bridge.launcher.home import SIDES
from timetabler_bridge.launcher.reporting import LauncherError

DJANGO = [*PYTHON_MODULE, "django"]

TIMETABLER, BOOKING = ("timetabler",), ("booking",)
COMMAND_SIDES: dict[str, Sequence[str]] = {
    "backfill_term": TIMETABLER,
    "bootstrap_resources": TIMETABLER,
    "deploy": TIMETABLER,
    "engine": TIMETABLER,
    "import_timetable": TIMETABLER,
    "replay": TIMETABLER,
    "revise_projection": TIMETABLER,
    "scripted_engine": TIMETABLER,
    "cutover": BOOKING,
    "evidence": BOOKING,
    "reconcile": BOOKING,
    "create_scope": SIDES,
    "migrate": SIDES,
}


def sides_for(arguments: Sequence[str]) -> Sequence[str]:
    if not arguments or arguments[0] == "help" or {"-h", "--help"} & set(arguments):
        return TIMETABLER
    if arguments[0] not in COMMAND_SIDES:
        raise LauncherError(
            f"This stack is split, and '{arguments[0]}' could run on either side. "
            "Choose one: manage --side timetabler ... or manage --side booking ..."
        )
    return COMMAND_SIDES[arguments[0]]


def run_on_each(
    arguments: Sequence[str], environments: Sequence[Mapping[str, str]], *, capture: bool
) -> subprocess.CompletedProcess[str]:
    """Run a command in each environment until one fails, and return the last result."""
    creates_scope = list(arguments[:1]) == ["create_scope"]
    # Both sides install one key. They then print the same thing, which is shown once.
    key = {"BRIDGE_NEW_API_KEY": f"tb_{secrets.token_urlsafe(32)}"} if creates_scope else {}
    for position, environment in enumerate(environments, start=1):
        silent = creates_scope and position < len(environments)
        result = subprocess.run(
            [*DJANGO, *arguments],
            env={**key, **environment},
            stdin=subprocess.DEVNULL if capture else None,
            stdout=subprocess.PIPE if capture or silent else None,
            stderr=subprocess.PIPE if capture else None,
            text=True,
        )
        if result.returncode:
            break
    return result
