"""Which of a file's moves can be made together, when one that is not made keeps its old slot.

A move *needs* each move whose old slot it takes. Moves that need each other, as in a swap, stand or fall
together. Taking those groups in an order in which each comes after all that it needs decides every move
once, and gives what repeating the check until nothing changed would give.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from timetabler_bridge.claims import OPEN_HOLDER, ClaimSpec

DAY_SECONDS = 24 * 60 * 60
RIVALS_COUNTED = 10  # Rows in one room at one time make pairs by the square of their number.


class Move(NamedTuple):
    """The claims that a class has, and those that its row asks for."""

    old: Sequence[ClaimSpec]
    new: Sequence[ClaimSpec]


class Claims:
    """Claims, to be looked up by what they conflict with."""

    def __init__(self, claims: Iterable[ClaimSpec] = ()) -> None:
        self._by_day: dict[tuple[str, int], dict[str, list[ClaimSpec]]] = defaultdict(dict)
        self.add(claims)

    def add(self, claims: Iterable[ClaimSpec]) -> None:
        for claim in claims:
            for day in _days(claim):
                self._by_day[day].setdefault(claim.holder, []).append(claim)

    def against(self, wanted: Iterable[ClaimSpec]) -> Iterator[ClaimSpec]:
        """Yield each claim that conflicts with one of these, perhaps more than once."""
        for claim in wanted:
            for day in _days(claim):
                for holder, held in self._by_day.get(day, {}).items():
                    if holder != claim.holder:
                        yield from (
                            each for each in held if each.start < claim.end and claim.start < each.end
                        )

    def block(self, wanted: Iterable[ClaimSpec]) -> bool:
        return next(self.against(wanted), None) is not None


def possible_moves(moves: Mapping[str, Move], barred: Collection[str]) -> list[list[str]]:
    """Choose moves so that none conflicts with another, or with the old slot of one that is left out.

    No further move could be added. Those that are `barred` are left out. The groups come in an order in
    which they can be made one at a time.
    """
    ids = sorted(moves)
    free = [id for id in ids if id not in barred]
    leaver = {claim.owner: id for id in ids for claim in moves[id].old}
    held = Claims(claim for id in ids for claim in moves[id].old)
    needs = {id: sorted({leaver[each.owner] for each in held.against(moves[id].new)} - {id}) for id in free}
    wanted = Claims(claim for id in free for claim in moves[id].new)
    # Of two that want one slot, a class that exists comes first, and then the one in fewer others' way.
    free.sort(key=lambda id: (not moves[id].old, _count_owners(wanted.against(moves[id].new))))
    groups, made, taken = [], set[str](), Claims()
    for group in _cycles(free, needs):
        needed = set(chain.from_iterable(needs[id] for id in group)).difference(group)
        if needed <= made and _fit([moves[id].new for id in group], taken):
            groups.append(group)
            made.update(group)
            taken.add(claim for id in group for claim in moves[id].new)
    return groups


def _days(claim: ClaimSpec) -> list[tuple[str, int]]:
    if claim.holder == OPEN_HOLDER:
        return []
    first, last = (int(instant.timestamp()) // DAY_SECONDS for instant in (claim.start, claim.end))
    return [(claim.resource, day) for day in range(first, last + 1)]


def _count_owners(claims: Iterable[ClaimSpec]) -> int:
    owners: set[str] = set()
    for claim in claims:
        owners.add(claim.owner)
        if len(owners) == RIVALS_COUNTED:
            break
    return len(owners)


def _fit(wishes: Iterable[Sequence[ClaimSpec]], taken: Claims) -> bool:
    together = Claims()
    for claims in wishes:
        if taken.block(claims) or together.block(claims):
            return False
        together.add(claims)
    return True


def _cycles(roots: Iterable[str], needs: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """Yield the strongly connected components, each after all that it needs. Ids with no entry are left out.

    This is the path-based algorithm, with a stack of its own because a chain may be as long as the file.
    """
    depth: dict[str, int] = {}  # On `path`, while its component is open.
    done: set[str] = set()
    path: list[str] = []
    starts: list[int] = []
    calls: list[tuple[str | None, Iterator[str]]] = [(None, iter(roots))]
    while calls:
        id, onward = calls[-1]
        other = next((each for each in onward if each in needs and each not in done), None)
        if other in depth:
            while starts[-1] > depth[other]:
                starts.pop()
        elif other is not None:
            depth[other] = len(path)
            starts.append(len(path))
            path.append(other)
            calls.append((other, iter(needs[other])))
        else:
            calls.pop()
            if id is not None and starts[-1] == depth[id]:
                group = sorted(path[starts.pop() :])
                del path[depth[id] :]
                done.update(group)
                yield group
