"""What a process loads when it starts."""

import json
import subprocess
import sys

from django.core.management import call_command

WORKER = """
import gc, json, sys
from config.celery import app
app.loader.import_default_modules()
print(json.dumps([gc.isenabled(), gc.get_freeze_count(), list(sys.modules)]))
"""


def test_a_worker_collects_garbage_and_loads_no_screens():
    collecting, frozen, modules = json.loads(subprocess.check_output([sys.executable, "-c", WORKER]))

    assert collecting
    assert frozen
    assert "apps.outbox.tasks" in modules
    assert not {"config.urls", "apps.outbox.admin", "openpyxl"} & set(modules)


def test_the_screens_pass_the_checks_of_django(capsys):
    call_command("check", fail_level="WARNING")

    assert "no issues" in capsys.readouterr().out
