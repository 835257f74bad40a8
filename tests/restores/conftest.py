import pytest
from kafka.errors import KafkaTimeoutError

from tests.cutover.support import carry_while_waiting, run
from tests.restores.support import flow
from tests.support import activity, location, write


@pytest.fixture
def term(transactional_db, scope, monkeypatch, broker):
    """A mirror-only scope with one class, in R1 at nine."""
    carry_while_waiting(monkeypatch, broker)
    write(scope, location("R1"), location("R2"), location("R3"), activity("A1", "R1"))
    flow(scope, broker)
    return scope


@pytest.fixture
def enforcing(term, broker):
    run(term, "cutover run")
    flow(term, broker)
    return term


@pytest.fixture
def kafka_down():
    """Call it, and no consumer can be made until `undo`."""

    def refuse(*_, **__):
        raise KafkaTimeoutError()

    with pytest.MonkeyPatch.context() as patch:
        yield lambda: patch.setattr("timetabler_bridge.kafka.KafkaSettings.consumer", refuse) or patch
