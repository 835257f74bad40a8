"""Finding the activities and terms whose present state the outbox lacks. Nothing here writes or locks."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models.fields.json import KT

from apps.core.errors import Invalid, NotFound
from apps.core.models import Scope
from apps.outbox.capture import Head
from apps.timetable.backfill.batches import current_states, stored_keys, vanished_keys
from apps.timetable.models import Activity
from apps.timetable.queries import read_heads
from apps.timetable.storage import MODELS
from timetabler_bridge.states import Key, State
from timetabler_bridge.wire import digest

PAGE_SIZE = 500
NEVER_CAPTURED = Head(version=0, sequence=0, state_hash="", deleted=False)


@dataclass(frozen=True)
class Selection:
    """A term's activities, those with no term, or those `deleted` without capture; within a range of ids."""

    term: str | None = None
    deleted: bool = False
    from_id: str | None = None
    to_id: str | None = None

    def keys(self, scope: Scope) -> list[Key]:
        """List the terms that the selection names, whatever its range, and then its activities."""
        if self.deleted:
            terms, keys = vanished_keys(scope, "term"), vanished_keys(scope, "activity")
        else:
            terms = stored_keys(scope, "term", key=self.term)
            keys = [key for key, term in _terms_of_activities(scope).items() if term == self.term]
            if self.term is not None and not (terms or keys):
                raise NotFound(f"There is no term {self.term!r}.")
        if self.from_id and self.to_id and _natural(self.from_id) > _natural(self.to_id):
            raise Invalid("from-id", "Comes after --to-id")
        return sorted(terms) + sorted(filter(self._in_range, keys), key=lambda key: _natural(key.id))

    def _in_range(self, key: Key) -> bool:
        return _natural(self.from_id or key.id) <= _natural(key.id) <= _natural(self.to_id or key.id)


class Uncaptured(NamedTuple):
    key: Key
    head: Head
    state: State | None


def is_behind(head: Head, state: State | None) -> bool:
    """Say whether the outbox lacks a state. It needs no word of what came and went without capture."""
    return bool(head.version or state) and head.state_hash != digest(state)


def uncaptured(scope: Scope, keys: Sequence[Key]) -> Iterator[Uncaptured]:
    """Yield, in the order given, the aggregates whose row differs from what was last captured."""
    for start in range(0, len(keys), PAGE_SIZE):
        page = keys[start : start + PAGE_SIZE]
        heads, states = read_heads(scope, page), current_states(scope, page)
        for key in page:
            head, state = heads.get(key, NEVER_CAPTURED), states.get(key)
            if is_behind(head, state):
                yield Uncaptured(key, head, state)


def survey(scope: Scope) -> dict[str, object]:
    """Count what each selection has left to backfill. With a total of 0, nothing is."""
    term_of = {key: key.id for key in stored_keys(scope, "term")} | _terms_of_activities(scope)
    terms = Counter(term_of[key] for key, _, state in uncaptured(scope, list(term_of)) if state)
    deleted = len(Selection(deleted=True).keys(scope))
    return {
        "total": terms.total() + deleted,
        "no_term": terms.pop(None, 0),
        "terms": dict(sorted(terms.items())),
        "deleted": deleted,
    }


def count_uncaptured(scope: Scope) -> int:
    """Count all that the mirror cannot know of. A room matters too, since it says whether it is exclusive."""
    keys = [key for kind in MODELS for key in stored_keys(scope, kind) + vanished_keys(scope, kind)]
    return sum(1 for _ in uncaptured(scope, keys))


def _terms_of_activities(scope: Scope) -> dict[Key, str | None]:
    """A changed date goes with its class, which would otherwise reach the mirror with that date missing."""
    rows = Activity.objects.filter(scope=scope).values_list("key", "term", KT("replaces__activity"))
    own = {id: term for id, term, _ in rows}
    return {Key("activity", id): own.get(its_class, term) for id, term, its_class in rows}


def _natural(id: str) -> tuple[list[int | str], str]:
    """Order ids as people do, with A9 before A10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", id))], id
