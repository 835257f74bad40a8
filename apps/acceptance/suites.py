"""Each side's test results, from the JUnit XML that pytest writes."""

import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Literal

from defusedxml import DefusedXmlException, ElementTree

from apps.acceptance.errors import AcceptanceError
from timetabler_bridge.evidence import Result, SuiteResult
from timetabler_bridge.paths import ROOT

# The folders under tests/ that belong to one side. A test in any other counts for both.
FOLDERS: dict[Literal["timetabler", "booking"], set[str]] = {
    "timetabler": {"engine", "imports", "outbox", "rollout", "timetable"},
    "booking": {"adapter", "booking", "ledger", "reconciliation"},
}


def read_suites(file: Path) -> list[SuiteResult]:
    try:
        cases = list(ElementTree.parse(file).iter("testcase"))
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise AcceptanceError(f"{file} is not JUnit XML: {error}") from error
    outcomes = []
    for case in cases:
        # A module that could not be collected has no class name, and its path as its name.
        folder = (case.get("classname") or case.get("name", "")).removeprefix("tests.").split(".")[0]
        marks = {child.tag for child in case}
        outcome = "failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"
        outcomes.append((folder, outcome))
    results, owned = [], set().union(*FOLDERS.values())
    for side, own in FOLDERS.items():
        counts = Counter(outcome for folder, outcome in outcomes if folder in own or folder not in owned)
        has_own = any(folder in own for folder, _ in outcomes)
        result: Result = "failed" if counts["failed"] else "passed" if has_own else "not_run"
        results.append(SuiteResult(side, result, counts["passed"], counts["failed"], counts["skipped"]))
    return results


def run_suites(file: Path) -> list[SuiteResult]:
    """Run the checkout's tests. If they could not start, both suites are missing."""
    command = [
        sys.executable,
        "-m",
        "timetabler_bridge.launcher",
        "test",
        "-q",
        f"--junitxml={file.resolve()}",
    ]
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr)
    return read_suites(file) if file.exists() else []
