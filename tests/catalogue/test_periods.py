from datetime import UTC, datetime, timedelta
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from timetabler_bridge.periods import difference, union
from timetabler_bridge.states import Period

ORIGIN, HOUR = datetime(2027, 2, 1, tzinfo=UTC), timedelta(hours=1)
PERIODS = st.lists(
    st.builds(
        lambda at, length: Period(ORIGIN + at * HOUR, ORIGIN + (at + length) * HOUR),
        st.integers(0, 30),
        st.integers(1, 9),
    ),
    max_size=6,
)


def hours(periods):
    return {each.start + n * HOUR for each in periods for n in range((each.end - each.start) // HOUR)}


@given(PERIODS, PERIODS)
def test_union_and_difference_are_those_of_the_hours_themselves(some, others):
    for result, expected in (
        (union(some), hours(some)),
        (difference(some, others), hours(some) - hours(others)),
    ):
        assert hours(result) == expected
        assert all(each.start < each.end for each in result)
        assert all(earlier.end < later.start for earlier, later in pairwise(result))
