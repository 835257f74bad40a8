"""Each side's test results, from the JUnit XML that pytest writes."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Literal

from defusedxml import DefusedXmlException, ElementTree

from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.evidence import Result, SuiteResult
from timetabler_bridge.launcher.application import PYTHON_MODULE
from timetabler_bridge.launcher.environment import inherited_settings
from timetabler_bridge.launcher.test_command import IN_PARALLEL
from timetabler_bridge.paths import IS_CHECKOUT, ROOT

PYTEST_FINISHED = (0, 1)  # Its exit statuses once every test has passed or failed.
TESTS = ROOT / "tests"
# The folders under tests/ that belong to one side. A test in any other counts for both.
FOLDERS: dict[Literal["timetabler", "booking"], set[str]] = {
    "timetabler": {"engine", "imports", "outbox", "rollout", "timetable"},
    "booking": {"adapter", "booking", "ledger", "reconciliation"},
}


def read_suites(file: Path) -> list[SuiteResult]:
    """Count each side's results. Its suite has not run while any of the checkout's test files is absent."""
    try:
        cases = list(ElementTree.parse(file).iter("testcase"))
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise AcceptanceError(f"{file} is not JUnit XML: {error}") from error
    outcomes = []
    for case in cases:
        # A module that could not be collected has no class name, and its path as its name.
        module = (case.get("classname") or case.get("name", "")).removeprefix("tests.")
        marks = {child.tag for child in case}
        outcome = "failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"
        outcomes.append((module, outcome))
    ran = {f"{module}." for module, _ in outcomes}  # A test's class, if any, follows its module.
    absent = [module for module in _modules() if not any(name.startswith(f"{module}.") for name in ran)]
    results, owned = [], set().union(*FOLDERS.values())
    for side, own in FOLDERS.items():
        theirs = owned - own
        counts = Counter(outcome for module, outcome in outcomes if _folder(module) not in theirs)
        lacking = [module for module in absent if _folder(module) not in theirs]
        whole = not lacking and any(_folder(module) in own for module in ran)
        result: Result = "failed" if counts["failed"] else "passed" if whole else "not_run"
        detail = f"{len(lacking)} test files did not run, such as {lacking[0]}" if lacking else ""
        results.append(
            SuiteResult(side, result, counts["passed"], counts["failed"], counts["skipped"], detail)
        )
    return results


def run_suites(file: Path) -> list[SuiteResult]:
    """Run the checkout's tests. If they could not start or finish, both suites are missing."""
    command = [*PYTHON_MODULE, "timetabler_bridge.launcher", "test", "-q", *IN_PARALLEL]
    # The run's settings, such as the key that seals its report, would change what the tests expect.
    settings = inherited_settings()
    environment = {name: value for name, value in os.environ.items() if name not in settings}
    status = subprocess.run(
        [*command, f"--junitxml={file.resolve()}"],
        cwd=ROOT,
        env=environment | {"PYTHONPATH": str(ROOT)},
        stdout=sys.stderr,
    ).returncode
    return read_suites(file) if status in PYTEST_FINISHED and file.exists() else []


def _modules() -> list[str]:
    files = TESTS.rglob("test_*.py") if IS_CHECKOUT else ()
    return sorted(".".join(file.relative_to(TESTS).with_suffix("").parts) for file in files)


def _folder(module: str) -> str:
    return module.split(".")[0]
