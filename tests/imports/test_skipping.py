"""Choosing the moves that can be made together. No database is needed."""

from datetime import UTC, datetime, timedelta
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from apps.timetable.imports.skipping import Claims, Move, possible_moves
from timetabler_bridge.claims import ClaimSpec

MIDNIGHT = datetime(2027, 2, 1, tzinfo=UTC)


def claims(id, *hours, length=1):
    starts = (MIDNIGHT + timedelta(hours=hour) for hour in hours)
    return [ClaimSpec("location:A", start, start + timedelta(hours=length), id, id) for start in starts]


def moves(**hours):
    """Each class's old hours and its new ones, all in one room."""
    return {id: Move(claims(id, *old), claims(id, *new)) for id, (old, new) in hours.items()}


def test_a_swap_is_one_group_and_a_chain_is_written_from_its_end():
    swap, chain = {"a": ([1], [2]), "b": ([2], [1])}, {"c": ([3], [4]), "d": ([4], [5])}
    assert possible_moves(moves(**swap, **chain), ()) == [["a", "b"], ["d"], ["c"]]
    assert possible_moves(moves(**swap, **chain), {"b", "d"}) == []


def test_of_two_rivals_the_holder_wins_then_one_that_exists_then_the_one_in_fewer_ways():
    assert possible_moves(moves(a=([1], [2]), z=([2], [2, 3])), ()) == [["z"]]
    assert possible_moves(moves(a=([], [2]), z=([1], [2])), ()) == [["z"]]
    assert possible_moves(moves(a=([], [1, 2]), y=([], [1]), z=([], [2])), ()) == [["y"], ["z"]]


def test_a_rival_that_is_itself_skipped_blocks_nothing():
    assert possible_moves(moves(a=([1], [5, 9]), b=([2], [5]), c=([9], [8])), {"c"}) == [["b"]]


def test_a_claim_that_runs_over_midnight_is_met_on_either_day():
    night = Claims(claims("a", 23, length=26))
    assert [night.block(claims("b", hour)) for hour in (22, 23, 30, 48, 49)] == [
        False,
        True,
        True,
        True,
        False,
    ]


def test_the_work_grows_no_faster_than_a_chain_or_a_crowd(monkeypatch):
    size, met, against = 3000, [], Claims.against
    monkeypatch.setattr(Claims, "against", lambda *both: (met.append(1) or each for each in against(*both)))
    chain = moves(**{f"c{n:04}": ([n], [n + 1]) for n in range(size)})
    crowd = moves(**{f"n{n:04}": ([], [-9]) for n in range(size)})

    assert len(possible_moves(chain | crowd, ())) == size + 1
    assert possible_moves(chain, {max(chain)}) == []
    assert len(met) < 20 * size


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.booleans(), st.sets(st.integers(0, 7), max_size=2)), max_size=6),
    st.sets(st.sampled_from("abcdef"), max_size=2),
)
def test_the_choice_is_safe_at_each_group_and_no_larger_one_exists(rows, barred):
    hours = {"abcdef"[n]: ([n] if exists else [], new) for n, (exists, new) in enumerate(rows)}

    def is_safe(made):
        held = [hour for id, (old, new) in hours.items() for hour in (new if id in made else old)]
        return len(held) == len(set(held)) and not made & barred

    groups, made = possible_moves(moves(**hours), barred), set()
    for group in groups:
        made |= set(group)
        assert is_safe(made)
    others = hours.keys() - made
    assert not any(
        is_safe(made | set(more)) for n in range(len(others)) for more in combinations(others, n + 1)
    )
    assert possible_moves(moves(**dict(reversed(hours.items()))), barred) == groups
