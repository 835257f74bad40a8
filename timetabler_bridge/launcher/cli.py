"""The command line: parse, make one call, report."""

import argparse
import json
import os
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NoReturn

from rich.console import Console
from rich.table import Table

from timetabler_bridge.launcher import management
from timetabler_bridge.launcher.application import PYTHON_MODULE
from timetabler_bridge.launcher.demo import run_demo
from timetabler_bridge.launcher.home import BROKER_COUNTS, SIDES
from timetabler_bridge.launcher.output import LauncherError, console
from timetabler_bridge.launcher.stack import Stack
from timetabler_bridge.launcher.test_command import run_tests

Command = Callable[[argparse.Namespace], int]
INTERRUPTED = 130


def up(options: argparse.Namespace) -> int:
    stack = Stack(split=options.split, brokers=options.brokers)
    stack.up(services_only=options.services_only)
    _print_status(stack)
    return 0


def down(options: argparse.Namespace) -> int:
    stack = Stack()
    stack.down()
    console.print(f"The stack in {stack.home} is stopped. Its data is kept.")
    return 0


def status(options: argparse.Namespace) -> int:
    if options.json:
        print(json.dumps(Stack().status(), indent=2))
    else:
        _print_status(Stack())
    return 0


def env(options: argparse.Namespace) -> int:
    for name, value in Stack().variables(options.side).items():
        print(f"export {name}={shlex.quote(value)}")
    return 0


def manage(options: argparse.Namespace) -> NoReturn:
    management.become(options.arguments, Stack().environments_for(options.arguments, options.side))


def demo(options: argparse.Namespace) -> int:
    run_demo(Stack(), stop_afterwards=options.exit)
    return 0


def test(options: argparse.Namespace) -> int:
    return run_tests(options.arguments)


def accept(options: argparse.Namespace) -> NoReturn:
    os.execv(sys.executable, [*PYTHON_MODULE, "timetabler_bridge.acceptance", *options.arguments])


def bench(options: argparse.Namespace) -> NoReturn:
    os.execv(sys.executable, [*PYTHON_MODULE, "apps.benchmarks", *options.arguments])


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bridge",
        description="Run Timetabler Bridge on this machine. $BRIDGE_HOME holds the stack's state.",
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def add(command: Command, summary: str, **options: Any) -> argparse.ArgumentParser:
        added = commands.add_parser(command.__name__, help=summary, description=summary, **options)
        added.set_defaults(command=command)
        return added

    add(demo, "Start the stack, load a sample term and show the main job").add_argument(
        "--exit", action="store_true", help="verify the result, stop the stack and exit 0 or 1"
    )
    # With no option prefix of its own, the command hands `-k NAME` and the like to pytest.
    testing = add(
        test, "Run the checks and tests; --quick leaves out those that start a stack", prefix_chars="\0"
    )
    testing.add_argument("arguments", nargs=argparse.REMAINDER)
    accepting = add(accept, "Run an acceptance plan, or examine an interrupted run", prefix_chars="\0")
    accepting.add_argument("arguments", nargs=argparse.REMAINDER)
    measuring = add(bench, "Measure speed beside baselines, on throw-away stacks", prefix_chars="\0")
    measuring.add_argument("arguments", nargs=argparse.REMAINDER)
    starting = add(up, "Start the stack in the background, and wait until it is healthy")
    starting.add_argument("--split", action="store_true", help="give each side its own database")
    starting.add_argument(
        "--brokers", type=int, choices=BROKER_COUNTS, help="how many Kafka nodes a new home has (default: 1)"
    )
    starting.add_argument(
        "--services-only", action="store_true", help="start only PostgreSQL, Redis and Kafka"
    )
    add(down, "Stop the stack, keeping its data")
    add(status, "Show the stack's addresses and processes").add_argument(
        "--json", action="store_true", help="print one JSON document"
    )
    managing = add(manage, "Run a Django management command against the stack")
    for sided in (managing, add(env, "Print the stack's settings as shell exports")):
        sided.add_argument("--side", choices=SIDES, help="which side of a split stack")
    managing.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGS")
    return parser


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    run_command(build_parser().parse_args(arguments))


def run_command(options: argparse.Namespace) -> NoReturn:
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, _interrupt)
    try:
        sys.exit(options.command(options))
    except (LauncherError, OSError) as error:
        console.print(str(error), style="red")
        sys.exit(1)
    except KeyboardInterrupt:
        console.print("Interrupted.")
        sys.exit(INTERRUPTED)


def _interrupt(signal_number: int, frame: FrameType | None) -> NoReturn:
    """Unwind once, so that clean-up runs, and let no second signal cut the clean-up short."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def _print_status(stack: Stack) -> None:
    report, out = stack.status(), Console(markup=False, highlight=False, soft_wrap=True)
    if not report["processes"]:
        out.print(f"There is no stack in {stack.home} yet. Start one with the `up` command.")
        return
    table = Table("Process", "State", "Id", box=None, pad_edge=False)
    for process in report["processes"]:
        colour = "green" if process["state"] == "RUNNING" else "yellow"
        table.add_row(process["name"], process["state"], str(process["pid"] or ""), style=colour)
    out.print(table)
    out.print(f"\nTimetabler        {report['timetabler_url']}")
    out.print(f"Resource Booking  {report['booking_url']}")
    out.print(f"Kafka             {report['kafka']}")
    out.print(f"Logs              {stack.home / 'logs'}")
