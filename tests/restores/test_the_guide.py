"""The commands of the guide, taken from its page and run against real stacks."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx

from tests.cutover.support import SIGNED
from tests.live import LiveScope
from tests.shared_bookings.tools import hour
from tests.support import activity, booking, eventually, location
from timetabler_bridge.launcher import downloads
from timetabler_bridge.launcher.services import SERVICES
from timetabler_bridge.paths import ROOT

GUIDE = ROOT / "docs/how-to/back-up-and-restore.md"
ALERTS = "SELECT details FROM core_alert WHERE scope_id = %(scope)s AND name = 'restore_detected'"


def follow(live, heading, side, backup):
    """Run the block of commands under one of the guide's headings."""
    section = GUIDE.read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    [commands] = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    programs = [Path(sys.executable).parent, downloads.conda_program(downloads.POSTGRESQL, "pg_dump").parent]
    path = os.pathsep.join([*map(str, programs), os.defpath])
    ours = {"PATH": path, "BACKUP": str(backup), "SCOPE": live.key, "USER": "operator"}
    environment = live.stack.environment(side) | ours
    done = subprocess.run(["sh", "-ec", commands], env=environment, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout


def cut_over(stack):
    live = LiveScope(stack)
    live.change(location("R"))
    stack.manage("cutover", "run", "--scope", live.key, *SIGNED)
    return closing(live)


def book(live, key, at):
    return live.booking.put(f"bookings/{key}", json=booking("location:R", at=hour(at)))


def confirm(live, key, at):
    eventually(lambda: book(live, key, at).status_code == 200)
    live.wait_until_mirrored()


def restore_under_fire(live, side, backup, *requests):
    """Restore, and start everything with clients already retrying. Give the code that each first gets."""

    def first_answer(request):
        try:
            reply = request().json()
        except httpx.TransportError:
            return None
        code = reply.get("code", "accepted")
        return None if code.endswith("unavailable") else code

    stack = live.stack
    names = [each["name"] for each in stack.status()["processes"] if not each["name"].startswith(SERVICES)]
    stack.stop(*names)
    follow(live, "Restore", side, backup)
    with ThreadPoolExecutor() as clients:
        answers = [clients.submit(eventually, lambda r=each: first_answer(r), 300) for each in requests]
        stack.start(*names)
        return [answer.result() for answer in answers]


def behind(live, side):
    alerts = eventually(lambda: live.rows(side, f"{ALERTS} AND resolved_at IS NULL"))
    return alerts[0][0]["behind"][0].partition(":")[0]


def owners(live):
    return [row["owner"].partition("/")[0] for row in live.occupancy()]


def test_one_database_survives_a_crash_and_pauses_after_a_restore(stack, tmp_path):
    with cut_over(stack) as live:
        follow(live, "Back up", "booking", tmp_path / "dump")
        stack.crash("postgres")
        confirm(live, "lost", 9)

        rivals = (lambda: book(live, "rival", 9), lambda: live.change(activity("Rival", "R")))
        assert restore_under_fire(live, "booking", tmp_path / "dump", *rivals) == ["paused", "paused"]

        assert behind(live, "booking") == "Timetabler is behind Kafka"
        report = json.loads(follow(live, "Recover", "booking", ""))
        assert (report["mode"], report["lost_booking_requests"]) == ("enforcing", ["lost"])
        confirm(live, "after", 9)
        assert owners(live) == ["booking:after"]


def test_each_side_of_a_split_site_is_restored_in_turn(split_stack, tmp_path):
    with cut_over(split_stack) as live:
        follow(live, "Back up", "booking", tmp_path / "booking")
        assert live.change(activity("Class", "R")).status_code == 200
        live.wait_until_mirrored()

        rivals = (lambda: book(live, "rival", 9), lambda: live.change(activity("Rival", "R")))
        assert restore_under_fire(live, "booking", tmp_path / "booking", *rivals) == ["paused", "paused"]
        assert behind(live, "timetabler") == "Resource Booking is behind Timetabler"
        follow(live, "Recover", "booking", "")
        assert book(live, "rival", 9).json()["code"] == "resource_conflict"

        follow(live, "Back up", "timetabler", tmp_path / "timetabler")
        confirm(live, "kept", 11)

        def rival():
            return live.change(activity("Rival", "R", at=hour(11)))

        assert restore_under_fire(live, "timetabler", tmp_path / "timetabler", rival) == ["paused"]
        assert behind(live, "booking") == "Timetabler is behind Resource Booking"
        assert json.loads(follow(live, "Recover", "booking", ""))["reinstated"] == ["booking:kept/2027-02-01"]
        assert rival().json()["code"] == "resource_conflict"
        confirm(live, "after", 13)
        assert owners(live) == ["activity:Class", "booking:kept", "booking:after"]
