import pytest

from tests.support import activity, deleted, deliver, location, staff, term, write
from timetabler_bridge.states import WEEKDAYS


@pytest.fixture
def taught(scope, settings):
    """A term of 40 weekly classes, in 7 change sets that make a snapshot page each. A39 is deleted."""
    settings.BRIDGE_SNAPSHOT_PAGE_BYTES = 1
    write(scope, term(), *(location(f"R{n}") for n in range(8)), *(staff(f"s{n}") for n in range(5)))
    classes = [
        activity(
            f"A{n}",
            f"R{n % 8}",
            staff=[f"s{n % 5}"],
            term="spring",
            pattern={
                "weeks": [*range(1, 13)],
                "days": [WEEKDAYS[n % 5]],
                "start": f"{9 + n // 5:02}:00",
                "minutes": 50,
            },
        )
        for n in range(40)
    ]
    for start in range(0, 40, 10):
        write(scope, *classes[start : start + 10])
    write(scope, location("R0", capacity=30), activity("A0", "R1"))
    write(scope, deleted("activity", "A39"))
    return scope


@pytest.fixture
def mirrored(taught):
    deliver(taught)
    return taught
