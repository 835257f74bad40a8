"""The benchmarks run, and judge what they measure. No test here looks at a speed."""

import json
import subprocess
import sys

import pytest

from apps.benchmarks import __main__ as bench
from apps.benchmarks import bulk, rush, split_site
from apps.benchmarks.clashes import measure_clashes
from apps.benchmarks.history import Workday
from apps.benchmarks.results import TARGETS, judge
from apps.core.db.sql import run_sql
from timetabler_bridge.paths import ROOT


@pytest.mark.parametrize(
    ("name", "measured", "met"),
    [
        ("writes_vs_capture_off", 60, True),
        ("writes_vs_capture_off", 59.9, False),
        ("commit_to_mirror_p95_vs_floor", 400, True),
        ("commit_to_mirror_p95_vs_floor", 401, False),
        ("publisher_vs_debezium", 1, True),
    ],
)
def test_a_ratio_is_judged_on_the_right_side_of_its_target(name, measured, met):
    assert judge(name, measured, 100).met is met


def test_a_group_that_fails_is_named_and_costs_no_other_its_figures(monkeypatch, capsys):
    def measure(group, scale):
        if group == "writes":
            raise TimeoutError("Nothing arrived.")
        return [judge("clash_list_vs_bare_sql", 1, 1)]

    monkeypatch.setattr(bench, "_measure", measure)

    assert bench.bench(bench.parser.parse_args(["--json", "--only=writes", "--only=clashes"])) == 1
    report = json.loads(capsys.readouterr().out)
    assert report["failures"] == {"writes": "Nothing arrived."}
    assert [result["name"] for result in report["results"]] == ["clash_list_vs_bare_sql"]


def test_the_clash_list_agrees_with_its_baseline(transactional_db):
    assert [result.name for result in measure_clashes(0.01)] == ["clash_list_vs_bare_sql"]


def test_each_bulk_job_runs_after_the_one_before(transactional_db, monkeypatch):
    monkeypatch.setattr(bulk, "_in_a_process", lambda job, scope, size: bulk.run_job(job, scope.key, size))
    monkeypatch.setattr(bulk, "ROUNDS", {})

    names = {result.name for result in bulk.measure_bulk(0.001)}

    assert names == {name for name in TARGETS if name.endswith("_at_tenfold_size")}


def test_the_split_site_groups_see_a_booking_wait_and_then_settle(db, broker):
    workday = Workday(broker)
    jobs, key = dict(workday.jobs()), workday.scope.key
    is_pending = f"SELECT EXISTS ({split_site.PENDING})"

    jobs["book"]()
    assert run_sql(is_pending, [key]) == [(True,)]
    jobs["deliver"]()

    assert run_sql(is_pending, [key]) == [(False,)]
    [timing] = [split_site.Timing(*row) for row in run_sql(split_site.TIMINGS, [key, 0])]
    assert timing.outcome == "applied"
    assert run_sql(rush.FIRST_RECEIPT, [0]) != [(None,)]


@pytest.mark.own_stack
def test_a_small_run_reports_its_groups_and_exits_by_its_verdicts():
    groups = ["--only=writes", "--only=backlog", "--only=reserving", "--only=largest"]
    command = [sys.executable, "-m", "timetabler_bridge.launcher", "bench", "--json", "--scale=0.01", *groups]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert run.stdout, run.stderr
    results = json.loads(run.stdout)["results"]
    expected = [
        name for name in TARGETS if name.startswith(("writes", "publisher", "adapter", "reserve", "largest"))
    ]
    expected.remove("publisher_vs_debezium")
    assert [result["name"] for result in results] == expected
    for result in results:
        assert result["ratio"] == pytest.approx(result["measured"] / result["baseline"], rel=0.02)
    assert run.returncode == (0 if all(result["met"] for result in results) else 1)
