"""Timetabler's side of the console's shared forms."""

import uuid
from collections.abc import Collection
from typing import Any

from django.db.models import Q
from django.http import Http404
from django.template.defaultfilters import pluralize
from django.urls import reverse

from apps.core.admin.actions import Call
from apps.core.admin.catalogue.base import Catalogue, scope_of
from apps.core.admin.pickers import Choices
from apps.core.models import Scope
from apps.timetable.catalogue.closures import add_closure, remove_closure
from apps.timetable.catalogue.merges import merge_entities
from apps.timetable.catalogue.queries import floor_plan, location_ids
from apps.timetable.forms.clash_notices import pointing_out_clashes
from apps.timetable.models import Activity
from apps.timetable.storage import MODELS, ids_by_type, load_states
from apps.timetable.write.edits import edit_entity
from timetabler_bridge.changes import Change
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.references import OccurrenceRef, owner_of
from timetabler_bridge.states import STATE_TYPES, Closure, Key, LocationState, State, TermState, as_json

USES = {"location": "locations__contains", "staff": "staff__contains", "term": "term__in"}


class Entities(Catalogue):
    def __init__(self, kind: Any, noun: str) -> None:
        self.kind, self.noun, self.shape = kind, noun, STATE_TYPES[kind]

    def reference(self, key: str) -> str:
        return str(Key(self.kind, key))

    def key_of(self, reference: str) -> str:
        return reference.partition(":")[2]

    def key_for(self, id: str) -> str:
        return id

    def choices(self, scope: Scope) -> Choices:
        address = reverse(f"admin:timetable_{self.kind}_search", query={"scope": scope.key})
        return Choices(MODELS[self.kind].objects.filter(scope=scope), self.noun, address)

    def names(self, scope: Scope, references: Collection[str]) -> dict[str, str]:
        keys = (
            Key("activity", each) if OccurrenceRef.matches(each) else Key(*each.partition(":")[::2])
            for each in references
        )
        return {
            owner_of(id) if kind == "activity" else str(Key(kind, id)): name
            for kind, ids in ids_by_type(key for key in keys if key.type in MODELS).items()
            for id, name in MODELS[kind].objects.filter(scope=scope, key__in=ids).values_list("key", "name")
        }

    def state_of(self, row: Any) -> State:
        key = Key(self.kind, row.key)
        if state := load_states(row.scope, [key]).get(key):
            return state
        raise Http404

    def users_of(self, row: Any) -> str:
        count = Activity.objects.filter(scope=row.scope, **{USES[self.kind]: [row.key]}).count()
        return f"{count} activit{pluralize(count, 'y,ies')}" if count else ""

    def save(self, call: Call, id: str, state: State) -> None:
        with pointing_out_clashes(call.request, scope_of(call), self._moved_by_saving(call.row, state)):
            submit(call, parse_value({"type": self.kind, "id": id, "state": as_json(state)}, Change))

    def merge(self, call: Call, dropped: str, kept: str) -> None:
        scope = scope_of(call)
        with pointing_out_clashes(call.request, scope, self._using(scope, dropped, kept)):
            merge_entities(
                kind=self.kind, dropped=dropped, kept=kept, seen=call.values["seen"], **_asked(call)
            )

    def set_closure(self, call: Call, ids: Collection[str], closure: Closure, *, present: bool) -> None:
        keys = [Key(self.kind, id) for id in ids]
        # A new request each time: the closure may have been removed since this form was last sent.
        asked: dict[str, Any] = _asked(call) | {"form_id": str(uuid.uuid4())}
        (add_closure if present else remove_closure)(keys=keys, closure=closure, **asked)

    def _moved_by_saving(self, row: Any, state: State) -> Q:
        """Select the activities to which an edit could give other times or other floor."""
        if not row:
            return Q()
        if isinstance(state, TermState):
            same = (row.first_day, row.breaks, row.closed) == (state.first_day, state.breaks, state.closed)
            return Q() if same else Q(term=row.key)
        if isinstance(state, LocationState):
            same = (set(row.parts), row.exclusive) == (set(state.parts or ()), state.exclusive)
            return Q() if same else self._using(row.scope, row.key)
        return Q()

    def _using(self, scope: Scope, *ids: str) -> Q:
        """Select the activities that use some people, or some rooms or those above them."""
        if self.kind == "location":
            return Q(locations__overlap=location_ids(floor_plan(scope).containing(*map(self.reference, ids))))
        return Q(staff__overlap=list(ids)) if self.kind == "staff" else Q()


ROOMS, STAFF = Entities("location", "room"), Entities("staff", "person")
TERMS, ACTIVITIES = Entities("term", "term"), Entities("activity", "activity")


def submit(call: Call, change: Change) -> None:
    edit_entity(change=change, seen=call.values["seen"] if call.row else "", **_asked(call))


def _asked(call: Call) -> dict[str, Any]:
    return {"scope": scope_of(call), "form_id": call.values["form_id"], "by": call.by}
