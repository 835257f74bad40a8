"""Edits that were made here, in the console or through the API, and what a file would do to them.

The row that each class was last imported from is kept. What differs from that row was edited here.
"""

from collections.abc import Iterable, Iterator, Mapping

import msgspec
from django.db.models import Exists, OuterRef
from msgspec.structs import replace

from apps.core.db.rows import upsert
from apps.core.models import Scope, Side
from apps.outbox.capture import Head
from apps.outbox.models import ChangeSet, MemberEntry
from apps.timetable.catalogue.queries import resolver
from apps.timetable.imports.descriptions import Describer
from apps.timetable.imports.reports import Undone
from apps.timetable.models import ImportedRow, Origin, Term
from apps.timetable.queries import captured_aggregates, last_members
from apps.timetable.write.changed_dates import CarriedOver, replaced_date
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.resolver import Resolver
from timetabler_bridge.states import ActivityState, Key, as_json

Rows = Mapping[str, ActivityState]


def as_row(state: ActivityState) -> ActivityState:
    """Leave out what no row says: the dates changed one by one, and those that a term gives a pattern."""
    if state.pattern:
        return replace(state, occurrences=[], skip=[])
    return replace(
        state, occurrences=sorted([*state.occurrences, *(state.skipped or ())]), skip=[], skipped=[]
    )


def imported_rows(scope: Scope, source: str) -> dict[str, ActivityState]:
    rows = ImportedRow.objects.filter(scope=scope, source=source).values_list("key", "state")
    return {id: msgspec.convert(state, ActivityState) for id, state in rows}


def rows_in_history(scope: Scope, source: str) -> dict[str, ActivityState]:
    """For a source whose rows were not kept, find how an import last wrote each class edited since."""
    side = {"scope": scope, "side": Side.TIMETABLER}
    is_import = Exists(ChangeSet.objects.filter(**side, sequence=OuterRef("sequence"), origin=Origin.IMPORT))
    classes = captured_aggregates(scope, "activity").filter(aggregate_id__startswith=f"{source}/")
    edited = list(classes.exclude(is_import).values_list("aggregate_id", flat=True))
    entries = MemberEntry.objects.filter(
        is_import, **side, aggregate_type="activity", aggregate_id__in=edited
    )
    heads = {
        Key("activity", entry.aggregate_id): Head(entry.version, entry.sequence, "", deleted=False)
        for entry in entries.order_by("version")
    }
    states = {key.id: member.state for key, member in last_members(scope, heads).items() if member.state}
    return {id: as_row(msgspec.convert(state, ActivityState)) for id, state in states.items()}


def remember_rows(scope: Scope, source: str, rows: Mapping[str, ActivityState | None]) -> None:
    """Keep the rows that some classes now follow. None forgets one."""
    if gone := [id for id, row in rows.items() if row is None]:
        ImportedRow.objects.filter(scope=scope, source=source, key__in=gone).delete()
    kept = (
        ImportedRow(scope_id=scope.pk, source=source, key=id, state=as_json(row))
        for id, row in rows.items()
        if row
    )
    upsert(ImportedRow, kept, key=["scope", "source", "key"], update=["state"])


def after_merges(scope: Scope, imported: Rows, stored: Rows) -> dict[str, ActivityState]:
    """Give rows in the ids that their rooms, staff and term have now. A merge is no edit to a class."""
    differing = {id: row for id, row in imported.items() if id not in stored or as_row(stored[id]) != row}
    if not differing:
        return dict(imported)
    rooms, people = resolver(scope, "location"), resolver(scope, "staff")
    terms = {None, *Term.objects.filter(scope=scope).values_list("key", flat=True)}
    return dict(imported) | {
        id: replace(
            row,
            locations=_current(row.locations, rooms),
            staff=_current(row.staff, people),
            term=row.term if row.term in terms else stored.get(id, row).term,
        )
        for id, row in differing.items()
    }


def undone_edits(
    scope: Scope,
    written: Iterable[str],
    imported: Rows,
    before: Rows,
    after: Rows,
    carried: Mapping[str, CarriedOver],
    places: Mapping[str, str],
) -> list[Undone]:
    """List the edits that are lost when some classes go from `before` to `after`."""
    words, undone = Describer(scope), list[Undone]()
    for id in sorted(written):
        place, stored = places.get(id, ""), before.get(id)
        # Where no row is remembered, only the dates that were changed one by one are known to be edits.
        if row := imported.get(id) or (stored and as_row(stored)):
            undone += _undone_edit(id, place, row, stored, after.get(id), words)
        if id in carried:
            undone += _dropped_dates(id, place, carried[id], words)
    return undone


def is_edited(seen: ActivityState | None, stored: ActivityState | None) -> bool:
    """Say whether a class itself differs from how it was seen. An edit to its term is not one to it."""
    was, now = (state and (as_row(state), state.skip) for state in (seen, stored))
    return was != now


def _undone_edit(
    id: str,
    place: str,
    imported: ActivityState,
    stored: ActivityState | None,
    new: ActivityState | None,
    words: Describer,
) -> Iterator[Undone]:
    """Tell of it if writing `new` loses an edit to the class itself."""
    if stored is None:
        if new:
            detail = f"was deleted here, and the file brings it back: {words.outline(new)}"
            yield Undone(place, id, new.name, "brought_back", detail)
        return
    edited = _differing(imported, as_row(stored))
    if new is None:
        if edited or stored.skip:
            detail = f"was changed here, and the file removes it: {words.outline(stored)}"
            yield Undone(place, id, stored.name, "removed", detail)
    elif lost := edited & _differing(as_row(stored), as_row(new)):
        again = "again" if lost & _differing(imported, as_row(new)) else "back"
        detail = "was changed here, and the file changes it {}. Here: {}. In the file: {}"
        yield Undone(
            place, id, stored.name, "changed_back", detail.format(again, *words.contrast(stored, new))
        )


def _dropped_dates(id: str, place: str, carried: CarriedOver, words: Describer) -> Iterator[Undone]:
    changed = {replaced_date(state): state for state in carried.dropped.values()}
    for day in carried.lost_dates:
        edit = f"changed here ({words.outline(changed[day])})" if day in changed else "cancelled here"
        detail = f"had {day_in_words(day)} {edit}. The file no longer has that date, so the exception goes"
        yield Undone(place, id, carried.state.name, "date_dropped", detail)


def _current(ids: Iterable[str], names: Resolver) -> list[str]:
    return sorted({found[0].id if (found := names.candidates(id)) else id for id in ids})


def _differing(one: ActivityState, other: ActivityState) -> set[str]:
    return {name for name in one.__struct_fields__ if getattr(one, name) != getattr(other, name)}
