import pytest

from tests.booking.campus import Campus


@pytest.fixture(params=["local", "location"])
def campus(request, api, scope):
    """Each test that asks for this runs on Resource Booking's own rooms, and on Timetabler's."""
    return Campus(api, scope, request.param)


@pytest.fixture
def timetabled(api, scope):
    return Campus(api, scope, "location")
