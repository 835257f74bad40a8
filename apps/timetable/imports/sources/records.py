"""What is kept of each run, what it leaves its source, and the alerts that follow from both."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from http import HTTPStatus

import msgspec
import structlog
from django.db import Error as DatabaseError
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.core.alerts import raise_alert, resolve_alert
from apps.core.audit import Operator, audit
from apps.core.errors import BridgeError, NotAllowedNow
from apps.core.imports.drafts import BadFile
from apps.core.models import Scope, Side
from apps.core.problem_documents import problem_of
from apps.timetable.imports.comparison import Source
from apps.timetable.imports.loader import WRITTEN, import_lock
from apps.timetable.imports.sources.adoption import find_source
from apps.timetable.imports.sources.options import SourceOptions
from apps.timetable.models import ImportAlert, ImportRun, ImportSource
from timetabler_bridge.parsers import parse_value, printable

log = structlog.get_logger(__name__)

State = ImportRun.State
REFUSED_ALERT = ImportAlert.REFUSED.value
SKIPPED_ALERT = ImportAlert.SKIPPED.value
OVERDUE_ALERT = ImportAlert.OVERDUE.value
MAX_WAIT = timedelta(hours=1)  # For a pause or an outage to end, from when a file was queued.


class Interrupted(BridgeError):
    """The import was stopped before it had finished. Part of it may have been written; run it again."""

    code = "import_interrupted"
    status = 500


class Crashed(BridgeError):
    """The import met a fault in this application, which is in its log."""

    code = "internal_error"
    status = 500


def new_run(
    *, scope: Scope, source: str, filename: str, origin: str, by: Operator, dry_run: bool = False
) -> ImportRun:
    """Describe a run. It is stored when it is queued, begins or is refused."""
    return ImportRun(
        scope=scope,
        source=parse_value(source, Source, "--source"),
        filename=printable(filename)[:255],
        origin=origin,
        actor=by.name,
        dry_run=dry_run,
    )


@contextmanager
def recording_failure(run: ImportRun, *, may_wait: bool = False) -> Iterator[None]:
    """End the run with whatever stops the block. Without a database, `watch_sources` ends it later.

    One that `may_wait` is queued again if nothing but the moment is wrong.
    """
    try:
        yield
    except BridgeError as error:
        is_passing = error.status == HTTPStatus.SERVICE_UNAVAILABLE
        if may_wait and is_passing and timezone.now() < run.started_at + MAX_WAIT:
            _queue_again(run, error)
        else:
            fail_run(run, error)
        raise
    except (OperationalError, InterfaceError):
        raise
    except Exception:
        with suppress(DatabaseError):
            fail_run(run, Crashed())
        raise


def begin_run(run: ImportRun) -> None:
    """Call it with the source's lock. A run that is `running` while nobody has that lock has been killed."""
    later = ImportRun.objects.filter(scope=run.scope, source=run.source, state=State.APPLIED)
    if run.pk and not run.dry_run and later.filter(pk__gt=run.pk).exists():
        raise NotAllowedNow("A newer file of this source was imported while this one waited.")
    _end_killed(_unattended().filter(scope=run.scope, source=run.source).exclude(pk=run.pk))
    run.state, run.attempts, run.problem = State.RUNNING, run.attempts + 1, None
    run.save()


def fail_run(run: ImportRun, error: BridgeError) -> None:
    run.problem = _problem(error)
    is_cut_short = isinstance(error, Interrupted | Crashed) or WRITTEN in error.details
    with transaction.atomic():
        _end(run, State.FAILED if is_cut_short else State.REFUSED)


def finish_run(run: ImportRun, *, given: SourceOptions, file_kind: str) -> None:
    """Record a run that has its report. Only what it gave is changed in the source's options."""
    with transaction.atomic():
        if run.dry_run:
            _end(run, State.CHECKED)
            return
        source = _locked_source(run.scope, run.source)
        source.applied_at, source.file_kind = timezone.now(), file_kind
        source.skipped = run.report["skipped"]
        _remember(source, given)
        _end(run, State.APPLIED)


def edit_source(*, source: ImportSource, given: SourceOptions, by: Operator) -> None:
    """Change what a source remembers. Nothing is imported."""
    with transaction.atomic():
        source = _locked_source(source.scope, source.name)
        _remember(source, given)
        changed = sorted({*given.given(), *given.forget})
        audit(source.scope, Side.TIMETABLER, "source.edit", source.name, by=by, options=changed)


def watch_sources() -> None:
    """Notice the runs whose process was killed, and the sources whose file has not come."""
    for run in _unattended().select_related("scope").only("scope", "source"):
        with suppress(NotAllowedNow), import_lock(run.scope, run.source):
            _end_killed(_unattended().filter(pk=run.pk))
    watched = ImportSource.objects.filter(Q(expected_hours__gt=0) | ~Q(skipped=[])).defer("options")
    for pk in [source.pk for source in watched if source.skipped or source.is_overdue]:
        with transaction.atomic():  # A run that ends meanwhile must not have its alerts opened again.
            _alert_on_source(ImportSource.objects.select_for_update().defer("options").get(pk=pk))


def _queue_again(run: ImportRun, error: BridgeError) -> None:
    """A try that wrote nothing does not count as one."""
    run.state, run.problem = State.QUEUED, _problem(error)
    run.attempts -= WRITTEN not in error.details
    run.save()


def _problem(error: BridgeError) -> dict[str, object]:
    problem: dict[str, object] = msgspec.to_builtins(problem_of(error)) | {"detail": _storable(str(error))}
    if isinstance(error, BadFile):
        problem["faults"] = [[_storable(text) for text in fault] for fault in error.faults]
    return problem


def _unattended() -> QuerySet[ImportRun]:
    """A run that still has its upload is the worker's to try again."""
    return ImportRun.objects.filter(ended_at=None, upload=None)


def _end_killed(runs: QuerySet[ImportRun]) -> None:
    for run in runs:
        fail_run(run, Interrupted())


def _locked_source(scope: Scope, name: str) -> ImportSource:
    source = find_source(scope, name) or ImportSource(scope=scope, name=name)
    if not source.pk:
        ImportSource.objects.bulk_create([source], ignore_conflicts=True)
    return ImportSource.objects.select_for_update().get(scope=scope, name=name)


def _remember(source: ImportSource, given: SourceOptions) -> None:
    options = given.over(SourceOptions.unpacked(source.options))
    # An option that is set to what it is by default is as good as forgotten.
    usual = [name for name in ("no_new_rooms", "expected_every") if not getattr(options, name)]
    options = options.without([*usual, *(["on_clash"] if options.on_clash == "refuse" else [])])
    if (hours := options.expected_every or 0) != source.expected_hours:
        source.expected_hours, source.expected_since = hours, timezone.now()
    source.options = options.packed()
    source.save()
    _alert_on_source(source)


def _end(run: ImportRun, state: str) -> None:
    run.state, run.ended_at = state, timezone.now()
    run.save()
    code = run.problem["code"] if run.problem else None
    log.info("import_ended", scope=run.scope.key, run=run.pk, state=state, code=code)
    if not run.dry_run:
        _alert_on_run(run)


def _alert_on_run(run: ImportRun) -> None:
    """The newest file decides, whichever run ends last."""
    runs = ImportRun.objects.filter(scope=run.scope, dry_run=False).exclude(ended_at=None)
    if runs.filter(source=run.source, pk__gt=run.pk).exists():
        return
    if run.problem:
        code = run.problem["code"]
        raise_alert(run.scope, Side.TIMETABLER, REFUSED_ALERT, run.source, import_run=run.pk, code=code)
        return
    resolve_alert(run.scope, Side.TIMETABLER, REFUSED_ALERT, run.source)
    # A file that was refused under its own name has now gone in under its source's.
    if not ImportSource.objects.filter(scope=run.scope, name=run.filename).exists():
        resolve_alert(run.scope, Side.TIMETABLER, REFUSED_ALERT, run.filename)


def _alert_on_source(source: ImportSource) -> None:
    scope, name, id = source.scope, source.name, source.pk
    if source.skipped:
        raise_alert(scope, Side.TIMETABLER, SKIPPED_ALERT, name, import_source=id, rows=len(source.skipped))
    else:
        resolve_alert(scope, Side.TIMETABLER, SKIPPED_ALERT, name)
    if source.is_overdue:
        due = msgspec.to_builtins(source.expected_at)
        raise_alert(scope, Side.TIMETABLER, OVERDUE_ALERT, name, import_source=id, expected_at=due)
    else:
        resolve_alert(scope, Side.TIMETABLER, OVERDUE_ALERT, name)


def _storable(text: str) -> str:
    """A refusal may quote a file, and PostgreSQL's JSON takes neither a NUL nor a lone surrogate."""
    return text.replace("\0", "?").encode(errors="replace").decode()
