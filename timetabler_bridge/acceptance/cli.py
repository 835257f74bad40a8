"""`bridge accept`: parse, make one call, report."""

import argparse
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from types import ModuleType

from msgspec.structs import replace

from timetabler_bridge import evidence
from timetabler_bridge.acceptance import reports
from timetabler_bridge.acceptance.engine_audit import audit
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.interrupted import InterruptedStep
from timetabler_bridge.acceptance.phase1 import plan as phase1
from timetabler_bridge.acceptance.phase2 import plan as phase2
from timetabler_bridge.acceptance.runner import new_record
from timetabler_bridge.acceptance.site_target import SiteTarget
from timetabler_bridge.acceptance.stack_target import StackTarget
from timetabler_bridge.acceptance.suites import read_suites, run_suites
from timetabler_bridge.acceptance.target import Target
from timetabler_bridge.commits import checkout_commit
from timetabler_bridge.evidence.checks import is_correct, is_joint
from timetabler_bridge.launcher.output import console
from timetabler_bridge.launcher.stack import Stack, throwaway_stack
from timetabler_bridge.paths import IS_CHECKOUT

PLANS = {"phase1": phase1, "phase2": phase2}
TOOLS = {
    "checkpoint": (InterruptedStep.checkpoint, "Seal how far an interrupted load step came"),
    "diagnose": (InterruptedStep.diagnose, "Say why a checkpoint is refused"),
    "audit": (audit, "Say what became of an interrupted step's API and engine work"),
    "rebind": (InterruptedStep.rebind, "Seal PROVISION's evidence again, apart from later progress"),
}


def run_phases(options: argparse.Namespace) -> int:
    """Run each plan until one is not correct. Every report is sealed, with the one set of test results."""
    plans = {name: PLANS[name] for name in options.phases}
    settings = _overridden(
        {name: p.PROFILES[options.profile] for name, p in plans.items()}, options.set, least=1
    )
    limits = _limits(plans, options.limit, options.agreed_by)
    suites = read_suites(options.suites) if options.suites else []
    root = Folder.create(options.output or Path(f"evidence/{datetime.now(UTC):%Y%m%d-%H%M%S}"))
    if options.profile == "full" and not os.environ.get(reports.KEY_VARIABLE):
        console.print(
            f"{reports.KEY_VARIABLE} is not set, so a site that has a key will refuse this run's reports.",
            style="yellow",
        )
    made: list[tuple[evidence.Report, Folder]] = []
    try:
        for name, plan in plans.items():
            folder = Folder.create(root.path / name) if len(plans) > 1 else root
            with _target(options, brokers=plan.BROKERS) as target:
                record = new_record(
                    profile=options.profile,
                    commit=target.commit,
                    version=plan.VERSION,
                    steps=plan.STEPS,
                    settings=settings[name],
                    limits=limits[name],
                )
                made.append((plan.run_plan(target, folder, record), folder))
            if not is_correct(made[-1][0]):
                break
        else:
            wanted = options.profile == "full" and not (options.suites or options.no_suites)
            if wanted and IS_CHECKOUT and {report.commit for report, _ in made} == {checkout_commit()}:
                suites = run_suites(root.path / "suites.xml")
            elif wanted:
                console.print(
                    "The tests are not run, since this is no checkout of the commit that was tested."
                )
    finally:
        made = [(replace(report, suites=suites), folder) for report, folder in made]
        for report, folder in made:
            reports.seal(folder, report)
    status = max(_conclude(report, folder) for report, folder in made)
    for plan in list(plans.values())[len(made) :]:
        print(f"Phase {plan.PHASE} was not run.")
    return status


def attach_suites(options: argparse.Namespace) -> int:
    folder = Folder(options.folder)
    try:
        report = reports.attach_suites(folder, suites=options.suites, commit=checkout_commit())
    except evidence.InvalidEvidence as error:
        raise AcceptanceError(str(error)) from error
    return _conclude(report, folder)


def examine(options: argparse.Namespace) -> int:
    with _target(options) as target:
        step = InterruptedStep(target, Folder(options.folder), options.step)
        print(json.dumps(options.tool(step), indent=2))
    return 0


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bridge accept", description="Run an acceptance plan.")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    runs = {name: f"Run the Phase {plan.PHASE} plan on a throw-away stack" for name, plan in PLANS.items()}
    for name, purpose in (runs | {"all": "Run both plans, and the test suites once"}).items():
        running = commands.add_parser(name, help=purpose)
        running.set_defaults(command=run_phases, phases=[name] if name in PLANS else list(PLANS))
        running.add_argument("--profile", choices=("quick", "full"), default="quick")
        running.add_argument("--output", type=Path, metavar="DIR", help="a new folder for the evidence")
        for option, summary in (("--set", "change a rate or length"), ("--limit", "change a threshold")):
            running.add_argument(option, action="append", default=[], metavar="NAME=N", help=summary)
        running.add_argument(
            "--agreed-by", action="append", default=[], metavar="NAME", help="who agreed to a looser limit"
        )
        tests = running.add_mutually_exclusive_group()
        tests.add_argument("--suites", type=Path, metavar="FILE", help="test results, as JUnit XML")
        tests.add_argument("--no-suites", action="store_true", help="leave them to be attached later")
        _add_target_options(running, required=False)
    attaching = commands.add_parser("attach-suites", help="Add test results to a report that has none")
    attaching.set_defaults(command=attach_suites)
    attaching.add_argument("folder", type=Path, metavar="DIR")
    attaching.add_argument("suites", type=Path, metavar="FILE")
    for name, (tool, summary) in TOOLS.items():
        examining = commands.add_parser(name, help=summary)
        examining.set_defaults(command=examine, tool=tool)
        examining.add_argument("folder", type=Path, metavar="DIR", help="the run's evidence")
        examining.add_argument("step", metavar="STEP", help="such as LOAD-02")
        _add_target_options(examining, required=True)
    return parser


def _add_target_options(parser: argparse.ArgumentParser, *, required: bool) -> None:
    where = parser.add_mutually_exclusive_group(required=required)
    where.add_argument("--target", type=Path, metavar="FILE", help="use the site that this file describes")
    where.add_argument("--stack", action="store_true", help="use the split stack that runs in $BRIDGE_HOME")


@contextmanager
def _target(options: argparse.Namespace, *, brokers: int = 1) -> Iterator[Target]:
    if options.target:
        yield SiteTarget(options.target)
    elif options.stack:
        if not (Stack().is_running() and Stack().split):
            raise AcceptanceError("No split stack is running. Start one with `up --split`.")
        yield StackTarget(Stack())
    else:
        with throwaway_stack(split=True, brokers=brokers) as stack:
            yield StackTarget(stack)


def _limits(
    plans: Mapping[str, ModuleType], choices: Sequence[str], agreed_by: list[str]
) -> dict[str, list[evidence.Limit]]:
    standard = {phase: {each.name: each.limit for each in plan.LIMITS} for phase, plan in plans.items()}
    limits: dict[str, list[evidence.Limit]] = {phase: [] for phase in plans}
    for phase, chosen in _overridden(standard, choices, least=0).items():
        for name, limit in chosen.items():
            is_looser = limit > standard[phase][name]
            if is_looser and not is_joint(agreed_by):
                raise AcceptanceError(
                    "A looser threshold needs both sides' agreement: give --agreed-by twice."
                )
            limits[phase].append(evidence.Limit(name, limit, agreed_by if is_looser else []))
    return limits


def _overridden(
    defaults: Mapping[str, Mapping[str, int]], choices: Sequence[str], *, least: int
) -> dict[str, dict[str, int]]:
    """Apply each `NAME=N` to every phase that has the name."""
    known = dict.fromkeys(name for values in defaults.values() for name in values)
    chosen = {}
    for choice in choices:
        name, _, value = map(str.strip, choice.partition("="))
        if name not in known:
            raise AcceptanceError(f"'{name}' is not one of {', '.join(known)}.")
        if not (value.isdecimal() and len(value) < 10 and int(value) >= least):
            raise AcceptanceError(f"{name} must be a whole number from {least} to 999999999.")
        chosen[name] = int(value)
    return {
        phase: {name: chosen.get(name, value) for name, value in values.items()}
        for phase, values in defaults.items()
    }


def _conclude(report: evidence.Report, folder: Folder) -> int:
    reports.summarise(report, folder)
    return 0 if reports.has_passed(report) else 1
