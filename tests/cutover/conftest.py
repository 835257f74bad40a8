import pytest

from tests.cutover.support import carry_while_waiting, run
from tests.support import activity, location, staff, write


@pytest.fixture
def term(scope, monkeypatch, broker):
    """A mirror-only scope with one class, not yet mirrored."""
    carry_while_waiting(monkeypatch, broker)
    write(scope, location("R1"), location("R2"), staff("s1"), activity("A1", "R1", staff=["s1"]))
    return scope


@pytest.fixture
def enforcing(term):
    run(term, "cutover run")
    return term
