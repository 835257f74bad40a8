"""Pointing out the clashes that a change makes in a mirror-only scope, which refuses none."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.html import format_html

from apps.core.admin.display import link
from apps.core.flags import read_flags
from apps.core.models import Mode, Scope, Side
from apps.timetable.imports.clashes import Clashes, find_clashes
from apps.timetable.models import Activity
from apps.timetable.queries import activity_rows
from apps.timetable.storage import states_where
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.states import ActivityState

MAX_CLASHES_NAMED = 5


def may_clash(scope: Scope) -> bool:
    return read_flags(scope, Side.TIMETABLER).mode != Mode.ENFORCING


def clashes_in_words(scope: Scope, activities: Mapping[str, ActivityState]) -> list[str]:
    """Tell what some activities clash with, as they are stored or on some of their dates."""
    if not (activities and may_clash(scope)):
        return []
    return _in_words(scope, find_clashes(scope, None, activities, {}), activities)


@contextmanager
def pointing_out_clashes(request: HttpRequest, scope: Scope, among: Q) -> Iterator[None]:
    """Warn of the clashes that the block makes for the activities that meet a condition before it."""
    if not (among and may_clash(scope)):
        yield
        return
    ids = list(Activity.objects.filter(among, scope=scope).values_list("key", flat=True))
    known = {clash.owners: clash.count for clash in _clashes_of(scope, ids).pairs}
    yield
    found = _clashes_of(scope, ids)
    made = [clash for clash in found.pairs if clash.count > known.get(clash.owners, 0)]
    for words in _in_words(scope, found._replace(pairs=made), set(ids)):
        messages.warning(request, words)


def _clashes_of(scope: Scope, ids: Collection[str]) -> Clashes:
    states = states_where(scope, "activity", Q(key__in=ids))
    return find_clashes(scope, None, {key.id: state for key, state in states.items()}, {})


def _in_words(scope: Scope, clashes: Clashes, ours: Collection[str]) -> list[str]:
    shown, names = clashes.pairs[:MAX_CLASHES_NAMED], clashes.names
    rows = activity_rows(scope, [id for clash in shown for id in clash.owners])

    def named(id: str) -> str:
        return (
            link(reverse("admin:timetable_activity_change", args=[rows[id]]), names[id])
            if id in rows
            else names[id]
        )

    lines: list[str] = [
        format_html(
            "{} clashes with {}: both have {} on {}{}.",
            *map(named, sorted(clash.owners, key=lambda id: id not in ours)),
            names.get(clash.resource, "one room"),
            period_in_words(clash.start, clash.end, scope.zone),
            ", and that is not their only overlap" if clash.count > 1 else "",
        )
        for clash in shown
    ]
    if more := len(clashes.pairs) - len(shown):
        amount = f"{'' if clashes.complete else 'at least '}{more} more clash{pluralize(more, 'es')}"
        lines.append(
            f"There {pluralize(more, 'is,are')} {amount}. Resource Booking's Clashes page lists them."
        )
    return lines
