"""Whether a file is another copy of a source that is imported already."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import Count

from apps.core.errors import Invalid
from apps.core.imports.drafts import Draft
from apps.core.models import Scope
from apps.timetable.catalogue.queries import resolver
from apps.timetable.models import Activity
from timetabler_bridge.parsers import parse_instant
from timetabler_bridge.resolver import normalised


class Outline(NamedTuple):
    name: str
    days: Hashable
    start: str
    rooms: frozenset[str]


# A file that is read without its options may lose its rooms, its times or its names, but hardly two of them.
# Each view has the fewest rows that must match. One class may be in two sources, and a few may clash.
VIEWS: Sequence[tuple[Callable[[Outline], Hashable], int]] = (
    (lambda each: (each.name, each.days, each.start), 2),
    (lambda each: each.rooms and (each.name, each.days, each.rooms), 2),
    (lambda each: each.rooms and (each.days, each.start, each.rooms), 10),
)


def resembled_source(scope: Scope, draft: Draft) -> str | None:
    """Name the source that has most of this file's classes, and few others. Of several, the closest."""
    size = len(draft.activities)
    imported = Activity.objects.filter(scope=scope, replaces__isnull=True).exclude(source="")
    sizes = imported.values("source").annotate(size=Count("pk")).filter(size__gt=size // 2, size__lt=size * 2)
    rows = imported.filter(source__in=[each["source"] for each in sizes])
    stored: dict[str, list[Outline]] = defaultdict(list)
    for row in rows.values_list("source", "name", "pattern", "occurrences__0", "locations"):
        stored[row[0]].append(_outline(scope, *row[1:]))
    if not stored:
        return None
    names = resolver(scope, "location")
    ids = {text: found[0].id for text in draft.locations if (found := names.candidates(text))}
    filed = [
        _outline(
            scope,
            state.get("name") or "",
            state.get("pattern"),
            min(state.get("occurrences", ()), key=lambda each: str(each["start"]), default=None),
            (ids.get(text, text) for text in state.get("locations", ())),
        )
        for _, _, state in draft.activities
    ]
    share, source = max((_share(filed, outlines), source) for source, outlines in stored.items())
    return source if share > 0.5 else None


def _outline(
    scope: Scope,
    name: str,
    pattern: Mapping[str, Any] | None,
    first: Mapping[str, Any] | None,
    rooms: Iterable[str],
) -> Outline:
    days: Hashable = None
    start = ""
    if pattern:
        days, start = (frozenset(pattern["days"]), frozenset(pattern["weeks"])), pattern["start"]
    elif first:
        with suppress(Invalid):  # The import refuses it, and names the row.
            local = parse_instant(first["start"], scope.zone, "start").astimezone(scope.zone)
            days, start = local.date(), f"{local:%H:%M}"
    return Outline(normalised(name), days, start, frozenset(rooms))


def _share(filed: Sequence[Outline], stored: Sequence[Outline]) -> float:
    best = 0
    for view, fewest in VIEWS:
        ours, theirs = (Counter(filter(None, map(view, outlines))) for outlines in (filed, stored))
        if (matched := (ours & theirs).total()) >= fewest:
            best = max(best, matched)
    return best / max(len(filed), len(stored))
