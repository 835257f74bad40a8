"""What Timetabler's users do, as rules of the state machine."""

import uuid
from functools import partial

from hypothesis import strategies as st
from hypothesis.stateful import (
    precondition,
    rule,
)

from apps.timetable.catalogue.closures import add_closure, remove_closure
from apps.timetable.catalogue.merges import merge_entities
from apps.timetable.models import Activity, Location
from tests.protocol.campus import (
    CLOSED_HOURS,
    DAYS,
    HOURS,
    LAYOUTS,
    RESOURCES,
    activity_ids,
    any_one,
    class_ids,
    days,
    divisible,
    fates,
    hours,
    kind_of,
    lesson,
    places,
    share_keys,
    times,
    weekly,
    write_fates,
)
from tests.support import (
    OPERATOR,
    deleted,
    displace,
    location,
    write,
)
from timetabler_bridge.states import Closure, Key


class TimetablerUsers:
    @rule(id=activity_ids, place=places, day=days, hours=hours, share_key=share_keys, fates=write_fates)
    def schedule(self, id, place, day, hours, share_key, fates):
        self._write(fates, lesson(id, place, day, hours, share_key))

    @rule(which=any_one, place=st.none() | places, share_key=share_keys, fates=write_fates)
    def displace_a_booking(self, which, place, share_key, fates):
        """Teach at a booking's time, in its own rooms or in others, which may share a floor with them."""
        for one in self._booked(which)[:1]:
            state = lesson("", place, DAYS[0], HOURS[0])["state"] if place else one["state"]
            state |= {"share_key": share_key, "occurrences": one["state"]["occurrences"]}
            self._write(fates, one | {"id": "AB"[which % 2], "state": state}, displacing=True)

    @rule(id=class_ids, place=places, hours=hours, displacing=st.booleans(), fates=write_fates)
    def teach_weekly(self, id, place, hours, displacing, fates):
        """It skips nothing, so this also brings back a date that was changed or cancelled."""
        self.weekly[id] = weekly(id, place, hours)
        self._write(fates, self.weekly[id], displacing=displacing)

    @rule(
        id=class_ids,
        day=days,
        to=st.none() | st.tuples(places, days, hours),
        displacing=st.booleans(),
        fates=write_fates,
    )
    def change_or_cancel_one_date(self, id, day, to, displacing, fates):
        whole = self.weekly.get(id) or weekly(id, ["U"], HOURS[1])
        changed = lesson(f"{id}@{day}", *to) if to else deleted("activity", f"{id}@{day}")
        if to:
            self.rightful_alerts.add("class_dates_undone")  # A later write of the class may leave it out.
            changed["state"]["replaces"] = {"activity": id, "date": str(day)}
        skipping = whole | {"state": whole["state"] | {"skip": [str(day)]}}
        self._write(fates, skipping, changed, displacing=displacing)

    @rule(which=any_one, place=places, hours=hours, fates=write_fates)
    def move(self, which, place, hours, fates):
        for one in self._activities(which)[:1]:
            self._write(fates, lesson(one["id"], place, DAYS[0], hours, one["state"]["share_key"]))

    @rule(which=any_one, fates=write_fates)
    def swap(self, which, fates):
        if len(pair := self._activities(which)[:2]) == 2:
            self._write(fates, pair[0] | {"id": pair[1]["id"]}, pair[1] | {"id": pair[0]["id"]})

    @rule(which=any_one, fates=write_fates)
    def teach_jointly(self, which, fates):
        if len(pair := self._activities(which)[:2]) == 2:
            state = pair[0]["state"] | {"share_key": "joint"}
            self._write(fates, *(one | {"state": state} for one in pair))

    @rule(which=any_one, fates=write_fates)
    def flip_share_key(self, which, fates):
        for one in self._activities(which)[:1]:
            one["state"]["share_key"] = None if one["state"]["share_key"] else "joint"
            self._write(fates, one)

    @rule(which=any_one, fates=write_fates)
    def delete(self, which, fates):
        for one in self._activities(which)[:1]:
            self._write(fates, deleted("activity", one["id"]))

    @rule(id=st.sampled_from(["S", "T", "RS"]), exists=st.booleans(), fates=write_fates)
    def delete_or_restore_resource(self, id, exists, fates):
        self.edited |= set("ab")
        self._write(fates, RESOURCES[id] if exists else deleted(kind_of(id), id))

    @rule(id=divisible, which=st.integers(0, 3), fates=write_fates, displacing=st.booleans())
    def change_parts(self, id, which, fates, displacing):
        closures = Location.objects.filter(scope=self.scope, key=id).values_list("closures", flat=True)
        self._write(
            fates,
            location(id, parts=LAYOUTS[id][which], closures=closures.first() or []),
            displacing=displacing,
        )

    @rule(pair=st.sampled_from([("S", "U"), ("U", "R"), ("RS", "SU"), ("S", "RS")]), fates=write_fates)
    def merge_rooms(self, pair, fates):
        self._edit_catalogue(fates, merge_entities, kind="location", dropped=pair[0], kept=pair[1])

    @rule(id=st.sampled_from(list(RESOURCES)), day=days, hours=st.sampled_from(CLOSED_HOURS))
    def close(self, id, day, hours):
        self.closed.append({"keys": [Key(kind_of(id), id)], "closure": Closure(*times(day, hours))})
        self._edit_catalogue([], add_closure, **self.closed[-1])

    @precondition(lambda self: self.closed)
    @rule(which=any_one)
    def reopen(self, which):
        self._edit_catalogue([], remove_closure, **self.closed.pop(which % len(self.closed)))

    @precondition(lambda self: self.last_write)
    @rule(fates=fates)
    def repeat_last_write(self, fates):
        self.network.begin("write", self.last_write, fates)

    def _activities(self, first):
        """Give each activity as the change that would write it again, starting anywhere among them."""
        stored = Activity.objects.filter(scope=self.scope).order_by("key")
        states = list(stored.values("key", "name", "locations", "staff", "share_key", "occurrences"))
        changes = [{"type": "activity", "id": state.pop("key"), "state": state} for state in states]
        first %= len(changes) or 1
        return changes[first:] + changes[:first]

    def _booked(self, first):
        return [each for each in self._activities(first) if each["id"].startswith("booking:")]

    def _write(self, fates, *changes, displacing=False):
        self.edited |= {id for id in "ab" for each in changes if each["id"].startswith(f"booking:{id}/")}
        id = str(uuid.uuid4())
        if displacing:
            self.oracle.displacements.asked_for.add(id)
        self.last_write = partial(displace if displacing else write, self.scope, *changes, request_id=id)
        self.network.begin("write", self.last_write, fates)

    def _edit_catalogue(self, fates, use_case, **arguments):
        # A program's write may leave out this edit, or a changed date that a merge has rewritten.
        self.rightful_alerts |= {"catalogue_fields_cleared", "class_dates_undone"}
        self.last_write = partial(
            use_case, scope=self.scope, form_id=str(uuid.uuid4()), by=OPERATOR, **arguments
        )
        self.network.begin("write", self.last_write, fates)
