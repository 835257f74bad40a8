"""Telling people when a program's write clears what they had entered about a room or a person.

A state replaces the whole. So a program that knows nothing of parts removes them by leaving them out, and
the hall can then be booked over its half.
"""

from apps.core.alerts import raise_alert
from apps.core.models import Alert, Scope
from timetabler_bridge.states import State

CLEARED_ALERT = "catalogue_fields_cleared"
OPTIONAL_FIELDS = ("building", "features", "aliases", "parts", "closures")


def cleared_fields(before: State | None, after: State | None) -> list[str]:
    if not (before and after):
        return []
    return [name for name in OPTIONAL_FIELDS if getattr(before, name, None) and not getattr(after, name)]


def report_cleared(scope: Scope, side: str, resource: str, fields: list[str], actor: str) -> None:
    severity = Alert.Severity.HIGH if {"parts", "closures"} & set(fields) else Alert.Severity.WARNING
    explanation = f"A write through the API or the Scheduling Engine left out its {', '.join(fields)}."
    raise_alert(scope, side, CLEARED_ALERT, resource, severity=severity, actor=actor, explanation=explanation)
