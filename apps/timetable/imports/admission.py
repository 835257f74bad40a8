"""What an import checks again in the transaction that writes it, where no other write can come between."""

from collections.abc import Collection, Iterable, Mapping
from typing import cast

from apps.core.errors import BridgeError
from apps.core.models import Scope, Side
from apps.outbox.capture import lock_aggregates
from apps.timetable.catalogue.queries import resolver
from apps.timetable.imports.local_edits import is_edited
from apps.timetable.imports.newcomers import NOUNS, quoted
from apps.timetable.storage import load_states
from timetabler_bridge.changes import Change
from timetabler_bridge.states import ActivityState, Key, State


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


def check_classes(scope: Scope, changes: Collection[Change], seen: Mapping[str, ActivityState]) -> None:
    """Refuse to overwrite an edit that was made after the plan, which therefore could not report it."""
    if keys := [each.key for each in changes if each.key.type == "activity" and each.id in seen]:
        lock_aggregates(scope, Side.TIMETABLER, (change.key for change in changes))
        stored = cast(dict[Key, ActivityState], load_states(scope, keys))
        if edited := [key for key in keys if is_edited(seen[key.id], stored.get(key))]:
            raise outdated(f"The class {quoted(seen[edited[0].id].name)} has been changed")


def outdated(what: str) -> PreviewOutdated:
    return PreviewOutdated(
        f"{what} since the file was checked, so the import stopped. Import the file again."
    )
