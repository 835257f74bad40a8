import pytest

from tests.admin.people import make_user, signed_in
from tests.support import deliver, location, staff, term, write


@pytest.fixture
def campus(scope):
    rooms = (location("R", capacity=30), location("S", capacity=40), location("T", capacity=20))
    write(scope, *rooms, staff("1"), term())
    deliver(scope)
    return scope


@pytest.fixture
def clerk(campus):
    return signed_in(make_user(is_superuser=True))
