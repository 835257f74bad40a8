"""The import hook that keeps each released path in `renames.txt` working, for programs outside the project.

An old module is the new one under a second name. A moved name is looked up when a module is found to lack it.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
RENAMES = dict(line.split() for line in _lines if not line.startswith("#"))

# The old names that each of today's modules must answer to, with a renamed package's renamed modules.
_moved: dict[str, dict[str, str]] = {}
for _old, _new in RENAMES.items():
    _module, _, _name = _old.replace(":", ".").rpartition(".")
    if ":" in _old or (_module in RENAMES and _new != f"{RENAMES[_module]}.{_name}"):
        _moved.setdefault(RENAMES.get(_module, _module), {})[_name] = _new


def _find_moved(module: ModuleType, name: str) -> Any:
    moved = _moved[module.__name__]
    if name == "__all__":
        return [each for each in (*vars(module), *moved) if not each.startswith("_")]
    if name not in moved:
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    return resolve_name(moved[name])


class RenameHook(SourceFileLoader):
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in RENAMES:
            return ModuleSpec(name, cls(name, __file__), is_package=True)  # So `python -m` finds `__main__`.
        if name in _moved and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = cls(name, spec.origin)
            return spec
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self.name in RENAMES:
            sys.modules[self.name] = import_module(RENAMES[self.name])
        else:
            vars(module)["__getattr__"] = partial(_find_moved, module)
            super().exec_module(module)


sys.meta_path.insert(0, RenameHook)
