"""The text that a spreadsheet shows for a value, given the cell's number format (ECMA-376, 18.8.31).

Two things differ on purpose. Dates are written year first, since a format need not tell day from month.
Thousands are not grouped, since a comma would make two rooms of one.
"""

import operator
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, Self

LAST_TIME_ONLY_YEAR = 1904  # A spreadsheet keeps a time of 24:00 as a day of its first year.
MAX_FORMAT_LENGTH = 255  # A spreadsheet takes no longer one.
DIGITS = Context(prec=15, rounding=ROUND_HALF_UP)  # All that a spreadsheet keeps.
TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|d+|h+|.', re.IGNORECASE | re.DOTALL)
CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) ?(-?\d+(?:\.\d+)?)\]")
TESTS = {
    "<=": operator.le,
    ">=": operator.ge,
    "<>": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
PLACES = ("0", "#", "?")

Section = tuple[str, ...]


class Abridged(str):
    """Shown text that leaves out some of what is stored, as 2 does of 1.5, or Monday of a date."""

    whole: str

    def __new__(cls, text: str, whole: str) -> Self:
        self = super().__new__(cls, text)
        self.whole = whole
        return self


class Format(NamedTuple):
    sections: list[Section]
    codes: frozenset[str]


def shown(value: object, number_format: str) -> str:
    if isinstance(value, str):
        last = _read(number_format).sections[-1] if "@" in number_format else ()
        return "".join(value if token == "@" else _literal(token) for token in last) if "@" in last else value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(DIGITS.create_decimal(value), _read(number_format).sections)
    if isinstance(value, date | time | timedelta):
        return _moment(value, _read(number_format).codes)
    return ""


@lru_cache(maxsize=1000)
def _read(number_format: str) -> Format:
    sections: list[list[str]] = [[]]
    for token in TOKEN.findall(number_format[:MAX_FORMAT_LENGTH] or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return Format(list(map(tuple, sections)), frozenset(token.lower() for token in sections[0]))


def _literal(token: str) -> str:
    if token[0] == "[":  # A colour, a condition or a locale, with perhaps a currency's sign.
        return token[2:-1].partition("-")[0] if token[1:2] == "$" else ""
    return {'"': token[1:-1], "\\": token[1:], "_": " ", "*": ""}.get(token[0], token)


def _moment(value: date | time | timedelta, codes: frozenset[str]) -> str:
    if isinstance(value, datetime) and value.year > LAST_TIME_ONLY_YEAR:
        whole = (value + timedelta(seconds=30)).isoformat(" ", "minutes")
    elif isinstance(value, date) and not isinstance(value, datetime):
        whole = f"{value} 00:00"
    else:
        whole = _clock(value, codes)
    if isinstance(value, date) and codes & {"ddd", "dddd"} and not codes & {"d", "dd", "m", "y", "h", "hh"}:
        return Abridged(f"{value:%A}", whole)
    return whole


def _clock(value: datetime | time | timedelta, codes: frozenset[str]) -> str:
    if not isinstance(value, timedelta):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    hour, minute = divmod(round(value.total_seconds() / 60), 60)
    if codes & {"am/pm", "a/p"}:
        return f"{hour % 12 or 12}:{minute:02} {'PM' if 12 <= hour < 24 else 'AM'}"
    return f"{hour:0{1 if 'h' in codes else 2}}:{minute:02}"


def _number(value: Decimal, sections: list[Section]) -> str:
    plain = f"{value.normalize(DIGITS):f}"
    section, sign = _section_for(value, sections)
    codes = [token.lower() for token in section]
    if "e+" in codes or "e-" in codes or not value.is_finite():
        return plain
    if "general" in codes or "@" in codes:
        digits = plain.lstrip("-")
        return sign + "".join(
            digits if each.lower() in ("general", "@") else _literal(each) for each in section
        )
    if "/" in codes and "?" in codes:
        text, is_exact = _fraction(abs(value), "".join(section))
    else:
        text, is_exact = _digits(abs(value) * 100 ** section.count("%"), section)
    return sign + text if is_exact else Abridged(sign + text, plain)


def _section_for(value: Decimal, sections: list[Section]) -> tuple[Section, str]:
    """Return the part of a format that is for this number, and the sign that goes before it."""
    sign = "-" if value < 0 else ""
    tests = [next(filter(None, map(CONDITION.fullmatch, section)), None) for section in sections]
    if any(tests):
        for section, test in zip(sections, tests, strict=True):
            if not test or TESTS[test[1]](value, Decimal(test[2])):
                return section, sign
        return ("General",), sign
    index = 1 if value < 0 else 2 if value == 0 else 0
    if 0 < index < len(sections) and "@" not in sections[index]:
        return sections[index], ""
    return sections[0], sign


def _fraction(value: Decimal, section: str) -> tuple[str, bool]:
    above, _, below = section.partition("/")
    near = Fraction(value).limit_denominator(10 ** min(max(below.count("?"), 1), 5) - 1)
    whole, part = divmod(near, 1) if " " in above.strip() else (0, near)
    return " ".join(str(each) for each in (whole, part) if each) or "0", near == value


def _digits(value: Decimal, section: Section) -> tuple[str, bool]:
    point = section.index(".") if "." in section else len(section)
    before, after = (
        [at for at in span if section[at] in PLACES] for span in (range(point), range(point, len(section)))
    )
    rounded = value.scaleb(len(after)).to_integral_value(ROUND_HALF_UP).scaleb(-len(after))
    whole, _, part = f"{rounded:.{len(after)}f}".partition(".")
    whole, part = whole.lstrip("0"), part.rstrip("0")
    pieces = ["" if token == "," else _literal(token) for token in section]
    for at in reversed(before):  # The first place takes all the digits that are left.
        digits, whole = (whole, "") if at == before[0] else (whole[-1:], whole[:-1])
        pieces[at] = digits or section[at].strip("#?")
    for index, at in enumerate(after):
        pieces[at] = part[index : index + 1] or section[at].strip("#?")
    if after:
        pieces[point] = f"{whole}."
    return "".join(pieces), rounded == value and bool(before or after)
