import pytest

from tests.booking.campus import Campus
from tests.booking.conftest import campus, timetabled  # noqa: F401 - fixtures
from tests.rules.people import Person


@pytest.fixture
def rooms(api, scope):
    """Resource Booking's own rooms A, B and C, for what does not depend on whose a room is."""
    return Campus(api, scope, "local")


@pytest.fixture
def asker(scope):
    return Person(scope)


@pytest.fixture
def approver(scope):
    return Person(scope)
