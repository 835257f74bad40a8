"""Noticing that a file belongs to another term than its source does."""

from collections.abc import Iterable, Mapping
from datetime import date

from apps.core.models import Scope
from apps.timetable.models import Term
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.states import ActivityState

ANOTHER_TERM_DAYS = 28  # Between the last date of one and the first of the other.


def other_term_warnings(
    scope: Scope,
    before: Mapping[str, ActivityState],
    rows: Mapping[str, ActivityState],
    first_day: date | None,
) -> list[str]:
    """Warn if the file looks like another term's, by its first day or because no date of the two overlaps."""
    terms = Term.objects.filter(scope=scope, key__in={state.term for state in before.values() if state.term})
    earlier = sorted(set(terms.values_list("first_day", flat=True)))
    old, new = (_span(states.values(), scope) for states in (before, rows))
    if not (old and new):
        return []
    if first_day and earlier and first_day not in earlier:
        cause = f"The first day was {day_in_words(earlier[0])} and is now {day_in_words(first_day)}"
    elif max((new[0] - old[1]).days, (old[0] - new[1]).days) > ANOTHER_TERM_DAYS:
        cause = "The file's dates are far from this source's"
    else:
        return []
    was, now = (" to ".join(map(day_in_words, span)) for span in (old, new))
    advice = "If this is another term, import it as a new source"
    return [f"{cause}. Classes ran from {was}, and the file has them from {now}. {advice}"]


def _span(states: Iterable[ActivityState], scope: Scope) -> list[date]:
    starts = [each.start for state in states for each in state.occurrences[:1] + state.occurrences[-1:]]
    return [scope.day_of(min(starts)), scope.day_of(max(starts))] if starts else []
