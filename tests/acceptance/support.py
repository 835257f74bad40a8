from pathlib import Path

from apps.acceptance.folder import Folder
from apps.acceptance.phase1 import plan
from apps.acceptance.runner import new_record
from apps.acceptance.target import StackTarget
from timetabler_bridge.launcher.stack import Stack


def record_for(profile="quick", **settings):
    return new_record(
        profile=profile,
        commit="c0ffee",
        version=plan.VERSION,
        steps=plan.STEPS,
        settings=plan.PROFILES[profile] | settings,
        limits=plan.LIMITS,
    )


def steady_load(home, output):
    """Run PROVISION and LOAD-02 alone. The load ends by itself if no test kills it first."""
    steps = [step for step in plan.STEPS if step.id in ("PROVISION", "LOAD-02")]
    folder = Folder.create(Path(output))
    plan.run_plan(StackTarget(Stack(home)), folder, record_for(steady_seconds=60), steps)
