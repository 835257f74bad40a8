import pytest

from tests.catalogue.campus import ROOMS
from tests.cutover.support import carry_while_waiting
from tests.enforcing import enforce
from tests.support import write


@pytest.fixture
def mirror_only(scope):
    write(scope, *ROOMS)


@pytest.fixture
def enforcing(mirror_only, scope):
    enforce(scope)


@pytest.fixture
def can_cut_over(mirror_only, monkeypatch, broker):
    carry_while_waiting(monkeypatch, broker)
