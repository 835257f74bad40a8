"""docs/guarantees.md promises each scenario once, and names only tests that exist."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
GUARANTEES = (ROOT / "docs/guarantees.md").read_text(encoding="utf-8")
SCENARIOS = [f"P{phase}-{n:02}" for phase, count in ((1, 47), (2, 20)) for n in range(1, count + 1)]
NAMED_TEST = re.compile(r"`(tests/[^`:]+)::([^`]+)`")


def test_every_scenario_has_one_line_with_a_promise_and_a_test():
    lines = re.findall(r"^\| (P\d-\d+) \|(.*)\|(.*)\|$", GUARANTEES, flags=re.MULTILINE)
    assert [id for id, *_ in lines] == SCENARIOS
    assert [id for id, promise, tests in lines if not (promise.strip() and NAMED_TEST.search(tests))] == []


def test_every_test_that_is_named_exists():
    named = set(NAMED_TEST.findall(GUARANTEES))
    defined = {
        (path, node.name)
        for path in {path for path, _ in named}
        for node in ast.parse((ROOT / path).read_bytes()).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
    }
    assert named - defined == set()
