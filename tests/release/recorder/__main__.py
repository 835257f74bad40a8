"""Run the release, and write what it produces to `../recorded`. The README gives the command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import django

from timetabler_bridge.launcher import downloads
from timetabler_bridge.launcher.stack import throwaway_stack
from timetabler_bridge.paths import ROOT

RELEASE = "f191b9a"
RECORDER = Path(__file__).resolve().parent
RECORDED = RECORDER.parent / "recorded"


def output_of(*command):
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def save(name, sections):
    """Write JSON with one entry on each line."""

    def lay_out(entries):
        if isinstance(entries, dict):
            return "{\n" + ",\n".join(f"  {text(k)}: {text(v)}" for k, v in entries.items()) + "\n }"
        return "[\n" + ",\n".join(f"  {text(entry)}" for entry in entries) + "\n ]"

    def text(value):
        return json.dumps(value, ensure_ascii=False)

    body = ",\n".join(f" {text(title)}: {lay_out(entries)}" for title, entries in sections.items())
    (RECORDED / name).write_text(f"{{\n{body}\n}}\n", encoding="utf-8")


def dump(url):
    """Give the database as plain statements, less the comments, settings and commands meant for psql."""
    pg_dump = downloads.conda_program(downloads.POSTGRESQL, "postgres").with_name("pg_dump")
    lines = output_of(pg_dump, "--no-owner", "--no-privileges", "--rows-per-insert=1000", url).splitlines()
    noise = ("--", "\\", "SET ", "SELECT pg_catalog.set_config")
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(noise))


if not output_of("git", "rev-parse", "HEAD").startswith(RELEASE) or output_of("git", "status", "--short"):
    sys.exit(f"PYTHONPATH must name an unchanged checkout of {RELEASE}.")

os.chdir(ROOT)  # Celery puts the working folder first on the import path.
sys.path[0] = str(RECORDER)
with throwaway_stack(services_only=True) as stack:
    os.environ.update(stack.variables() | {"BRIDGE_LOG_LEVEL": "ERROR"})
    del os.environ["PROMETHEUS_MULTIPROC_DIR"]
    django.setup()

    import campus
    import examples
    import inventory
    from apps.core.consuming import group_of

    replies = campus.fill_database()
    save("replies.json", replies)
    (RECORDED / "database.sql").write_text(dump(os.environ["BRIDGE_DATABASE_URL"]), encoding="utf-8")
    save("hashes.json", examples.hashes())
    listed = inventory.listed_names()
    save(
        "inventory.json",
        inventory.installed_names(group_of)
        | {
            "migrations": inventory.migration_hashes(),
            "signatures": inventory.signatures(listed),
            "argument types": inventory.argument_types(listed),
            "programs": inventory.programs(),
        },
    )
