from timetabler_bridge.launcher.output import LauncherError


class AcceptanceError(LauncherError):
    """A run or a tool cannot go on. The message says why, and holds no payload."""


def expect(what: str, found: object, wanted: object = True) -> None:
    if found != wanted:
        raise AcceptanceError(f"{what}: expected {str(wanted)[:300]}, found {str(found)[:300]}")
