"""Whole running stacks, each started by the first test that asks for it and shared by the rest.

A test uses one at most, with a scope of its own. After a test, whatever it stopped or froze runs again.
"""

import os
import signal
from contextlib import suppress

import pytest

from timetabler_bridge.launcher.stack import throwaway_stack

SHARED_STACKS = ("split_stack", "stack")
_running = {}


def stack_of(item):
    return next((name for name in SHARED_STACKS if item and name in item.fixturenames), None)


def starts_a_stack(item):
    return bool(stack_of(item) or item.get_closest_marker("own_stack"))


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests that start a stack")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Keep each stack's tests together, and first, since they take longest. Other modules stay whole."""
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if starts_a_stack(item)])
        items[:] = [item for item in items if not starts_a_stack(item)]
    for item in items:
        item.add_marker(pytest.mark.xdist_group(stack_of(item) or item.module.__name__))
    yield  # pytest-django sorts the tests here, and puts those with no test database last.
    items.sort(key=slowest_first)


def slowest_first(item):
    commits = {"transactional_db", "live_server"} & set(item.fixturenames)
    return (*SHARED_STACKS, None).index(stack_of(item)), not starts_a_stack(item), not commits


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """Stop a stack after its last test. Left idle, it would take a fifth of a core from the rest."""
    try:
        return (yield)
    finally:
        if stack_of(item) in _running and stack_of(nextitem) != stack_of(item):
            _running.pop(stack_of(item)).down()


@pytest.fixture(scope="session")
def stack():
    with throwaway_stack() as _running["stack"]:
        yield _running["stack"]


@pytest.fixture(scope="session")
def split_stack():
    with throwaway_stack(split=True) as _running["split_stack"]:
        yield _running["split_stack"]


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
