"""What an import checks again in the transaction that writes it, where no other write can come between."""

from collections.abc import Iterable, Mapping

from apps.core.errors import BridgeError
from apps.core.models import Scope
from apps.timetable.catalogue.queries import resolver
from apps.timetable.imports.newcomers import NOUNS, quoted
from apps.timetable.storage import load_states
from timetabler_bridge.changes import Change
from timetabler_bridge.states import Key, State


class PreviewOutdated(BridgeError):
    """The timetable has changed since the preview. Nothing was stored; upload the file again."""

    code = "preview_outdated"


def check_resources(scope: Scope, changes: Iterable[Change], seen: Mapping[Key, State]) -> None:
    """Refuse to overwrite a room that is no longer as it was `seen`, or to create one that is now known."""
    wanted = {change.key: change.state for change in changes if change.key.type in NOUNS}
    stored = load_states(scope, wanted)
    for key, state in wanted.items():
        if stored.get(key) not in (seen.get(key), state):
            raise outdated(f"The {NOUNS[key.type]} {quoted(key.id)} has been changed")
    for kind, noun in NOUNS.items():
        if new := [key.id for key in wanted if key.type == kind and key not in stored]:
            names = resolver(scope, kind)
            for id in new:
                if known := names.candidates(id):
                    raise outdated(f"The {noun} {quoted(id)} is no longer new: {quoted(known[0])} has come")


def outdated(what: str) -> PreviewOutdated:
    return PreviewOutdated(
        f"{what} since the file was checked, so the import stopped. Import the file again."
    )
