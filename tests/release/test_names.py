"""Every released name still works, through one table that the project itself does not need."""

import ast
import inspect
import json
import pickle
import re
from importlib import import_module
from pkgutil import resolve_name

import pytest

from apps.core.consumers.loop import group_of
from tests.core.test_safety import SAFE
from tests.release.fresh import run_python
from tests.release.recorder.inventory import installed_names, listed_names, signature_of
from tests.release.recording import INVENTORY
from timetabler_bridge.paths import ROOT
from timetabler_bridge.renames import RENAMES

LISTED = listed_names()
PROMISED = [*LISTED, *INVENTORY["argument types"]]
SEARCHED = (
    *("apps", "config", "timetabler_bridge", "tests", "docs", "deploy", "static", "templates"),
    *(".ci", "README.md", "bridge", "manage.py", "pyproject.toml"),
)
MAY_USE_OLD_PATHS = (
    "timetabler_bridge/renames.txt",
    "tests/release/recorded/",
    "tests/release/recorder/",
    *INVENTORY["migrations"],
)

# Runs each statement, which must bind `found` to what the new path names. Django is set up only when needed.
IMPORT_EACH = """
import json, pkgutil, sys

import django
from django.apps import apps

results = {}
for old, new, statement in json.loads(sys.argv[1]):
    if not old.startswith("timetabler_bridge") and not apps.ready:
        django.setup()
    try:
        exec(statement, names := {})
        results[old] = "ok" if names["found"] is pkgutil.resolve_name(new) else f"is not {new}"
    except (ImportError, AttributeError) as error:
        results[old] = str(error)
print(json.dumps(results))
"""


def plain_import(path):
    return f"import {path.partition(':')[0]}; found = {path.replace(':', '.')}"


def from_import(path):
    package, _, name = path.replace(":", ".").rpartition(".")
    return f"from {package} import {name} as found" if package else plain_import(path)


@pytest.mark.parametrize(("statement", "backwards"), [(plain_import, False), (from_import, True)])
def test_every_released_name_resolves_in_a_fresh_interpreter(statement, backwards):
    paths = sorted({*PROMISED, *RENAMES}, reverse=backwards)
    paths.sort(key=lambda path: not path.startswith("timetabler_bridge"))
    steps = [(path, RENAMES.get(path, path), statement(path)) for path in paths]

    results = json.loads(run_python("-c", IMPORT_EACH, json.dumps(steps)))

    assert list(results) == paths
    assert {path: result for path, result in results.items() if result != "ok"} == {}


def test_every_released_call_is_still_accepted():
    assert {path for path, arguments in LISTED.items() if arguments} <= INVENTORY["signatures"].keys()
    faults = []
    for path, released in INVENTORY["signatures"].items():
        today = signature_of(resolve_name(path))
        faults += [f"{path} lacks {name}" for name in {*LISTED[path], *released["named"]} - {*today["named"]}]
        faults += [f"{path} now requires {name}" for name in {*today["required"]} - {*released["required"]}]
        if today["positional"][: len(released["positional"])] != released["positional"]:
            faults.append(f"{path} takes {today['positional']} by position, not {released['positional']}")

    assert faults == []


def test_the_table_holds_only_released_paths_that_have_moved():
    def has_moved(path):
        module, _, name = path.partition(":")
        if name:
            return name not in vars(import_module(module))
        place = ROOT.joinpath(*module.split("."))
        return not place.with_suffix(".py").exists() and not (place / "__init__.py").exists()

    wanted = {*PROMISED, *(path.partition(":")[0] for path in PROMISED), *INVENTORY["programs"]}

    assert [old for old in RENAMES if old not in wanted or not has_moved(old)] == []


def test_a_star_import_brings_the_names_that_have_moved():
    for module, name in (old.split(":") for old in RENAMES if ":" in old):
        names = {}
        exec(f"from {module} import *", names)
        assert names[name] is resolve_name(RENAMES[f"{module}:{name}"])


def test_a_class_that_the_release_pickled_is_found():
    for path in PROMISED:
        if ":" in path and inspect.isclass(found := resolve_name(path)):
            released = b"c%s\n%s\n." % tuple(path.encode().split(b":"))  # How pickle names a class.
            assert pickle.loads(released) is found
            assert pickle.loads(pickle.dumps(found)) is found


@pytest.mark.parametrize("program", INVENTORY["programs"])
def test_a_released_program_still_runs(program):
    assert run_python("-m", program, "--help").startswith("usage: ")


def project_files():
    for top in SEARCHED:
        for file in (ROOT / top, *(ROOT / top).rglob("*")):
            is_text = file.is_file() and file.suffix not in (".png", ".pyc")
            if is_text and not str(file.relative_to(ROOT)).startswith(MAY_USE_OLD_PATHS):
                yield file


def paths_in(file):
    """Find what looks like a path. In Python that includes each imported name, and each attribute of one."""
    text = file.read_text(encoding="utf-8", errors="replace")
    paths = set(re.findall(r"\b\w++(?:[./:]\w++)+", text))
    if file.suffix == ".py":
        imported = {}
        for statement in re.findall(r"(?m)^ *(from [\w.]+ import (?:\([^)]*\)|.*))", text):
            [node] = ast.parse(statement).body
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        parts = (path.partition(".") for path in paths)
        paths |= {
            *imported.values(),
            *(f"{imported[name]}.{rest}" for name, _, rest in parts if name in imported),
        }
    return paths


def test_nothing_in_the_project_uses_an_old_path():
    spellings = set()
    for module, _, name in (old.partition(":") for old in RENAMES):
        if name:
            spellings |= {
                f"{each}{mark}{name}" for each in (module, RENAMES.get(module, module)) for mark in ".:"
            }
        else:
            path = module.replace(".", "/")
            spellings |= {module, path, f"{path.removeprefix('apps/')}.py"}
    spellings -= set(INVENTORY["tasks"])  # A task's name is on the wire, and so it stays.
    old_path = re.compile(rf"\b(?:{'|'.join(map(re.escape, spellings))})\b")

    used = [
        f"{file.relative_to(ROOT)}: {old}"
        for file in project_files()
        for old in old_path.findall(" ".join(paths_in(file)))
    ]

    assert not used, "\n".join(used)


def test_tasks_labels_tables_permissions_commands_groups_topics_and_metrics_stay(db):
    today = installed_names(group_of)
    missing = {
        f"{kind}: {name}" for kind, names in today.items() for name in INVENTORY[kind] if name not in names
    }

    # The acceptance app had no tables or permissions. The next test finds its command.
    assert missing == {"app labels: acceptance", "commands: measure"}


def test_the_benchmarks_settings_have_the_measure_command():
    variables = {f"BRIDGE_{name}": value for name, value in SAFE.items()}
    printed = run_python(
        "-m", "django", "help", "--commands", "--settings=config.bench_settings", **variables
    )

    assert "measure" in printed.split()
