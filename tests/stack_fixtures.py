"""Whole running stacks, each started by the first test that asks for it and shared by the rest.

Give each test a scope of its own. After a test, whatever it stopped or froze runs again.
"""

import os
import signal
from contextlib import suppress

import pytest

from timetabler_bridge.launcher.stack import throwaway_stack

SHARED_STACKS = ("stack", "split_stack")


@pytest.fixture(scope="session")
def stack():
    with throwaway_stack() as running:
        yield running


@pytest.fixture(scope="session")
def split_stack():
    with throwaway_stack(split=True) as running:
        yield running


@pytest.fixture(autouse=True)
def _leave_stacks_healthy(request):
    used = [request.getfixturevalue(name) for name in SHARED_STACKS if name in request.fixturenames]
    yield
    for running in used:
        processes = running.status()["processes"]
        for process in processes:
            if process["pid"]:
                with suppress(ProcessLookupError):
                    os.kill(process["pid"], signal.SIGCONT)
        running.start(*(process["name"] for process in processes))
