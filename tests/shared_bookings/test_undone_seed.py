from unittest import mock

import pytest

from apps.core.errors import NotAllowedNow
from apps.reconciliation import runs
from apps.reconciliation.reconciler import seed_mirror, undo_seed
from tests.shared_bookings.tools import FIRST
from tests.support import OPERATOR, activity, write


def test_a_seed_that_showed_a_booking_an_edit_is_not_undone(booked, api, scope):
    write(scope, activity(FIRST, "S"))
    with mock.patch.object(runs, "_move_cursor", side_effect=KeyError), pytest.raises(KeyError):
        seed_mirror(scope=scope, by=OPERATOR)

    with pytest.raises(NotAllowedNow, match="Run the seed again"):
        undo_seed(scope=scope, by=OPERATOR)

    assert api.get("bookings/b").json()["resources"] == ["location:S"]
