"""Planning a change that names only what changes, for all of a booking's dates or for those from one on."""

from bisect import bisect_left
from datetime import date
from functools import cached_property

from msgspec import UNSET
from msgspec.structs import asdict, replace

from apps.booking.aggregate import BookingAggregate, resources_in
from apps.booking.bodies import BookingPatch
from apps.booking.planning.own_changes import ResourceLists
from apps.booking.planning.plans import PATCH, Plan, check_resources, finished, first_affected
from apps.booking.planning.retiming import counterparts, retimed, round_of
from apps.booking.queries import archived_flags
from apps.booking.slots import Particulars, Skipped, Slot, Wanted
from apps.booking.storage import cancelled_dates
from apps.core.errors import Invalid
from apps.core.models import Scope

TIMING = ("start", "end", "rrule")
PARTICULARS = Particulars.__struct_fields__


def plan_patching(scope: Scope, aggregate: BookingAggregate, patch: BookingPatch) -> Plan:
    """Only the dates that come to differ are wanted, so nothing about the others can refuse the request."""
    if not (patch.given(*TIMING, *PARTICULARS, "skip") or patch.bring_back):
        return Plan(PATCH, {})
    return finished(aggregate, _Patching(scope, aggregate, patch).plan())


class _Patching:
    def __init__(self, scope: Scope, aggregate: BookingAggregate, patch: BookingPatch) -> None:
        self.scope, self.aggregate, self.patch = scope, aggregate, patch
        self.old, self.held = aggregate.series, aggregate.expected()
        if not self.old.rrule and (day := min(self.old.periods)) in self.held:
            self.old = self.old.as_single(day, self.held[day])
        old, self.is_retimed = self.old, bool(patch.given(*TIMING))
        self.revives = patch.bring_back or (not self.held and bool(patch.given(*TIMING, "resources")))
        # New times may begin a little before `from`, or well after it. The rest of the change begins there.
        self.since = first_affected(scope, aggregate, patch.from_ or None, extends=self.is_retimed)
        new = old
        if self.is_retimed:
            new, timed_since = retimed(old, patch, self.since, scope.zone)
            self.since = min(self.since, timed_since)
        self.new = replace(new, earlier={}, skipped={})
        self.gone = old.periods.keys() - new.periods.keys()
        come = new.periods.keys() - old.periods.keys() - self.held.keys()
        self.was = counterparts(self.gone, come, old.rrule or new.rrule)
        in_use = resources_in({**self.held}).union(
            old.resources, *(each.resources for each in old.earlier.values())
        )
        if patch.resources is not UNSET:
            check_resources(scope, aggregate, patch.resources, in_use)
        self.lists = ResourceLists(scope, in_use | set(patch.resources or ()))

    def plan(self) -> Plan:
        self._give_particulars()
        final = {day: self._slot_on(day) for day in sorted(self.new.periods.keys() | self._strays)}
        if self.patch.skip and not any(final.values()):
            raise Invalid("skip", "Leaves no date to book")
        wanted: Wanted = dict.fromkeys(self.gone & self.aggregate.possibly_held())
        wanted |= {day: slot for day, slot in final.items() if slot != self.held.get(day)}
        # This definition builds on those of the open requests, so it must hold even if they are turned down.
        wanted |= {day: final.get(day) for day in self.aggregate.being_redefined()}
        self._check_newly_taken(wanted)
        known = self.old.periods.keys() | self.new.skipped.keys()
        carried = [day for day, slot in final.items() if not slot and day not in known]
        action = "reactivate" if not self.held and any(wanted.values()) else PATCH
        return Plan(action, wanted, self.new, self.is_retimed or self.revives, self.was, carried)

    @cached_property
    def _strays(self) -> set[date]:
        """Give the dates that hold something though no rule gives them, as when Timetabler revives one."""
        return self.held.keys() - self.old.periods.keys()

    @cached_property
    def _cancelled(self) -> set[date]:
        return cancelled_dates(self.aggregate.booking, in_runs=not self.patch.bring_back)

    def _give_particulars(self) -> None:
        old, new, days = self.old, self.new, sorted(self.old.periods)

        def nearest(day: date) -> Particulars:
            index = bisect_left(days, day)
            return old.particulars_on(days[index]) if index < len(days) else old.particulars

        seen = nearest(self.patch.from_) if self.patch.from_ else old.particulars

        def changed(before: Particulars) -> Particulars:
            after = replace(before, **self.patch.given(*PARTICULARS))
            if self.patch.resources is not UNSET:
                named = sorted(self.patch.resources)
                after.resources = self.lists.changed_alike(before.resources, seen.resources, named)
            return after

        latest = changed(old.particulars)
        for name, value in asdict(latest).items():
            setattr(new, name, value)
        for day in new.periods.keys() | self._strays:
            before = old.particulars_on(day) if day in self._strays else nearest(self.was.get(day, day))
            if (after := changed(before) if day >= self.since else before) != latest:
                new.earlier[day] = after

    def _slot_on(self, day: date) -> Slot | None:
        """Decide what a date is to hold, and note it in the new definition if it is left out."""
        source, skip = self.was.get(day, day), self.patch.skip
        held, skipped = self.held.get(source), self.old.skipped.get(source)
        if day >= self.since and skip is not UNSET:
            if day in skip:
                self.new.skipped[day] = (source == day and not held and skipped) or Skipped()
                return None
            if skipped and not held and source not in self._cancelled and (self.held or self.revives):
                return self._fresh(day)
        if held:
            return held if day < self.since else self._followed(day, source, held)
        if skipped:
            self.new.skipped[day] = skipped if source == day else Skipped()
            return None
        return self._fresh(day) if day >= self.since and self._is_booked(day, source) else None

    def _is_booked(self, day: date, source: date) -> bool:
        """Say whether a date that holds nothing, and is not skipped, is to hold something now."""
        if self.revives and not self.old.rrule:
            return True
        if source in self.old.periods:
            return self.revives and source not in self._cancelled
        return day not in self._cancelled and round_of(day, self.old.rrule) not in self._cancelled_end

    @cached_property
    def _cancelled_end(self) -> set[date]:
        """Give the weeks, months or years after the last date that was not cancelled."""
        rule, days = self.old.rrule, self.old.periods.keys() - self.old.skipped.keys()
        last = round_of(max((days - self._cancelled) | self.held.keys(), default=date.min), rule)
        return {each for day in days if (each := round_of(day, rule)) > last}

    def _fresh(self, day: date) -> Slot:
        slot = self.new.slot(day)
        # One that has been deleted is left in, for the check of what is newly taken to name.
        current = self.lists.current(slot.resources)
        return replace(slot, resources=current if len(current) == len(slot.resources) else slot.resources)

    def _followed(self, day: date, source: date, held: Slot) -> Slot:
        before, after = self.old.particulars_on(source), self.new.particulars_on(day)
        lost_room = self.aggregate.has_lost_room(source)
        slot = self.lists.followed(held, before.resources, after.resources, lost_room=lost_room)
        if held.title == before.title:
            slot = replace(slot, title=after.title)
        if source in self.old.periods and held.period == self.old.slot(source).period:
            return slot.during(self.new.slot(day).period)
        if before.margins != after.margins:
            return slot.during(after.margins.around(before.margins.inside(held.period)))
        return replace(slot)

    def _check_newly_taken(self, wanted: Wanted) -> None:
        """A date may keep a resource that has been archived, but no other date may take it."""
        taken: set[str] = set()
        for day, slot in wanted.items():
            held = self.held.get(day)
            taken |= set(slot.resources if slot else ()) - set(held.resources if held else ())
        archived = archived_flags(self.scope, taken) if taken else {}
        for key in sorted(taken):
            if archived.get(key, True):
                why = "is archived" if key in archived else "has been deleted"
                raise Invalid("resources", f"{key} {why}, so no more dates can be given it")
