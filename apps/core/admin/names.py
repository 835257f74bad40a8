"""Names in place of references such as `location:lab`, in messages that were written for programs too."""

import re
from collections.abc import Callable, Collection

from django.conf import settings
from django.contrib import admin

from apps.core.models import Scope

Names = Callable[[Collection[str]], dict[str, str]]

REFERENCE_START = re.compile(r"\b(?=(?:location|staff|local|term|activity|booking):\S)")
WORD_END = re.compile(r"[ ,.;)]|$")


def names_in(scope: Scope) -> Names:
    """Ask a catalogue of each side that this site serves."""
    screens = (screen for screen in admin.site._registry.values() if hasattr(screen, "catalogue"))
    catalogues = {getattr(screen, "side", None): screen.catalogue for screen in screens}
    return lambda references: {
        reference: name
        for side in settings.BRIDGE_SIDES
        for reference, name in catalogues[side].names(scope, references).items()
    }


def with_names(message: str, names: Names) -> str:
    """An id may hold spaces, so a reference is the longest run of words that is known.

    One that is not known keeps its id, without the prefix.
    """

    def named(piece: str) -> str:
        known = names([piece[: end.start()] for end in WORD_END.finditer(piece)])
        longest = max(known, key=len, default="")
        return known[longest] + piece.removeprefix(longest) if longest else piece.partition(":")[2]

    before, *pieces = REFERENCE_START.split(message.replace("`", ""))
    return before + "".join(map(named, pieces))
