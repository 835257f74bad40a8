import pytest

from apps.adapter import tasks as adapter_tasks
from apps.adapter.inbox import change_set_runner
from apps.core.consumers.parked_records import park
from apps.outbox.tasks import publish_stream
from apps.timetable import tasks as timetable_tasks
from apps.timetable.engine.responses import response_runner
from config.celery import SWEEPS, app
from tests.support import record


def queue_of(task):
    return app.amqp.router.route({}, task)["queue"].name


def test_with_no_publisher_every_sweep_still_runs_and_none_piles_up():
    assert {queue_of(task) for task, _, _ in SWEEPS} == {"default"}
    assert queue_of(publish_stream.name) == "publisher"


@pytest.mark.parametrize(
    ("runner", "sweep"),
    [
        (change_set_runner, adapter_tasks.sweep_held_records),
        (response_runner, timetable_tasks.sweep_engine_responses),
    ],
)
def test_a_sweep_passes_over_a_scope_that_is_being_drained(runner, sweep, make_scope, monkeypatch):
    scopes, drained = {make_scope(), make_scope()}, []
    for scope in scopes:
        park(runner.name, scope, [(record(scope.key, b"{}"), None)])

    def outlast_the_next_sweep(scope):
        drained.append(scope)
        if len(drained) == 1:
            sweep()
        return False

    monkeypatch.setattr(timetable_tasks, "dispatch_on_commit", lambda task, *arguments: task(*arguments))
    monkeypatch.setattr(runner, "drain", outlast_the_next_sweep)
    sweep()

    assert (drained.count(drained[0]), set(drained)) == (1, scopes)
