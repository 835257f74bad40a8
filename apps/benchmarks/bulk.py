"""Whole-timetable jobs at two sizes. Each runs in a process of its own, which reports its peak memory."""

import resource
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from datetime import date

import msgspec

from apps.benchmarks.results import BULK_JOBS, TARGETS, Result, judge
from apps.benchmarks.tools import BENCH, new_scope
from apps.core.flags import set_mode
from apps.core.imports.drafts import Options
from apps.core.imports.itc import read_itc
from apps.core.models import Mode, Scope, Side
from apps.core.scopes import get_scope
from apps.core.telemetry.stopwatch import Stopwatch
from apps.cutover.steps import seed
from apps.outbox.snapshot import snapshot_page
from apps.reconciliation.reconciler import reconcile, seed_mirror
from apps.timetable.imports.loader import load_draft

OCCURRENCES, WEEKS, CLASSES_A_ROOM = 250_000, 10, 50
# Only the jobs that write nothing can be repeated on the same scopes.
ROUNDS = {"snapshot": 5, "reconcile": 5}


def measure_bulk(scale: float) -> Iterator[Result]:
    """A round runs a job small, large, small. The large runs' median is judged against the small runs'."""
    classes = max(round(OCCURRENCES * scale / WEEKS / 10), 1)
    scopes = [(new_scope(), size) for size in (classes, 10 * classes, classes)]
    for job in BULK_JOBS:
        runs = [_in_a_process(job, scope, size) for scope, size in scopes * ROUNDS.get(job, 1)]
        large, small = runs[1::3], runs[0::3] + runs[2::3]
        for place, name in enumerate((f"{job}_time_at_tenfold_size", f"{job}_memory_at_tenfold_size")):
            if name in TARGETS:
                yield judge(name, *(statistics.median(run[place] for run in each) for each in (large, small)))
        for scope, _ in scopes:
            if job == "import":
                seed_mirror(scope=scope, by=BENCH)
            elif job == "reconcile":
                for side in Side.values:
                    set_mode(scope=scope, side=side, mode=Mode.PAUSED, by=BENCH)


def run_job(job: str, scope_key: str, classes: int) -> tuple[float, float]:
    """Return the job's seconds, and this process's peak MiB."""
    scope = get_scope(scope_key)
    problem, solution = _itc_files(classes if job == "import" else 0)
    options = Options(first_day=date(2027, 1, 11), solution=solution)
    jobs: dict[str, Callable[[], object]] = {
        "import": lambda: load_draft(scope=scope, source="bench", draft=read_itc(problem, options), by=BENCH),
        "snapshot": lambda: _read_snapshot(scope),
        "reconcile": lambda: reconcile(scope=scope, repair=False, by=BENCH),
        "seed": lambda: seed(scope, BENCH),
    }
    with Stopwatch() as watch:
        jobs[job]()
    return watch.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _in_a_process(job: str, scope: Scope, classes: int) -> tuple[float, float]:
    # The shell forks, so that Linux does not count this process's peak memory as the child's.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-P", "-m", "django", "measure", "bulk"]
    output = subprocess.check_output([*command, "--job", job, scope.key, str(classes), "--json"])
    return msgspec.json.decode(output, type=tuple[float, float])


def _read_snapshot(scope: Scope) -> None:
    page = snapshot_page(scope, watermark=None, after=0)
    while msgspec.json.encode(page) and page.next_after is not None:
        page = snapshot_page(scope, watermark=page.watermark, after=page.next_after)


def _itc_files(classes: int) -> tuple[bytes, bytes]:
    """Make a clash-free problem and its solution: each room has ten classes on each weekday."""
    offered, chosen = [], []
    for number in range(classes):
        room, place = divmod(number, CLASSES_A_ROOM)
        day, hour = divmod(place, 10)
        time = f'days="{"0" * day}1" start="{(8 + hour) * 12}" weeks="{"1" * WEEKS}"'
        offered.append(f'<class id="{number}"><time {time} length="10"/></class>')
        chosen.append(f'<class id="{number}" {time} room="{room}"/>')
    rooms = "".join(f'<room id="{room}"/>' for room in range(classes // CLASSES_A_ROOM + 1))
    courses = f'<course id="1"><config><subpart>{"".join(offered)}</subpart></config></course>'
    parts = f"<rooms>{rooms}</rooms><courses>{courses}</courses>"
    problem = f'<problem slotsPerDay="288" nrWeeks="{WEEKS}">{parts}</problem>'
    return problem.encode(), f"<solution>{''.join(chosen)}</solution>".encode()
