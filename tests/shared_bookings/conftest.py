import pytest

from tests.enforcing import enforce, pump
from tests.support import booking, location, write


@pytest.fixture
def enforcing(scope):
    write(scope, location("R"), location("S"), location("Online", exclusive=False))
    enforce(scope)


@pytest.fixture
def booked(enforcing, api, scope):
    """Booking `b` holds room R at nine, and both sides know it."""
    api.put("bookings/b", booking("location:R"))
    pump(scope)
