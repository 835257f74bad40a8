"""Sources that exist only as the `source` of their activities, which is how release 1 leaves them."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import Exists, Max, OuterRef

from apps.core.imports.headings import CLASSES
from apps.core.models import AuditEntry, Scope
from apps.timetable.imports.sources.options import SourceOptions
from apps.timetable.models import Activity, ImportSource, Term, Upload


def find_source(scope: Scope, name: str) -> ImportSource | None:
    """Nothing is stored, so a source that has only activities is given unsaved."""
    if stored := ImportSource.objects.filter(scope=scope, name=name).first():
        return stored
    return _rebuilt(scope, name) if Activity.objects.filter(scope=scope, source=name).exists() else None


def adopt_sources(scopes: Iterable[Scope]) -> None:
    """Give each a row. A migration could not, since release 1 may go on importing on this schema."""
    by_id = {scope.pk: scope for scope in scopes}
    is_known = Exists(ImportSource.objects.filter(scope=OuterRef("scope"), name=OuterRef("source")))
    unknown = Activity.objects.filter(~is_known, scope__in=by_id).exclude(source="")
    found = [_rebuilt(by_id[id], name) for id, name in unknown.values_list("scope", "source").distinct()]
    ImportSource.objects.bulk_create(found, ignore_conflicts=True)


def _rebuilt(scope: Scope, name: str) -> ImportSource:
    """An applied upload keeps no options, but its term has the first day, and its preview the headings."""
    used = Activity.objects.filter(scope=scope, source=name).values("term")
    terms = Term.objects.filter(scope=scope, key__in=used)
    first_days = [term.first_day for term in terms if term.key == f"{name}/{term.first_day}"]
    starts = AuditEntry.objects.filter(scope=scope, action="import.start", subject=name)
    last: datetime | None = starts.aggregate(at=Max("at"))["at"]
    uploads = Upload.objects.filter(scope=scope, source=name, kind=Upload.Kind.TIMETABLE)
    applied = uploads.filter(applied_at__gte=last) if last else uploads.exclude(applied_at=None)
    headings = dict(applied.order_by("applied_at").values_list("preview__headings", flat=True).last() or ())
    _, usual = CLASSES.best_headings([list(headings.values())], {})
    options = SourceOptions(
        first_day=first_days[0] if len(first_days) == 1 else None,
        mapping={
            field: heading
            for field, heading in headings.items()
            if field not in usual or usual[field][0].heading != heading
        },
    )
    return ImportSource(scope=scope, name=name, options=options.packed(), applied_at=last)
