"""From a name that somebody typed to the room or person that it means.

The ledger guards ids, so a second id for one real room would defeat it. Every name from a file or a form
comes through here.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from timetabler_bridge.errors import Invalid
from timetabler_bridge.parsers import printable

MAX_NEAR = 3
SHORTEST_MISSPELT, LONGEST_MISSPELT = 6, 60  # In letters. Shorter names differ by one letter on purpose.
UNTELLING_WORDS = frozenset({"the", "and", "room", "rm", "dr", "prof", "professor", "mr", "mrs", "ms", "mx"})
REMARK = re.compile(r" - |: | ?[(\[]|[)\]]")
BESIDE_BUILDING = re.compile(r", ?| - |: | ?\(")
MAX_WORDS_BEFORE = 4  # Of a building or a campus, before a room's name.
# Word processors put these in place of the apostrophe and the hyphen that were typed.
AS_TYPED = str.maketrans("\u2018\u2019\u02bc\u2010\u2011\u2012\u2013\u2014\u2212", "'''------")
NUMBER_OR_WORD = re.compile(r"\d+|[^\W\d_]+")


class Named(NamedTuple):
    """A room or a person, with all that it is called."""

    id: str
    name: str
    aliases: Sequence[str] = ()
    building: str = ""

    @classmethod
    def of(cls, key: str, name: str, aliases: Sequence[str], building: str = "", id: str = "") -> "Named":
        """A room also answers to its building followed by any of its names, as some files give it.

        Where it is known by a key such as `location:lab`, `id` is the id within that.
        """
        others = [id, *aliases] if id and id != key else list(aliases)
        in_full = [in_building(building, text) for text in (id or key, name, *aliases)] if building else []
        return cls(key, name, [*others, *in_full], building)

    @property
    def spellings(self) -> set[str]:
        return {normalised(text) for text in (self.id, self.name, *self.aliases)}

    def __str__(self) -> str:
        return self.name if self.name == self.id else f"{self.name} ({self.id})"


class AmbiguousName(Invalid):
    """A name fits more than one room or person."""

    def __init__(self, field: str, text: str, candidates: Sequence[Named]) -> None:
        choices = " or ".join(printable(str(each)) for each in candidates[:MAX_NEAR])
        more = f", or {len(candidates) - MAX_NEAR} more" if len(candidates) > MAX_NEAR else ""
        super().__init__(field, f"{printable(text)!r} could be {choices}{more}. Write the id of one")
        self.candidates = candidates


def normalised(text: str) -> str:
    """Give the form in which names are compared: no difference of case, spacing or Unicode spelling."""
    if text.isascii():
        return " ".join(text.lower().split())
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).translate(AS_TYPED)
    return " ".join("".join(letter for letter in folded if unicodedata.category(letter) != "Cf").split())


def in_building(building: str, name: str) -> str:
    """Give a room's name in full, as files do: after its building and a space, unless it starts so."""
    return (
        name
        if f"{normalised(name)} ".startswith(f"{normalised(building)} ")
        else f"{building} {name}".strip()
    )


class Resolver:
    """The names of one kind of thing, such as a scope's rooms."""

    def __init__(self, known: Iterable[Named] = ()) -> None:
        self.known: dict[str, Named] = {}
        self._by_spelling: dict[str, set[str]] = defaultdict(set)
        for each in known:
            self.add(each)

    def add(self, named: Named) -> None:
        """Learn a new one, such as a room that a file is about to create."""
        self.known[named.id] = named
        for spelling in named.spellings:
            self._by_spelling[spelling].add(named.id)
        if "_by_outline" in vars(self):
            _index(self._by_outline, named)

    def candidates(self, text: str) -> list[Named]:
        """List the one whose id this is, or else all that have it as id, name or alias once normalised."""
        return [self.known[text]] if text in self.known else self.namesakes(text)

    def namesakes(self, text: str) -> list[Named]:
        """List all that have this as id, name or alias once normalised, even if it is the exact id of one."""
        spelling = normalised(text)
        ids = self._by_spelling.get(spelling) or self._beside_building(spelling)
        return [self.known[id] for id in sorted(ids)]

    def _beside_building(self, spelling: str) -> set[str]:
        """Find a room that is written as `Mill Hall, 12`, `12, Mill Hall` or `12 (Mill Hall)`."""
        pieces = [piece.strip() for piece in BESIDE_BUILDING.split(spelling.removesuffix(")"), maxsplit=2)]
        if len(pieces) != 2 or ("," in spelling and all(piece in self._by_spelling for piece in pieces)):
            return set()  # It may be a list of two rooms, one of which is named like a building.
        return {
            id
            for building, name in (pieces, pieces[::-1])
            for id in self._by_spelling.get(in_building(building, name), ())
            if building and normalised(self.known[id].building) == building
        }

    def resolve(self, text: str, field: str = "name") -> str | None:
        """Give the id that a name means, or None if it is new. Two candidates are an error naming both."""
        candidates = self.candidates(text)
        if len(candidates) > 1:
            raise AmbiguousName(field, text, candidates)
        return candidates[0].id if candidates else None

    def near(self, text: str) -> list[Named]:
        """List a few that a name does not resolve to, and yet may be a slip for, as `1.1` is for `1.10`."""
        own = self._by_spelling.get(normalised(text), set())
        found: dict[str, None] = {}
        spelling = normalised(text)
        # A name is near to a longer one that holds it. Two longer names that hold the same need not be.
        for outline in [*_outlines(spelling), *_held(spelling), f"within:{_bare(spelling)}"]:
            ids = self._by_outline.get(outline, [])[: MAX_NEAR + len(own)]
            found |= dict.fromkeys(id for id in ids if id not in own)
        return [self.known[id] for id in found][:MAX_NEAR]

    @cached_property
    def _by_outline(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = defaultdict(list)
        for named in self.known.values():
            _index(index, named)
        return index


def _index(index: dict[str, list[str]], named: Named) -> None:
    outlines = {outline for spelling in named.spellings for outline in _outlines(spelling)}
    for outline in outlines | {f"within:{held}" for spelling in named.spellings for held in _held(spelling)}:
        index[outline].append(named.id)


def _held(spelling: str) -> list[str]:
    """List the shorter names in one, as in `Auditorium B1.03`, `Physics Lab (30)` or `Main Great Hall`."""
    words, (head, *remarks) = spelling.split(), REMARK.split(spelling)
    codes = [word for word in words if re.search(r"[^\W\d_]", word) and re.search(r"\d\W?\d", word)]
    telling = [word for word in words if word not in UNTELLING_WORDS and NUMBER_OR_WORD.search(word)]
    endings = [" ".join(telling[start:]) for start in range(1, min(len(telling) - 1, MAX_WORDS_BEFORE + 1))]
    names = (*codes, head, *(remark for remark in remarks if not remark.isdigit()), *endings)
    return [bare for name in names if name != spelling and (bare := _bare(name))]


def _bare(spelling: str) -> str:
    return next(_outlines(spelling), "")


def _outlines(spelling: str) -> Iterator[str]:
    """Yield what is left of a name after each kind of slip, the likeliest first. Near names share one.

    A different digit, or a different lone letter, is no slip: `B1.01` and `B1.02` are two rooms.
    """
    plain = "".join(
        each for each in unicodedata.normalize("NFKD", spelling) if not unicodedata.combining(each)
    )
    tokens = [token for token in NUMBER_OR_WORD.findall(plain) if token not in UNTELLING_WORDS]
    if not tokens:
        return
    # Punctuation, spaces, accents and titles. `1.01` may be written `101`, but `11.1` is not `1.11`.
    yield re.sub(r"(?<=\d) (?=\d\b)", ".", " ".join(tokens)).replace(" ", "")
    # Zeros that a spreadsheet drops: at the start of a number, and at the end of its decimals.
    yield "zeros:" + " ".join(token.lstrip("0") for token in tokens)
    yield "decimals:" + re.sub(r"(?<=\d)[.,](\d*?)0*$", lambda found: f".{found[1]}".rstrip("."), plain)
    numbers, words = [each for each in tokens if each.isdigit()], [each for each in tokens if each.isalpha()]
    if any(len(word) > 2 for word in words):
        yield f"order:{numbers}{sorted(words)}"
    if SHORTEST_MISSPELT <= sum(map(len, words)) <= LONGEST_MISSPELT:
        for index, word in enumerate(tokens):
            # One letter more, fewer, changed or out of place. East and west are as close, and no slip.
            if word.isalpha() and len(word) > 3 and word != "west":
                for cut in range(len(word) + 1):
                    yield "letter:" + " ".join(
                        [*tokens[:index], word[:cut] + word[cut + 1 :], *tokens[index + 1 :]]
                    )
