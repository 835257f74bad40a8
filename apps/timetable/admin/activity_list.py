"""The list of classes: its search and its columns, each in a fixed number of queries."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.fields.json import KT

from apps.core.db.sql import run_sql
from apps.core.models import Scope
from apps.timetable.calendar import expand_pattern, local_date
from apps.timetable.class_words import days_in_words, times_in_words
from apps.timetable.models import Activity, Location, Staff, Term
from timetabler_bridge.references import OccurrenceRef
from timetabler_bridge.resolver import Named, normalised
from timetabler_bridge.states import Pattern, Period, TermState
from timetabler_bridge.words import listed

MAX_WORDS = 12
NOTHING = Q(pk__in=[])
# Of a class's many occurrences, the first and last in each slot of the week say all that the list shows.
# They are taken month by month, so that a change of the clocks hides no local time.
WEEKLY_SLOTS = """
    SELECT activity.id, min(period.start), max(period.start), period."end" - period.start, count(*)
    FROM timetable_activity activity,
        jsonb_to_recordset(activity.occurrences) period (start timestamptz, "end" timestamptz)
    WHERE activity.id = ANY(%s::bigint[])
    GROUP BY 1, 4, to_char(period.start AT TIME ZONE 'UTC', 'YYYY-MM ID HH24:MI')
"""


class Line(NamedTuple):
    """What the list says of one class."""

    days: str
    times: str
    rooms: str
    staff: str
    term: str
    dates: str


class Known(NamedTuple):
    """A room or a person, the column of an activity that names it, and all that it is called."""

    column: str
    scope: int
    id: str
    spellings: Iterable[str]


def lines_of(rows: Sequence[Activity]) -> list[Line]:
    scopes = {row.scope_id for row in rows}

    def names(model: type[Location | Staff], ids: set[str]) -> Callable[[Activity, Iterable[str]], str]:
        found = model.objects.filter(scope__in=scopes, key__in=ids).values_list("scope", "key", "name")
        known = {(scope, id): name for scope, id, name in found}
        return lambda row, ids: listed(known.get((row.scope_id, id), id) for id in ids)

    rooms = names(Location, {id for row in rows for id in row.locations})
    staff = names(Staff, {id for row in rows for id in row.staff})
    terms = {
        (term.scope_id, term.key): msgspec.convert(term, TermState, from_attributes=True)
        for term in Term.objects.filter(scope__in=scopes, key__in={row.term for row in rows})
    }
    changed_dates = Activity.objects.filter(
        scope__in=scopes, replaces__isnull=False, replaces__activity__in=[row.key for row in rows if row.skip]
    )
    changed = Counter(changed_dates.values_list("scope", KT("replaces__activity")))
    samples: dict[int, list[Period]] = defaultdict(list)
    held: Counter[int] = Counter()
    for pk, first, last, length, count in run_sql(WEEKLY_SLOTS, [[row.pk for row in rows]]):
        samples[pk] += (Period(start, start + length) for start in (first, last))
        held[pk] += count

    def line(row: Activity) -> Line:
        pattern, zone = row.pattern and msgspec.convert(row.pattern, Pattern), row.scope.zone
        term = terms.get((row.scope_id, row.term or ""))
        periods = [*samples[row.pk], *msgspec.convert(row.skipped, list[Period])]
        if pattern and term and row.skip:
            periods = expand_pattern(pattern, term, zone)
        skipped = set(row.skip) & {local_date(period, zone) for period in periods}
        moved = changed[row.scope_id, row.key]
        count = held[row.pk] + moved
        notes = ((moved, "changed"), (len(skipped) - moved, "cancelled"))
        exceptions = ", ".join(f"{number} {what}" for number, what in notes if number)
        note = "a booking" if OccurrenceRef.matches(row.key) else exceptions
        return Line(
            days_in_words(pattern, periods, zone),
            times_in_words(pattern, periods, zone),
            rooms(row, row.locations),
            staff(row, row.staff),
            term.name if term else "",
            f"{count} ({note})" if note else str(count),
        )

    return list(map(line, rows))


def without_changed_dates(rows: QuerySet[Activity]) -> QuerySet[Activity]:
    """One whose class is missing, which only damage can cause, stays in sight so that it can be deleted."""
    classes = Activity.objects.filter(scope=OuterRef("scope"), key=OuterRef("its_class"))
    return rows.annotate(its_class=KT("replaces__activity")).filter(
        Q(replaces__isnull=True) | ~Exists(classes)
    )


def search_classes(rows: QuerySet[Activity], scopes: QuerySet[Scope], typed: str) -> QuerySet[Activity]:
    """Keep the classes that have each word in their name, id, term, rooms or staff, on any of their dates.

    A search that is all of what a room or person is called means that one: "Room 1" is not also Room 10.
    """
    known, phrase = _known(scopes), normalised(typed)
    if exact := [each for each in known if phrase in each.spellings]:
        return rows.filter(_using(exact) | Q(key=typed.strip()) | _named(typed))
    for word in typed.split()[:MAX_WORDS]:
        part = normalised(word)
        users = _using(each for each in known if part and any(part in text for text in each.spellings))
        terms = Term.objects.filter(scope=OuterRef("scope"), key=OuterRef("term"), name__icontains=word)
        rows = rows.filter(
            users | Exists(terms) | Q(name__icontains=word) | Q(key__icontains=word) | Q(term__icontains=word)
        )
    return rows


def _named(typed: str) -> Q:
    """Match a name that has the words in it, whole and in order."""
    return Q(name__iregex=rf"(^|\W){re.escape(' '.join(typed.split()))}($|\W)")


def _known(scopes: QuerySet[Scope]) -> list[Known]:
    rooms = Location.objects.filter(scope__in=scopes).values_list(
        "scope", "key", "name", "aliases", "building"
    )
    staff = Staff.objects.filter(scope__in=scopes).values_list("scope", "key", "name", "aliases")
    return [
        Known(column, scope, id, Named.of(id, name, *others).spellings)
        for column, found in (("locations", rooms), ("staff", staff))
        for scope, id, name, *others in found
    ]


def _using(resources: Iterable[Known]) -> Q:
    ids = defaultdict(list)
    for each in resources:
        ids[each.scope, each.column].append(each.id)
    uses = NOTHING
    for (scope, column), found in ids.items():
        uses |= Q(scope=scope, **{f"{column}__overlap": found})
    changed = Activity.objects.filter(uses, scope=OuterRef("scope"), replaces__isnull=False)
    return uses | Q(Exists(changed.alias(whole=KT("replaces__activity")).filter(whole=OuterRef("key"))))
