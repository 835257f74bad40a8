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
UNTELLING_WORDS = frozenset({"the", "room", "rm", "dr", "prof", "professor", "mr", "mrs", "ms", "mx"})
REMARK = re.compile(r" (?:[-\u2013] |\()")
NUMBER_OR_WORD = re.compile(r"\d+|[^\W\d_]+")


class Named(NamedTuple):
    """A room or a person, with all that it is called."""

    id: str
    name: str
    aliases: Sequence[str] = ()

    @classmethod
    def of(cls, key: str, name: str, aliases: Sequence[str], building: str = "", id: str = "") -> "Named":
        """A room also answers to its building followed by any of its names, as some files give it.

        Where it is known by a key such as `location:lab`, `id` is the id within that.
        """
        others = [id, *aliases] if id and id != key else list(aliases)
        in_full = [in_building(building, text) for text in (id or key, name, *aliases)] if building else []
        return cls(key, name, [*others, *in_full])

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
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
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
        return [self.known[id] for id in sorted(self._by_spelling.get(normalised(text), ()))]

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
        # A code is near to a longer name that holds it. Two longer names with one code need not be.
        for outline in [*_outlines(spelling), *_codes(spelling), f"within:{_letters(spelling)}"]:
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
    for outline in outlines | {f"within:{code}" for spelling in named.spellings for code in _codes(spelling)}:
        index[outline].append(named.id)


def _codes(spelling: str) -> list[str]:
    """List the room codes in a longer name, as in `Auditorium B1.03` or `Mill 12 - Teaching Studio`."""
    head = REMARK.split(spelling)[0]
    codes = [
        word for word in spelling.split() if re.search(r"[^\W\d_]", word) and re.search(r"\d\W?\d", word)
    ]
    return [_letters(code) for code in (*codes, head) if code != spelling and re.search(r"\d", code)]


def _letters(spelling: str) -> str:
    return "".join(NUMBER_OR_WORD.findall(spelling))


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
