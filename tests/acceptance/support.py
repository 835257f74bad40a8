import os
import subprocess
import sys
from pathlib import Path

from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.phase1 import plan
from timetabler_bridge.acceptance.runner import new_record
from timetabler_bridge.acceptance.stack_target import StackTarget
from timetabler_bridge.evidence.seal import open_report
from timetabler_bridge.launcher.stack import Stack
from timetabler_bridge.paths import ROOT


def run_quick(phase, stack, folder):
    """Run a phase's quick profile as a user does, and see that it leaves the stack as it was."""
    settings = stack.state.settings
    command = ["-m", "timetabler_bridge.launcher", "accept", phase, "--stack", "--output", folder]
    environment = os.environ | {"BRIDGE_HOME": str(stack.home), "PYTHONPATH": str(ROOT)}
    result = subprocess.run([sys.executable, *command], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert stack.state.settings == settings
    assert {process["state"] for process in stack.status()["processes"]} == {"RUNNING"}
    return folder, open_report((folder / "report.json").read_bytes(), key="")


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
