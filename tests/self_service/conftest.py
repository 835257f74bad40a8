import pytest

from tests.enforcing import enforce
from tests.self_service.people import Person
from tests.support import location, staff, term, write


@pytest.fixture
def campus(scope):
    main = {"building": "Main"}
    rooms = (
        location("R", capacity=30, features=["Piano"], **main),
        location("S", capacity=40, **main),
        location("T", capacity=12, building="Annexe"),
    )
    write(scope, *rooms, staff("1"), term())
    enforce(scope)
    return scope


@pytest.fixture
def chess(campus):
    return Person(campus, "Chess Society")


@pytest.fixture
def choir(campus):
    return Person(campus, "Choir")
