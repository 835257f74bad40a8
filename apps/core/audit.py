from collections.abc import Mapping
from typing import NamedTuple

from django.db import transaction

from apps.core.db.rows import insert_row
from apps.core.db.sql import require_transaction
from apps.core.models import AuditEntry, Scope
from apps.core.telemetry.correlation import current_correlation_id
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import Id, Name


class Operator(NamedTuple):
    """Who asks for an audited action, and why."""

    name: str
    reason: str = ""

    @classmethod
    def checked(cls, name: str, reason: str) -> "Operator":
        """Make one from typed input, where neither part may be blank."""
        return cls(parse_value(name.strip(), Id, "operator"), parse_value(reason.strip(), Name, "reason"))


def audit(
    scope: Scope | None, side: str, action: str, subject: object = "", *, by: Operator, **details: object
) -> None:
    """Record an action in the transaction that performs it."""
    require_transaction()
    insert_row(_entry(scope, side, action, subject, by, details))


def audit_each(
    scope: Scope, side: str, action: str, details: Mapping[str, Mapping[str, object]], *, by: Operator
) -> None:
    """Record one action on many subjects, each with its details, in one statement."""
    require_transaction()
    AuditEntry.objects.bulk_create(
        _entry(scope, side, action, subject, by, own) for subject, own in details.items()
    )


def _entry(
    scope: Scope | None, side: str, action: str, subject: object, by: Operator, details: Mapping[str, object]
) -> AuditEntry:
    return AuditEntry(
        scope=scope,
        side=side,
        actor=by.name,
        reason=by.reason,
        action=action,
        subject=str(subject),
        correlation_id=current_correlation_id(),
        details=details,
    )


# For an action that changes no row here, such as a download, and so has no transaction to join.
audit_alone = transaction.atomic(audit)
