"""`bridge bench`: take each group of measurements on a throw-away stack, and judge them."""

import argparse
import importlib.util
import pkgutil

import msgspec
from rich.console import Console
from rich.table import Table

from apps.benchmarks.results import GROUPS, SPLIT_GROUPS, Result
from timetabler_bridge.launcher.cli import run_command
from timetabler_bridge.launcher.output import LauncherError, console, step
from timetabler_bridge.launcher.services import connect
from timetabler_bridge.launcher.stack import throwaway_stack

WITH_PEER = {"DJANGO_SETTINGS_MODULE": "config.bench_settings"}
ON_A_RUNNING_STACK = ("latency", "debezium")


def bench(options: argparse.Namespace) -> int:
    if importlib.util.find_spec("jaiminho") is None:
        raise LauncherError(
            "The benchmarks need django-jaiminho. Install this package with its [bench] extra."
        )
    if not 0 < options.scale <= 1:
        raise LauncherError("--scale must be above 0, and at most 1.")
    chosen = options.only or [*GROUPS, *SPLIT_GROUPS]
    results: list[Result] = []
    failures: dict[str, str] = {}
    for group in (group for group in (*GROUPS, *SPLIT_GROUPS) if group in chosen):
        try:
            results += _measure(group, options.scale)
        except Exception as error:  # The other groups' figures took long to get, and still hold.
            failures[group] = str(error) or repr(error)
            console.print(f"The group {group} failed. {failures[group]}", style="red", markup=False)
    if options.json:
        print(
            msgspec.json.encode({"results": results, "scale": options.scale, "failures": failures}).decode()
        )
    else:
        _print_table(results)
    return 0 if not failures and all(result.met for result in results) else 1


def _measure(group: str, scale: float) -> list[Result]:
    """Give each group a stack of its own, so that none inherits another's rows or settings."""
    if group in SPLIT_GROUPS:
        with step(f"Measuring {group}"):
            return list(pkgutil.resolve_name(f"apps.benchmarks.{SPLIT_GROUPS[group]}")(scale))
    # The other groups call the use cases themselves.
    with throwaway_stack(services_only=group not in ON_A_RUNNING_STACK) as stack:
        stack.manage("migrate", settings=WITH_PEER)
        stack.manage("create_topics")
        if group == "debezium":
            with connect(stack.state) as postgres:
                postgres.execute("ALTER SYSTEM SET wal_level = logical")
            stack.stop("postgres")
            stack.start("postgres")
        with step(f"Measuring {group}"):
            report = stack.manage_json("measure", group, "--scale", str(scale), settings=WITH_PEER)
    return msgspec.convert(report["results"], list[Result])


def _print_table(results: list[Result]) -> None:
    table = Table("Measure", "Ours", "Baseline", "Ratio", "Target", "", box=None, pad_edge=False)
    for each in results:
        figures = (f"{each.measured:g} {each.unit}", f"{each.baseline:g}", f"{each.ratio:.3g}")
        verdict, colour = ("met", "green") if each.met else ("MISSED", "red")
        judged = ("none", "") if each.target is None else (f"{each.bound} {each.target:g}", verdict)
        table.add_row(each.name, *figures, *judged, style=colour)
    Console(width=120).print(table)


parser = argparse.ArgumentParser(prog="bridge bench", description="Exits 1 if any target is missed.")
parser.add_argument("--json", action="store_true", help="print one JSON document")
parser.add_argument("--only", action="append", choices=[*GROUPS, *SPLIT_GROUPS], help="take only this group")
parser.add_argument("--scale", type=float, default=1, help="shrink every size, for a quick look")
parser.set_defaults(command=bench)
if __name__ == "__main__":
    run_command(parser.parse_args())
