"""Loading and storing model instances on hot paths, where building the ORM's SQL costs more than running it.

Any number of rows go to PostgreSQL as one JSON document, so each statement has one text and one plan.
"""

import functools
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, models
from django.db.models.expressions import DatabaseDefault

from apps.core.db.sql import JsonRows, run_prepared

M = TypeVar("M", bound=models.Model)


def load_rows(model: type[M], statement: str, parameters: Any) -> list[M]:
    """Load the rows that a statement returns. `{columns}` in it is all the model's, none of them JSON."""
    names = _all_columns(model)
    rows = run_prepared(statement.replace("{columns}", _quoted(names)), parameters)
    return [model.from_db(DEFAULT_DB_ALIAS, names, row) for row in rows]


def load_row(model: type[M], statement: str, parameters: Any) -> M | None:
    return next(iter(load_rows(model, statement, parameters)), None)


def insert_row(row: models.Model, *, on_conflict: str = "") -> bool:
    """Insert a row and give it its id. Say whether it went in, which `on_conflict` may prevent."""
    for (pk,) in _insert([row], f"{on_conflict} RETURNING id"):
        row.pk, row._state.adding, row._state.db = pk, False, DEFAULT_DB_ALIAS
    return row.pk is not None


def upsert(model: type[M], rows: Iterable[M], *, key: Collection[str], update: Collection[str]) -> None:
    """Insert rows in one statement. Where one with the same `key` exists, overwrite its `update` columns."""
    if rows := list(rows):
        changes = ", ".join(f'"{name}" = excluded."{name}"' for name in _columns(model, *update))
        _insert(rows, f"ON CONFLICT ({_quoted(_columns(model, *key))}) DO UPDATE SET {changes}")


def update_rows(rows: Sequence[models.Model], fields: Collection[str]) -> None:
    """Store some fields of rows that exist."""
    if rows:
        table, names = rows[0]._meta.db_table, _columns(type(rows[0]), *fields)
        changes = ", ".join(f'"{name}" = new."{name}"' for name in names)
        statement = f"""
            UPDATE {table} old SET {changes} FROM json_populate_recordset(NULL::{table}, %s) new
            WHERE old.id = new.id AND old.id = ANY(%s::bigint[])
        """
        run_prepared(statement, [_values(rows, ("id", *names)), [row.pk for row in rows]])


def _insert(rows: Sequence[models.Model], ending: str) -> list[Any]:
    first, table = vars(rows[0]), rows[0]._meta.db_table
    names = tuple(
        name for name in _all_columns(type(rows[0]))[1:] if type(first[name]) is not DatabaseDefault
    )
    source = f"SELECT {_quoted(names)} FROM json_populate_recordset(NULL::{table}, %s)"
    return run_prepared(f"INSERT INTO {table} ({_quoted(names)}) {source} {ending}", [_values(rows, names)])


def _values(rows: Sequence[models.Model], names: Sequence[str]) -> JsonRows:
    return JsonRows([{name: values[name] for name in names} for values in map(vars, rows)])


@functools.cache
def _all_columns(model: type[models.Model]) -> tuple[str, ...]:
    """The id is the first."""
    return tuple(field.attname for field in model._meta.concrete_fields)


@functools.cache
def _columns(model: type[models.Model], *fields: str) -> tuple[str, ...]:
    columns = {field.name: field.attname for field in model._meta.concrete_fields}
    return tuple(columns[name] for name in fields)


@functools.cache
def _quoted(names: tuple[str, ...]) -> str:
    return ", ".join(f'"{name}"' for name in names)
