"""Sources, runs and options as the console says them."""

from collections.abc import Container, Iterable, Mapping
from datetime import date
from typing import Any

from apps.core.admin.display import Table, badge, moment_in_words
from apps.core.admin.names import names_in, with_names
from apps.core.errors import ResourceConflict
from apps.core.imports.forms import ENCODINGS, ON_CLASH, in_form_terms
from apps.core.models import Scope
from apps.timetable.imports.sources.options import write_interval
from apps.timetable.models import ImportRun, ImportSource
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.words import counted, listed

State = ImportRun.State
LABELS = {"map": "Headings", "on-clash": "On a clash", "expected-every": "Expected"}
SKIPPED_HEADERS = ("Class", "Row", "Cause", "Meanwhile")
DAYS = ("first-day", "last-day", "horizon")
UNAPPLIED: dict[str, tuple[str, str]] = {
    State.QUEUED: ("Waiting for a worker", "info"),
    State.RUNNING: ("Running", "info"),
    State.CHECKED: ("Trial passed", ""),
    State.REFUSED: ("Refused", "danger"),
    State.FAILED: ("Did not finish", "danger"),
}


def outcome_of(run: ImportRun) -> str:
    if run.dry_run and run.state == State.REFUSED:
        return badge("Trial refused", "warning")
    if run.is_held_up:
        return badge("Waiting to try again", "warning")
    if run.state in UNAPPLIED:
        return badge(*UNAPPLIED[run.state])
    if skipped := run.report["skipped"]:
        return badge(f"{counted(len(skipped), 'row')} skipped", "warning")
    return badge("Applied" if changes_of(run) else "No change", "success")


def changes_of(run: ImportRun) -> str:
    if run.state != State.APPLIED:
        return ""
    verbs = {"created": "created", "updated": "changed", "removed": "removed"}
    counts = [f"{run.report[name]:,} {verb}" for name, verb in verbs.items() if run.report[name]]
    if dates := len(run.report["displaced"]):
        counts.append(f"{counted(dates, 'booked date')} displaced")
    if edits := len(run.report["undone"]):
        counts.append(f"{counted(edits, 'edit')} made here undone")
    return listed(counts)


def problem_of(run: ImportRun) -> str:
    return refusal_in_words(run.scope, run.problem["code"], run.problem["detail"], run.preview)


def refusal_in_words(scope: Scope, code: str, message: str, preview: Mapping[str, Any] | None) -> str:
    """A preview tells a clash by names alone, where a script is given ids too."""
    if code == ResourceConflict.code and preview and preview.get("refusals"):
        message = "\n".join(preview["refusals"])
    return in_form_terms(with_names(message, names_in(scope)))


def expectation_of(source: ImportSource) -> str:
    if not source.expected_at:
        return "Not expected"
    when = (
        f"{moment_in_words(source.expected_at, source.scope)} (every {write_interval(source.expected_hours)})"
    )
    return f"Overdue since {when}" if source.is_overdue else when


def options_table(options: Mapping[str, str], remembered: Container[str] | None = None) -> Table:
    """Say where each option came from, if `remembered` tells."""
    rows = [
        (
            LABELS.get(name, name.replace("-", " ").capitalize()),
            _value_in_words(name, text),
            *(() if remembered is None else ["Remembered" if name in remembered else "Given this time"]),
        )
        for name, text in sorted(options.items())
    ]
    return Table("Options", ["Option", "Value", *(() if remembered is None else ["From"])], rows)


def _value_in_words(name: str, text: str) -> str:
    if name in DAYS:
        return day_in_words(date.fromisoformat(text))
    if name == "expected-every":
        return "Never" if text == "never" else f"Every {text}"
    if name in ("date-order", "no-new-rooms", "solution"):
        return text.capitalize()
    return {"on-clash": ON_CLASH, "encoding": ENCODINGS}.get(name, {}).get(text, text)


def skipped_in_words(skipped: Iterable[Mapping[str, Any]]) -> list[tuple[str, str, str, str]]:
    """Give each row's class, its place in the file, the cause, and what holds meanwhile."""
    meanwhile = {True: "It keeps its old time and room.", False: "It is not in the timetable."}
    return [
        (row["name"], row["place"], in_form_terms(row["reason"]), meanwhile[row["stays"]]) for row in skipped
    ]
