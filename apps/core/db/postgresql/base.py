"""Django's PostgreSQL backend, with metrics, and with prepared statements for our hot paths."""

import functools
import time
from typing import Any, Self

import psycopg
from django.db.backends.utils import CursorWrapper
from django_prometheus import db as metrics
from django_prometheus.db.backends.postgresql import base
from psycopg.pq import ExecStatus, TransactionStatus

PREPARE_AFTER_RUNS = 2
# A plan made for a table that was small then would be kept until the table is next analysed.
REPLAN_AFTER_RUNS = 2000
PREPARING = "preparing"

LABELS = ("default", "postgresql")


@functools.cache
def _series() -> tuple[Any, Any]:
    return metrics.execute_total.labels(*LABELS), metrics.query_duration_seconds.labels(*LABELS)


class PreparingCursor(psycopg.Cursor[Any]):
    """Turns preparing on for its own statements alone.

    While it is on, psycopg keeps the text of recent statements, and the ORM's have their values in them.
    """

    may_prepare = True

    def execute(self, *arguments: Any, **options: Any) -> Self:
        self.connection.prepare_threshold = PREPARE_AFTER_RUNS if self.may_prepare else None
        began = time.perf_counter()
        try:
            return super().execute(*arguments, **options)
        except Exception as error:
            metrics.errors_total.labels(*LABELS, type(error).__name__).inc()
            raise
        finally:
            self.connection.prepare_threshold = None
            runs, durations = _series()
            runs.inc()
            durations.observe(time.perf_counter() - began)


class DatabaseWrapper(base.DatabaseWrapper):  # type: ignore[misc]
    _prepared_runs = 0

    def preparing_cursor(self) -> CursorWrapper:
        cursor: CursorWrapper = self._cursor(PREPARING)
        self._prepared_runs += 1
        if self._prepared_runs % REPLAN_AFTER_RUNS == 0 and not self.needs_rollback:
            self._command("DISCARD PLANS")
        return cursor

    def create_cursor(self, name: str | None = None) -> Any:
        return PreparingCursor(self.connection) if name == PREPARING else super().create_cursor(name)

    def is_usable(self) -> bool:
        """Each request starts with this, so it sends the least that PostgreSQL answers."""
        try:
            return self.connection is not None and (
                self.connection.pgconn.exec_(b"").status == ExecStatus.EMPTY_QUERY
            )
        except psycopg.Error:
            return False

    # psycopg forgets every prepared statement when it sees a rollback, in case a table went with it. Ours are
    # routine: each refusal is one, and so is the first pass of each write that must reserve.

    def _rollback(self) -> None:
        if (
            self.connection is not None
            and self.connection.pgconn.transaction_status != TransactionStatus.IDLE
        ):
            self._command("ROLLBACK")

    def _savepoint_rollback(self, sid: str) -> None:
        self._command(self.ops.savepoint_rollback_sql(sid))

    def _command(self, statement: str) -> None:
        with self.wrap_database_errors:
            result = self.connection.pgconn.exec_(statement.encode())
            if result.status != ExecStatus.COMMAND_OK:
                if self.connection.closed:
                    raise psycopg.OperationalError("the connection is lost")
                raise psycopg.errors.error_from_result(result)
