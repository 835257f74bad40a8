from django.core.management.base import CommandParser
from django.utils.module_loading import import_string

from apps.benchmarks.results import GROUPS
from apps.core.management.base import BridgeCommand


class Command(BridgeCommand):
    help = "Take one group of measurements for `bench`, which runs this on its throw-away stack."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("group", choices=GROUPS)
        parser.add_argument("--scale", type=float, default=1)
        parser.add_argument("--job", nargs=3, metavar=("NAME", "SCOPE", "CLASSES"))

    def run(self, group: str, scale: float, job: list[str] | None, **_: object) -> object:
        if job:
            return import_string("apps.benchmarks.bulk.run_job")(job[0], job[1], int(job[2]))
        return {"results": list(import_string(f"apps.benchmarks.{GROUPS[group]}")(scale))}
