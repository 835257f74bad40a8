"""Timetabler's terms as they are mirrored here, for series that meet only in teaching weeks."""

from datetime import date, timedelta
from typing import NamedTuple

import msgspec

from apps.booking.models import Mirror
from apps.core.models import Scope
from timetabler_bridge.states import TermState
from timetabler_bridge.terms import week_starts


class Term(NamedTuple):
    id: str
    name: str
    first_day: date
    last_day: date
    teaching_days: frozenset[date]  # All the days of its numbered weeks, but for those that are closed.

    @classmethod
    def of(cls, id: str, state: TermState) -> "Term":
        days = [start + timedelta(offset) for start in week_starts(state) for offset in range(7)]
        return cls(id, state.name, days[0], days[-1], frozenset(days) - set(state.closed))


def terms_of(scope: Scope) -> list[Term]:
    """List the terms that are not archived, the earliest first."""
    mirrors = Mirror.objects.filter(scope=scope, aggregate_type="term", state__isnull=False)
    rows = mirrors.values_list("aggregate_id", "state")
    states = {id: msgspec.convert(state, TermState) for id, state in rows}
    terms = (Term.of(id, state) for id, state in states.items() if not state.archived)
    return sorted(terms, key=lambda term: (term.first_day, term.name))
