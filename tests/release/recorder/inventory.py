"""Listing the names that outside programs rely on. The same code runs on the release and in the tests."""

import hashlib
import inspect
import re
import sys
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from celery import Task
from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import Permission
from django.core.management import get_commands
from django.db import connection
from django.test import Client, override_settings

from config import celery_app
from timetabler_bridge.paths import ROOT

PACKAGES = ("apps", "config", "timetabler_bridge")


def is_ours(path):
    return path.partition(".")[0] in PACKAGES


def listed_names():
    """Map each `MODULE` or `MODULE:NAME` of `names.txt` to its arguments."""
    lines = (Path(__file__).parents[1] / "recorded/names.txt").read_text(encoding="utf-8").splitlines()
    return {path: arguments for path, *arguments in map(str.split, lines)}


def installed_names(group_of):
    celery_app.loader.import_default_modules()
    permissions = Permission.objects.values_list("content_type__app_label", "codename")
    names = {
        "tasks": filter(is_ours, celery_app.tasks),
        "app labels": [app.label for app in apps.get_app_configs() if is_ours(app.name)],
        "tables": connection.introspection.table_names(),
        "permissions": map(".".join, permissions),
        "commands": [name for name, app in get_commands().items() if is_ours(app)],
        "consumer groups": [_unprefixed(group_of(name)) for name in settings.BRIDGE_CONSUMERS],
        "topics": map(_unprefixed, settings.BRIDGE_TOPICS.values()),
        "metrics": _metrics(),
    }
    return {kind: sorted(found) for kind, found in names.items()}


def _unprefixed(name):
    return name.replace(settings.BRIDGE_KAFKA_PREFIX, "PREFIX", 1)


def _metrics():
    """List a scrape's families with their types. A `_created` family comes and goes with its samples."""
    with override_settings(BRIDGE_METRICS_TOKEN="token", ALLOWED_HOSTS=["testserver"]):
        scrape = Client().get("/metrics", headers={"Authorization": "Bearer token"}).text
    return {family for family in re.findall(r"(?m)^# TYPE (.+)", scrape) if "_created " not in family}


def migration_hashes():
    files = sorted(ROOT.glob("apps/**/migrations/[0-9]*.py"))
    return {str(file.relative_to(ROOT)): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def programs():
    """List what `python -m` can run."""
    files = [file for package in PACKAGES for file in (ROOT / package).rglob("__main__.py")]
    return sorted(".".join(file.parent.relative_to(ROOT).parts) for file in files)


def signature_of(target):
    """Name the arguments that can be given by position, that can be given by name, and that are required."""
    parameters = inspect.signature(target.run if isinstance(target, Task) else target).parameters.values()
    single = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return {
        "positional": [each.name for each in single if each.kind != each.KEYWORD_ONLY],
        "named": [each.name for each in single if each.kind != each.POSITIONAL_ONLY],
        "required": [each.name for each in single if each.default is each.empty],
    }


def signatures(paths):
    found = {}
    for path in paths:
        with suppress(ValueError):  # A plain exception class has no signature.
            if ":" in path:
                found[path] = signature_of(resolve_name(path))
    return {path: signature for path, signature in found.items() if signature["named"]}


def argument_types(paths):
    """List the unlisted classes that a caller must build in order to call a listed function."""
    found = set()
    for function in filter(inspect.isfunction, map(resolve_name, paths)):
        for parameter in inspect.signature(function).parameters.values():
            for module, name in re.findall(r"([\w.]+)\.(\w+)", repr(parameter.annotation)):
                if is_ours(module) and inspect.isclass(getattr(sys.modules.get(module), name, None)):
                    found.add(f"{module}:{name}")
    return sorted(found - set(paths))
