"""Lists and counts as a sentence says them."""

from collections.abc import Iterable, Sequence

MOST_NAMED = 5


def listed(words: Iterable[object]) -> str:
    """Give "a, b and c"."""
    *others, last = [str(word) for word in words] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def first_few(names: Sequence[str], most: int = MOST_NAMED) -> str:
    """Name the first few things that a message is about, and count the others."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def counted(count: int, noun: str) -> str:
    """Give "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
