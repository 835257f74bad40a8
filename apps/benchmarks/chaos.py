"""Whether the product slows down as it gets a history: the last tenth of CHAOS against its first."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from apps.benchmarks.results import Result, judge
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.phase2 import plan
from timetabler_bridge.acceptance.phase2.chaos import OUTAGES
from timetabler_bridge.acceptance.runner import new_record
from timetabler_bridge.acceptance.stack_target import StackTarget
from timetabler_bridge.launcher.output import LauncherError
from timetabler_bridge.launcher.stack import throwaway_stack

STEPS = [step for step in plan.STEPS if step.id in ("PROVISION", "CROSS-12", "PREPARE", "CHAOS")]
# One fault of each kind, as in the quick profile. The full profile's would make the run far longer.
FAULTS = ("faults", "kills", "broker_restarts", "database_restarts", "outage_seconds", *OUTAGES)
LEAST_OPERATIONS = 100


def measure_chaos(scale: float) -> Iterator[Result]:
    settings = plan.FULL | {name: plan.QUICK[name] for name in FAULTS}
    for name in ("load_operations", "operations"):  # The first of these only warms the stack up.
        settings[name] = max(round(settings[name] * scale), LEAST_OPERATIONS)
    folder = Folder(Path(tempfile.mkdtemp(prefix="bridge-chaos-")))
    with throwaway_stack(split=True, brokers=plan.BROKERS) as stack:
        target = StackTarget(stack)
        record = new_record(
            profile="quick",
            commit=target.commit,
            version=plan.VERSION,
            steps=STEPS,
            settings=settings,
            limits=[],
        )
        run = plan.execute(target, folder, record, STEPS)
    last = run.results[-1]
    if last.result != "passed":
        raise LauncherError(
            f"{last.id} failed, so its speed means nothing. The evidence is in {folder.path}."
        )
    shutil.rmtree(folder.path)
    rates = (last.figures[f"{name}_tenth_per_minute"] / 60 for name in ("last", "first"))
    yield judge("chaos_last_tenth_vs_first", *rates)
