"""A run's working notes. PostgreSQL keeps them, so memory does not grow with the timetable.

The tables are temporary: they write no log, and go with the connection if the process dies.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from django.db import Error
from django.db.models import Case, QuerySet, TextField, Value, When
from django.db.models.functions import Concat

from apps.booking.models import Mirror
from apps.booking.queries import mirrored_allocations
from apps.core.db.sql import run_sql
from apps.core.models import Scope
from apps.reconciliation.comparison import BATCH_AGGREGATES, Fact, mirrored_resources
from timetabler_bridge.references import ActivityRef, OccurrenceRef

OWNER_AS_NAME = Case(
    When(owner__startswith=OccurrenceRef.prefix, then=Concat(Value(ActivityRef.prefix), "owner")),
    default="owner",
    output_field=TextField(),
)
DROP = "DROP TABLE IF EXISTS pg_temp.seen, pg_temp.suspects, pg_temp.owners"
CREATE = """
    CREATE TEMPORARY TABLE seen (name text);
    CREATE TEMPORARY TABLE owners (name text PRIMARY KEY);
    CREATE TEMPORARY TABLE suspects (batch serial PRIMARY KEY, facts text)
"""
SUSPECT_UNSEEN = """
    INSERT INTO suspects (facts)
    SELECT json_agg(json_build_array(name)) FROM (
        SELECT name, (row_number() OVER () - 1) / {size} AS batch
        FROM (({held}) EXCEPT SELECT name FROM seen) unseen (name)
    ) numbered GROUP BY batch
"""


class Worksheet:
    def note(self, seen: Sequence[Fact], suspects: Sequence[Fact]) -> None:
        run_sql("INSERT INTO seen SELECT unnest(%s::text[])", [[fact.name for fact in seen]])
        if suspects:
            run_sql("INSERT INTO suspects (facts) VALUES (%s)", [msgspec.json.encode(suspects).decode()])

    def suspect_unseen(self, scope: Scope) -> None:
        """Suspect all that this side holds of Timetabler's under a name that has not been noted."""
        name = Concat("aggregate_type", Value(":"), "aggregate_id", output_field=TextField())
        names = Mirror.objects.filter(scope=scope).values_list(name)
        projected = (
            mirrored_resources(scope).values_list("key"),
            mirrored_allocations(scope).values_list(OWNER_AS_NAME),
        )
        held, parameters = names.union(*projected).query.sql_with_params()
        run_sql(SUSPECT_UNSEEN.format(size=BATCH_AGGREGATES, held=held), parameters)

    def suspects(self) -> Iterator[list[Fact]]:
        batch = 1
        while rows := run_sql("SELECT facts FROM suspects WHERE batch = %s", [batch]):
            yield msgspec.json.decode(rows[0][0], type=list[Fact])
            batch += 1

    def note_owners(self, names: list[str]) -> None:
        run_sql("INSERT INTO owners SELECT unnest(%s::text[]) ON CONFLICT DO NOTHING", [names])

    def note_owners_of(self, names: QuerySet[Any, Any]) -> None:
        select, parameters = names.query.sql_with_params()
        run_sql(f"INSERT INTO owners ({select}) ON CONFLICT DO NOTHING", parameters)

    def owners(self, size: int) -> Iterator[list[str]]:
        following, after = "SELECT name FROM owners WHERE name > %s ORDER BY name LIMIT %s", ""
        while rows := run_sql(following, [after, size]):
            yield [name for (name,) in rows]
            after = rows[-1][0]


@contextmanager
def open_worksheet() -> Iterator[Worksheet]:
    run_sql(f"{DROP}; {CREATE}")
    try:
        yield Worksheet()
    finally:
        with suppress(Error):  # A lost connection took the tables with it.
            run_sql(DROP)
