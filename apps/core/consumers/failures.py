"""Telling a failure that will pass from one that the same record would meet on every try."""

from http import HTTPStatus

from django.db import InterfaceError, OperationalError

from apps.core.errors import BridgeError, NotFound
from apps.core.ports import PortRefused

INTERNAL_ERROR = "internal_error"
# PostgreSQL timed the transaction out, or has become a standby. Django calls both an `InternalError`.
LOST_SESSION_STATES = ("25P03", "25P04", "25006")
# An `OperationalError` may also be permanent, as for a value too big for an index. These are the starts of
# the codes that are not: connection, login, deadlock, resources, an object in use, a lock, a shutdown, I/O.
PASSING_STATES = ("08", "28", "40", "53", "55006", "55P03", "57", "58")


def has_lost_session(error: Exception) -> bool:
    """Say whether the database connection must be made again before anything else is tried."""
    return isinstance(error, InterfaceError) or _sqlstate(error) in LOST_SESSION_STATES


def is_database_trouble(error: Exception) -> bool:
    """Say whether the database is busy or out of reach. An error from the client library has no code."""
    state = _sqlstate(error)
    is_passing = isinstance(error, OperationalError) and (not state or state.startswith(PASSING_STATES))
    return is_passing or has_lost_session(error)


def will_pass(error: Exception) -> bool:
    if isinstance(error, PortRefused) and error.code == NotFound.code:
        return True  # The scope has yet to be created on the other side.
    if isinstance(error, BridgeError):
        return error.status == HTTPStatus.SERVICE_UNAVAILABLE
    return is_database_trouble(error)


def _sqlstate(error: Exception) -> str:
    return getattr(error.__cause__, "sqlstate", None) or ""
