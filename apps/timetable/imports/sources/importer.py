"""Importing a file into a source. The command, the console and the API all come here."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import msgspec

from apps.core.audit import Operator
from apps.core.errors import BridgeError, Invalid
from apps.core.imports.drafts import BadFile, Draft
from apps.core.models import Scope
from apps.timetable.imports.admission import PreviewOutdated
from apps.timetable.imports.clashes import in_words
from apps.timetable.imports.comparison import Summary
from apps.timetable.imports.known_names import read_in_scope
from apps.timetable.imports.loader import Plan, apply_plan, import_lock, plan_import
from apps.timetable.imports.previews import changes_in, preview_of
from apps.timetable.imports.resemblance import resembled_source
from apps.timetable.imports.sources.adoption import find_source
from apps.timetable.imports.sources.options import FLAGS, NAMES, TABLES, SourceOptions
from apps.timetable.imports.sources.records import begin_run, finish_run, recording_failure
from apps.timetable.models import Activity, ImportRun
from timetabler_bridge.files.content import Progress, unheard
from timetabler_bridge.files.kinds import FileKind, kind_of

SOURCES_TRIED = 3  # Those whose names are closest to that of a file which cannot be read alone.
# The remembered options that a file can be read without, each with those that go when it does.
DISPENSABLE = {"mapping": ["mapping"], "sheet": ["sheet"], "slot_minutes": ["slot_minutes", "day_start"]}
TRIED_AGAIN = "An earlier try was stopped part of the way. What it had written is not counted here"


class SourceNotNamed(BridgeError):
    """The file looks like a new version of a source that has another name."""

    code = "source_not_named"

    def __init__(self, filename: str, resembles: str) -> None:
        super().__init__(
            f"{filename!r} looks like a new version of the source {resembles!r}, so nothing was stored. "
            f"To replace that source, add --source {shlex.quote(resembles)}. "
            f"To keep both, add --source {shlex.quote(filename)}.",
            resembles=resembles,
        )
        self.resembles = resembles


class MayNotDisplace(BridgeError):
    """This import is set to displace bookings, which you may not do. Choose --on-clash skip instead."""

    code = "forbidden"
    status = 403


class Approval(msgspec.Struct):
    """Who runs an import, and what they allow this once. None of it is remembered."""

    operator: str
    reason: str
    confirm_removals: bool = False
    allow_chunks: bool = False
    may_displace: bool = False
    lists_changes: bool = False

    @property
    def one_offs(self) -> dict[str, bool]:
        return {"confirm_removals": self.confirm_removals, "allow_chunks": self.allow_chunks}


@dataclass(frozen=True)
class Reading:
    """A file as its source reads it. `given` also forgets the remembered options that no longer fit."""

    draft: Draft
    kind: FileKind
    given: SourceOptions
    used: SourceOptions

    @property
    def remembered(self) -> dict[str, str]:
        return self.used.not_in(self.given).as_text()


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    report: dict[str, Any]
    summary: Summary


def run_import(
    *,
    run: ImportRun,
    content: bytes,
    options: SourceOptions,
    approval: Approval,
    is_named: bool = True,
    fingerprint: str | None = None,
    may_wait: bool = False,
    progress: Progress = unheard,
) -> Outcome:
    """Import a file, and record the run however it ends. A `fingerprint` is that of an approved preview."""
    with recording_failure(run, may_wait=may_wait), import_lock(run.scope, run.source):
        begin_run(run)
        reading, plan = plan_file(run.scope, run.source, content, options, progress, is_named=is_named)
        run.options, run.remembered = reading.used.as_text(), list(reading.remembered)
        check_may_displace(reading.used.on_clash, approval)
        if fingerprint is not None and plan.fingerprint() != fingerprint:
            raise PreviewOutdated()
        preview = preview_of(plan)
        run.preview = msgspec.to_builtins(preview)  # If the run is refused, this shows what was in its way.
        if run.dry_run:
            summary = _with_refusals(plan, approval)
        else:
            by, as_previewed = Operator(approval.operator, approval.reason), fingerprint is not None
            summary = apply_plan(
                plan=plan, by=by, progress=progress, as_previewed=as_previewed, **approval.one_offs
            )
        if run.attempts > 1:
            summary.warnings.append(TRIED_AGAIN)
        outcome = _outcome(reading, plan, summary, approval)
        run.preview["summary"], run.report = msgspec.to_builtins(summary), outcome.report
        finish_run(run, given=reading.given, file_kind=reading.kind.name)
    return outcome


def try_import(
    *, scope: Scope, source: str, content: bytes, options: SourceOptions, approval: Approval, is_named: bool
) -> Outcome:
    """Report what a run would do, and store nothing at all. What would refuse it is a warning."""
    try:
        reading, plan = plan_file(scope, source, content, options, is_named=is_named)
    except SourceNotNamed as doubt:
        try:
            reading, plan = plan_file(scope, source, content, options)
        except (Invalid, BadFile):
            raise doubt from None
        plan.comparison.summary.warnings.append(str(doubt))
    return _outcome(reading, plan, _with_refusals(plan, approval), approval)


def plan_file(
    scope: Scope,
    source: str,
    content: bytes,
    options: SourceOptions,
    progress: Progress = unheard,
    *,
    is_named: bool = True,
) -> tuple[Reading, Plan]:
    """A source that nobody named, and that would be new, must not be a known one under another name."""

    def read(name: str) -> Reading:
        return _read(scope, name, content, options, progress)

    is_guess = not is_named and not find_source(scope, source)
    try:
        reading = read(source)
    except (Invalid, BadFile):
        if is_guess:
            _refuse_namesake(scope, source, read)
        raise
    if is_guess and (other := resembled_source(scope, reading.draft)):
        raise SourceNotNamed(source, other)
    no_new_rooms, on_clash = bool(reading.used.no_new_rooms), reading.used.on_clash or "refuse"
    return reading, plan_import(scope, source, reading.draft, no_new_rooms=no_new_rooms, on_clash=on_clash)


def check_may_displace(on_clash: str | None, approval: Approval) -> None:
    if on_clash == "displace" and not approval.may_displace:
        raise MayNotDisplace()


def _refuse_namesake(scope: Scope, filename: str, read: Callable[[str], Reading]) -> None:
    """A copy of a source's file may be readable only with that source's options."""
    names = Activity.objects.filter(scope=scope).exclude(source="").values_list("source", flat=True)
    for name in get_close_matches(filename, list(names.distinct()), n=SOURCES_TRIED, cutoff=0):
        with suppress(Invalid, BadFile):
            if other := resembled_source(scope, read(name).draft):
                raise SourceNotNamed(filename, other) from None


def _read(scope: Scope, source: str, content: bytes, given: SourceOptions, progress: Progress) -> Reading:
    """Read a file with its source's options, less those that were for another format or no longer fit."""
    kind, known = kind_of(content), find_source(scope, source)
    stored = SourceOptions.unpacked(known.options if known else b"")
    remembered = stored.without(given.forget).not_in(given).meant_for(kind, content)
    last_kind = FileKind.__members__.get(known.file_kind if known else "")
    misfits = []
    if remembered.separator and last_kind and (kind in TABLES) != (last_kind in TABLES):
        misfits.append("separator")
    refusals: dict[str, Invalid] = {}
    while True:
        used = given.over(remembered.without(misfits))
        try:
            draft = read_in_scope(scope, content, used, progress)
            break
        except Invalid as error:
            name = NAMES.get(error.field.removeprefix("--"), "")
            if name not in remembered.given() or name in misfits:
                raise
            refusals[name] = _as_remembered(error)
            if name not in DISPENSABLE:
                raise refusals[name] from None
            misfits += DISPENSABLE[name]
    # In the same format, a column that has vanished is a fault. Reading on would take every class's room.
    lost = {field for field, heading in remembered.mapping.items() if heading} - draft.headings.keys()
    if "mapping" in misfits and lost and kind == last_kind:
        raise refusals["mapping"]
    draft.warnings += [
        f"The remembered --{FLAGS[name]} does not fit this file, and is dropped" for name in misfits
    ]
    return Reading(draft, kind, replace(given, forget=(*given.forget, *misfits)), used)


def _as_remembered(error: Invalid) -> Invalid:
    return Invalid(error.field, f"{error.message}. The source remembers this option from an earlier import")


def _with_refusals(plan: Plan, approval: Approval) -> Summary:
    plan.comparison.summary.warnings.extend(map(str, plan.refusals(**approval.one_offs)))
    return plan.comparison.summary


def _outcome(reading: Reading, plan: Plan, summary: Summary, approval: Approval) -> Outcome:
    """The edits that the file undoes come first, since they are what nobody expects."""
    report = {"undone": [], **msgspec.to_builtins(summary), "remembered": reading.remembered}
    if approval.lists_changes:
        report["read_as"] = [" -> ".join(pair) for pair in plan.comparison.readings]
        report["changes"] = list(map(str, changes_in(plan)))
        report["clashes"] = list(map(in_words, plan.comparison.clashes.pairs))
    return Outcome(plan, report, summary)
