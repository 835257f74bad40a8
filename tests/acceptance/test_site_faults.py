"""What a site's description must offer for each of Phase 2's outages."""

import sys

import pytest

from timetabler_bridge.acceptance.phase2 import plan
from timetabler_bridge.acceptance.phase2.chaos import plan_trouble
from timetabler_bridge.acceptance.runner import new_record
from timetabler_bridge.acceptance.site_target import SiteTarget

DESCRIPTION = """
commit = "c0ffee"
hardware = "None"
timetabler = {url = "http://127.0.0.1:1", manage = ["false"]}
booking = {url = "http://127.0.0.1:1", manage = ["false"]}
kafka = {bootstrap_servers = "127.0.0.1:1"}
"""
REQUIRED_COMMANDS = ("stop", "start", "kill", "configure", "usage", "logs", "skew")
SCRIPT = """
import sys
print(*sys.argv[2:], file=open(sys.argv[1], "a"))
print('{"25432": "database.example:5432"}')
"""
CLUSTER = "kafka_nodes = {kafka = 11, kafka-2 = 12, kafka-3 = 13}"
LOSSES, PARTITIONS = {"leader_loss", "quorum_loss"}, {"kafka_partition", "database_partition"}


def site(folder, nodes="", *commands):
    script, description = folder / "script.py", folder / "site.toml"
    script.write_text(SCRIPT)
    words = [sys.executable, str(script), str(folder / "calls")]
    lines = [f"{name} = {[*words, name]}" for name in (*REQUIRED_COMMANDS, *commands)]
    description.write_text("\n".join([DESCRIPTION, nodes, "[commands]", *lines]))
    return SiteTarget(description)


@pytest.mark.parametrize(
    ("nodes", "commands", "planned"),
    [
        ("", [], set()),
        ("", ["halt", "divert"], PARTITIONS),
        (CLUSTER, [], set()),
        (CLUSTER, ["halt"], LOSSES),
        (CLUSTER, ["halt", "divert"], LOSSES | PARTITIONS),
    ],
)
def test_a_run_plans_only_the_outages_that_its_target_can_suffer(tmp_path, capsys, nodes, commands, planned):
    record = new_record(
        profile="quick", commit="", version=plan.VERSION, steps=plan.STEPS, settings=plan.QUICK, limits=[]
    )

    settings = plan.fitted(record, site(tmp_path, nodes, *commands)).plan.settings

    processes, ports = plan_trouble(settings)
    assert {trouble.kind for trouble in processes} & (LOSSES | PARTITIONS) == planned
    assert len(processes + ports) == settings["faults"] == plan.QUICK["faults"] - 4 + len(planned)
    assert settings["brokers"] == (3 if nodes else 1)
    assert ("cannot open the gate" in capsys.readouterr().err) == (planned != LOSSES | PARTITIONS)


def test_a_site_is_skewed_and_rolled_back_by_its_own_scripts(tmp_path):
    target = site(tmp_path, 'previous_release = "decade"', "deploy")

    with target.skewed("booking", -60), target.rolled_back():
        pass

    calls = (tmp_path / "calls").read_text().splitlines()
    assert calls[1::3] == ["skew booking -60", "deploy previous", "deploy current", "skew booking 0"]
    assert target.previous_release == "decade"


def test_a_sites_scripts_are_called_as_the_guide_says(tmp_path):
    target = site(tmp_path, CLUSTER, "halt", "divert")

    with target.halted("kafka", "kafka-3"):
        assert target.divert("web", "postgres") == {25432: "database.example:5432"}
        target.end_diversion("web")

    calls = (tmp_path / "calls").read_text().splitlines()
    assert calls == ["halt kafka kafka-3", "divert web postgres", "divert web", "start kafka kafka-3"]
