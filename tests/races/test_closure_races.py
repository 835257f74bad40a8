import msgspec
import pytest

from apps.booking.bookings import BookingBody, place_booking
from apps.booking.catalogue import own_resources
from apps.booking.models import Notice
from tests.notices.tools import for_chess
from tests.support import OPERATOR
from timetabler_bridge.states import Closure


@pytest.mark.parametrize(("is_locked", "kinds"), [(True, {"confirmed", "closed"}), (False, {"confirmed"})])
def test_a_booking_that_commits_as_its_room_closes_is_noticed(
    race, scope, api, monkeypatch, is_locked, kinds
):
    api.put("resources/den", {"name": "Den"})
    if not is_locked:
        monkeypatch.setattr(own_resources, "lock_flags", lambda *_, **__: None)
    body, day = (
        msgspec.convert(for_chess("local:den"), BookingBody),
        Closure("2027-02-01T00:00", "2027-02-02T00:00"),
    )
    race(
        lambda: place_booking(scope=scope, key="b", body=body, by=OPERATOR),
        lambda: own_resources.add_closure(scope=scope, ids=["den"], closure=day, by=OPERATOR),
    )
    assert set(Notice.objects.values_list("kind", flat=True)) == kinds
