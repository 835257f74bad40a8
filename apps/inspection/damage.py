"""Harming a sandbox's tables as a slip in SQL would, so that an acceptance run has something to repair."""

from collections.abc import Mapping

from django.db import transaction

from apps.core.audit import Operator, audit
from apps.core.db.sql import run_sql
from apps.core.errors import Invalid, NotAllowedNow
from apps.core.models import Scope

OWNED = "scope_id = %(scope)s AND owner = 'activity:' || %(id)s"
HARMS = {
    "booking": {
        "lost-mirror": """
            DELETE FROM booking_mirror
            WHERE scope_id = %(scope)s AND aggregate_type = 'activity' AND aggregate_id = %(id)s""",
        "lost-allocations": f"DELETE FROM booking_allocation WHERE {OWNED}",
        "lost-claims": f"DELETE FROM ledger_claim WHERE {OWNED}",
        # Copies of its claims, two hours later, for an activity that neither side has.
        "stray-claims": f"""
            INSERT INTO ledger_claim (scope_id, resource_id, owner, holder, during)
            SELECT scope_id, resource_id, owner || '-ghost', holder || '-ghost',
                tstzrange(lower(during) + '2 hours', upper(during) + '2 hours')
            FROM ledger_claim WHERE {OWNED}""",
    },
    "timetabler": {
        "lost-activity": "DELETE FROM timetable_activity WHERE scope_id = %(scope)s AND key = %(id)s"
    },
}


def damage_scope(*, scope: Scope, side: str, harms: Mapping[str, str], by: Operator) -> dict[str, int]:
    """Do each activity its harm, all or none, and count the rows that each touched."""
    if not scope.sandbox:
        raise NotAllowedNow("Only a sandbox may be damaged.")
    touched = {}
    with transaction.atomic(durable=True):
        for id, harm in harms.items():
            if harm not in HARMS[side]:
                raise Invalid(id, f"The {side} side's harms are {', '.join(HARMS[side])}")
            touched[id] = len(run_sql(f"{HARMS[side][harm]} RETURNING 1", {"scope": scope.pk, "id": id}))
            if not touched[id]:
                raise Invalid(id, "There is nothing of this activity to damage")
        audit(scope, side, "scope.damage", by=by, harms=dict(harms))
    return touched
