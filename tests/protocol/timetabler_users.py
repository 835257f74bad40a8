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
    LAYOUTS,
    RESOURCES,
    activity_ids,
    any_one,
    days,
    divisible,
    fates,
    hours,
    kind_of,
    lesson,
    places,
    share_keys,
    times,
    write_fates,
)
from tests.support import (
    OPERATOR,
    deleted,
    location,
    write,
)
from timetabler_bridge.states import Closure, Key


class TimetablerUsers:
    @rule(id=activity_ids, place=places, day=days, hours=hours, share_key=share_keys, fates=write_fates)
    def schedule(self, id, place, day, hours, share_key, fates):
        self._write(fates, lesson(id, place, day, hours, share_key))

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

    @rule(id=divisible, which=st.integers(0, 3), fates=write_fates)
    def change_parts(self, id, which, fates):
        closures = Location.objects.filter(scope=self.scope, key=id).values_list("closures", flat=True)
        self._write(fates, location(id, parts=LAYOUTS[id][which], closures=closures.first() or []))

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

    def _write(self, fates, *changes):
        self.edited |= {id for id in "ab" for each in changes if each["id"].startswith(f"booking:{id}/")}
        self.last_write = partial(write, self.scope, *changes, request_id=str(uuid.uuid4()))
        self.network.begin("write", self.last_write, fates)

    def _edit_catalogue(self, fates, use_case, **arguments):
        self.rightful_alerts.add("catalogue_fields_cleared")  # A program's write may leave this edit out.
        self.last_write = partial(
            use_case, scope=self.scope, form_id=str(uuid.uuid4()), by=OPERATOR, **arguments
        )
        self.network.begin("write", self.last_write, fates)
