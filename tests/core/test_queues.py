from apps.outbox.tasks import publish_stream
from config.celery import SWEEPS, app


def queue_of(task):
    return app.amqp.router.route({}, task)["queue"].name


def test_with_no_publisher_every_sweep_still_runs_and_none_piles_up():
    assert {queue_of(task) for task, _, _ in SWEEPS} == {"default"}
    assert queue_of(publish_stream.name) == "publisher"
