import pytest

from apps.timetable.models import Activity
from tests.support import deleted, location, term, write
from tests.timetable.test_class_dates import SECOND, moved, weekly


@pytest.fixture
def cancelled(race, scope):
    write(scope, term(), location("R"), location("S"), weekly(SECOND))


def stored():
    return sorted(Activity.objects.values_list("key", flat=True))


@pytest.mark.parametrize(("edit", "left"), [(deleted("activity", "A"), []), (weekly(), ["A"])])
def test_a_date_that_is_changed_while_its_class_is_written_goes_with_it(race, scope, cancelled, edit, left):
    first, second = race(lambda: write(scope, moved()), lambda: write(scope, edit))

    assert (first.outcome, second.outcome, race.waited) == ("applied", "applied", True)
    assert stored() == left


@pytest.mark.parametrize(
    ("edit", "left"), [(deleted("activity", "A"), []), (weekly(), ["A"]), (moved("B"), ["A", "B"])]
)
def test_a_date_that_has_just_lost_its_place_is_refused(race, scope, cancelled, edit, left):
    _, second = race(lambda: write(scope, edit), lambda: write(scope, moved()))

    assert (second.code, race.waited) == ("invalid", True)
    assert stored() == left
