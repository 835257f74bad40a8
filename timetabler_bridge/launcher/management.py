"""Send a management command to the side, or sides, of a split stack that it belongs to."""

import os
import secrets
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

from timetabler_bridge.launcher.application import PYTHON_MODULE
from timetabler_bridge.launcher.home import SIDES
from timetabler_bridge.launcher.output import LauncherError

DJANGO = [*PYTHON_MODULE, "django"]

TIMETABLER, BOOKING = ("timetabler",), ("booking",)
COMMAND_SIDES: dict[str, Sequence[str]] = {
    "backfill_term": TIMETABLER,
    "bootstrap_resources": TIMETABLER,
    "deploy": TIMETABLER,
    "engine": TIMETABLER,
    "import_rooms": TIMETABLER,
    "import_timetable": TIMETABLER,
    "kafka_diagnostic": TIMETABLER,
    "replay": TIMETABLER,
    "revise_projection": TIMETABLER,
    "scripted_engine": TIMETABLER,
    "create_user": BOOKING,
    "create_webhook": BOOKING,
    "cutover": BOOKING,
    "erase_organiser": BOOKING,
    "evidence": BOOKING,
    "import_bookings": BOOKING,
    "inspect_notices": BOOKING,
    "map_group": BOOKING,
    "reconcile": BOOKING,
    "recover": BOOKING,
    "rollback": BOOKING,
    "seed_mirror": BOOKING,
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
    if arguments[0] == "replay" and "--stream booking" in " ".join(arguments).replace("=", " "):
        return BOOKING
    return COMMAND_SIDES[arguments[0]]


def new_api_key() -> str:
    return f"tb_{secrets.token_urlsafe(32)}"


def run_captured(
    arguments: Sequence[str], environments: Sequence[Mapping[str, str]]
) -> subprocess.CompletedProcess[str]:
    """Run a command in each environment until one fails, and return the last result."""
    for environment in environments:
        result = subprocess.run(
            [*DJANGO, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            break
    return result


def become(arguments: Sequence[str], environments: Sequence[Mapping[str, str]]) -> NoReturn:
    """Run a command in each environment until one fails, on the caller's own terminal.

    The last run replaces this process, so signals and the exit code need no forwarding.
    """
    *earlier, last = environments
    # Both sides install the same key and print the same document, which is shown once.
    stdout = subprocess.DEVNULL if "create_scope" in arguments[:1] else None
    for environment in earlier:
        if code := subprocess.call([*DJANGO, *arguments], env=environment, stdout=stdout):
            sys.exit(code)
    os.execve(DJANGO[0], [*DJANGO, *arguments], last)
