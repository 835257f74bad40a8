"""Where a difference stands now. Each run records all that it finds, so one difference can have many rows."""

from typing import Any

from django.db.models import Case, Exists, Max, OuterRef, Q, QuerySet, Value, When

from apps.reconciliation.models import Finding, Run
from apps.reconciliation.repair import REFRESHED, REPAIRABLE

Cause = Finding.Cause

OPEN, REPAIRED, GONE = "unrepaired", "repaired", "no_longer_found"
IDENTITY = ("run__scope", "aggregate_type", "aggregate_id", "cause")
IN_THE_MIRROR = (*REFRESHED, Cause.DELETED_AT_SOURCE, Cause.UNKNOWN_AT_SOURCE)
MENDED_BY_REPAIR = (*IN_THE_MIRROR, *REPAIRABLE)


def each_once(findings: QuerySet[Finding]) -> QuerySet[Finding]:
    """Keep the newest row of each difference."""
    newest = Finding.objects.values(*IDENTITY).annotate(newest=Max("pk")).values("newest")
    return findings.filter(pk__in=newest)


def still_open(findings: QuerySet[Finding]) -> QuerySet[Finding]:
    """Keep the differences that are not repaired, and that no complete run has failed to find since."""
    return each_once(findings).filter(~Exists(_complete_runs_since()), repaired=False)


def with_standing(findings: QuerySet[Finding]) -> Any:
    again = Finding.objects.filter(**{name: OuterRef(name) for name in IDENTITY})
    again = again.filter(run__started_at__gt=OuterRef("run__started_at"))
    same = {name: OuterRef(OuterRef(name)) for name in IDENTITY[1:]}
    without_it = _complete_runs_since().filter(~Exists(Finding.objects.filter(run=OuterRef("pk"), **same)))
    standing = Case(
        When(Q(repaired=True) | Exists(again.filter(repaired=True)), then=Value(REPAIRED)),
        When(Exists(without_it), then=Value(GONE)),
        default=Value(OPEN),
    )
    return findings.annotate(standing=standing)


def _complete_runs_since() -> QuerySet[Run]:
    later = {"scope": OuterRef("run__scope"), "started_at__gt": OuterRef("run__started_at")}
    return Run.objects.filter(state=Run.State.COMPLETE, **later)
