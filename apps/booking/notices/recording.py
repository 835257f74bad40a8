"""Turning edits made in Timetabler into notices, in the transaction that applies them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date

import msgspec
from msgspec.structs import replace

from apps.booking.aggregate import BookingAggregate
from apps.booking.catalogue.queries import current_keys
from apps.booking.models import Booking, Resource
from apps.booking.notices.models import DateChange, Described, Notice
from apps.booking.owner_titles import owner_titles
from apps.booking.slots import Slot
from apps.core.db.sql import require_transaction
from apps.core.models import Scope
from timetabler_bridge.references import LocationRef

Kind = Notice.Kind


def rooms_in(slot: Slot) -> set[str]:
    return set(filter(LocationRef.matches, slot.resources))


class NewNotices:
    """Gathers changes to dates into one notice for each booking, version and kind."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._dates: dict[tuple[Booking, int, str], list[DateChange]] = defaultdict(list)
        self._merged: dict[tuple[str, ...], list[str]] = {}

    def note(self, aggregate: BookingAggregate, day: date, after: Slot | None, taken_by: str) -> str | None:
        """Take a change that is about to use up the booking's next version. Give its kind, if it has one."""
        if (before := aggregate.acknowledged(day)) is None:
            return None
        kind = self._kind(before, after) if after else Kind.DISPLACED if taken_by else Kind.CANCELLED
        # Deleting a room changes every booking that it ever had. Nobody needs to hear of those that are over.
        if kind and (taken_by or max(before.end, (after or before).end) > self.scope.now()):
            change = DateChange(day, before, after, taken_by, margins=aggregate.margins_held(day))
            self._dates[aggregate.booking, aggregate.booking.version + 1, kind].append(change)
        return kind

    def save(self, deleted: Sequence[Resource]) -> None:
        """`deleted` are resources that have just gone, and whose names would be lost."""
        require_transaction()
        if not (changes := [change for dates in self._dates.values() for change in dates]):
            return
        takers = owner_titles(self.scope, {each.taken_by for each in changes if each.taken_by})
        for change in changes:
            if (taker := takers.get(change.taken_by)) and taker.mirror:
                change.taker = taker.title
        stored = Resource.objects.filter(scope=self.scope, key__in=_resources_in(changes)).defer("closures")
        known = {
            row.key: msgspec.convert(row, Described, from_attributes=True) for row in (*deleted, *stored)
        }
        Notice.objects.bulk_create(
            Notice(
                scope=self.scope,
                booking=booking,
                version=version,
                kind=kind,
                dates=msgspec.to_builtins(sorted(dates, key=lambda each: each.day)),
                resources=msgspec.to_builtins(
                    {key: known[key] for key in known.keys() & _resources_in(dates)}
                ),
            )
            for (booking, version, kind), dates in self._dates.items()
        )

    def _kind(self, before: Slot, after: Slot) -> str | None:
        """A new title or share key changes nothing for those who come. Nor does a merge: it is one room."""
        if before.resources != after.resources:
            if (keys := tuple(before.resources)) not in self._merged:
                self._merged[keys] = current_keys(self.scope, keys)
            before = replace(before, resources=self._merged[keys])
        if rooms_in(after) < rooms_in(before):
            return Kind.ROOM_LOST
        return Kind.MOVED if (after.period, after.resources) != (before.period, before.resources) else None


def _resources_in(changes: Iterable[DateChange]) -> set[str]:
    return {key for each in changes for slot in (each.before, each.after) if slot for key in slot.resources}
