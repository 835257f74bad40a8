"""Production loads none of the tools that test it. This test connects to nothing."""

import json

from tests.core.test_safety import SAFE
from tests.release.fresh import run_python
from tests.release.recording import INVENTORY

TOOLS = ("apps.benchmarks", "apps.inspection", "timetabler_bridge.acceptance", "timetabler_bridge.launcher")
LOAD_EVERYTHING = """
import json, sys

import django
from django.apps import apps
from django.conf import settings
from django.contrib import admin
from django.core.management import get_commands, load_command_class
from django.urls import get_resolver
from django.utils.module_loading import import_string

from config import celery_app

django.setup()
admin.autodiscover()
get_resolver().url_patterns
celery_app.loader.import_default_modules()
commands = {name: app for name, app in get_commands().items() if app.startswith("apps.")}
for name, app in commands.items():
    load_command_class(app, name)
for path in (*settings.MIDDLEWARE, *(use_case for *_, use_case in settings.BRIDGE_CONSUMERS.values())):
    import_string(path)
installed = [app.name for app in apps.get_app_configs()]
print(json.dumps([settings.BRIDGE_ENVIRONMENT, installed, list(commands), list(sys.modules)]))
"""


def test_production_installs_and_imports_no_acceptance_benchmark_or_launcher_code():
    variables = {f"BRIDGE_{name}": value for name, value in SAFE.items()}
    printed = run_python("-c", LOAD_EVERYTHING, DJANGO_SETTINGS_MODULE="config.settings", **variables)
    environment, installed, commands, modules = json.loads(printed)

    assert environment == "production"
    assert {"apps.booking.api", "apps.outbox.tasks", "apps.timetable.admin"} <= set(modules)
    assert [name for name in (*installed, *modules) if name.startswith((*TOOLS, "jaiminho"))] == []
    assert set(INVENTORY["commands"]) - set(commands) == {"inspect_scopes", "measure"}
