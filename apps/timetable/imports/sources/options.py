"""The options of a source: those that a run gives, over those that earlier runs left."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import msgspec

from apps.core.errors import Invalid
from apps.core.imports.drafts import Options
from apps.core.imports.headings import CLASSES
from apps.core.imports.options import reading_options
from apps.timetable.imports.reports import OnClash
from timetabler_bridge.files.kinds import FileKind

TABLES = {FileKind.CSV, FileKind.XLSX}
# The kinds of file that an option means something for. One that is not here is for every kind.
MEANT_FOR = {
    "first_day": {*TABLES, FileKind.XML},
    "last_day": TABLES,
    "mapping": TABLES,
    "date_order": TABLES,
    "separator": {*TABLES, FileKind.CALENDAR},
    "sheet": {FileKind.XLSX},
    "encoding": {FileKind.CSV, FileKind.CALENDAR},
    "horizon": {FileKind.CALENDAR},
    "solution": {FileKind.XML},
    "day_start": {FileKind.XML},
    "slot_minutes": {FileKind.XML},
}
HOURS_IN = {"hour": 1, "day": 24, "week": 7 * 24}
MAX_EXPECTED_HOURS = 366 * 24
ALL = "all"


@dataclass(frozen=True)
class SourceOptions(Options):
    """None means that an option is not given. Release 1 reads the stored form as plain `Options`."""

    on_clash: OnClash | None = None
    no_new_rooms: bool | None = None
    expected_every: int | None = None  # In hours. Zero means never.
    forget: tuple[str, ...] = ()  # Remembered options that this run does without, and then clears.

    @classmethod
    def of(cls, options: Options, **more: Any) -> "SourceOptions":
        return cls(**vars(options) | more)

    @classmethod
    def unpacked(cls, stored: bytes | memoryview) -> "SourceOptions":
        return msgspec.msgpack.decode(stored, type=cls) if stored else cls()

    def packed(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def given(self) -> dict[str, Any]:
        return {name: value for name in FLAGS if (value := getattr(self, name)) not in (None, {})}

    def without(self, names: Iterable[str]) -> "SourceOptions":
        dropped = set(names)
        return SourceOptions(**{name: value for name, value in self.given().items() if name not in dropped})

    def over(self, remembered: "SourceOptions") -> "SourceOptions":
        """Headings are overridden one by one, so that naming a further column does not lose the rooms."""
        kept = remembered.without(self.forget)
        return replace(replace(kept, **self.given()), mapping=kept.mapping | self.mapping)

    def not_in(self, given: "SourceOptions") -> "SourceOptions":
        """Give what is left of these options when a run's own are taken out."""
        mapping = {field: heading for field, heading in self.mapping.items() if field not in given.mapping}
        return replace(self.without(given.given()), mapping=mapping)

    def meant_for(self, kind: FileKind, content: bytes) -> "SourceOptions":
        """Leave out what was remembered for another kind of file, or for text in another encoding."""
        others = [name for name, kinds in MEANT_FOR.items() if kind not in kinds]
        if self.encoding and _tells_its_encoding(content):
            others.append("encoding")
        return self.without(others)

    def as_text(self) -> dict[str, str]:
        """Give each option under its name in the command, and a solution by its size."""
        special = {
            "mapping": ", ".join(map("=".join, self.mapping.items())),
            "solution": f"a file of {len(self.solution or b''):,} bytes",
            "day_start": self.day_start and f"{self.day_start:%H:%M}",
            "no_new_rooms": "yes" if self.no_new_rooms else "no",
            "expected_every": write_interval(self.expected_every or 0),
        }
        return {FLAGS[name]: str(special.get(name, value)) for name, value in self.given().items()}


# Each option that a source remembers, and its name in the command.
FLAGS = {
    each.name: "map" if each.name == "mapping" else each.name.replace("_", "-")
    for each in fields(SourceOptions)
    if each.name != "forget"
}
NAMES = {flag: name for name, flag in FLAGS.items()}


def source_options(typed: Mapping[str, Any], *, solution: bytes | None) -> SourceOptions:
    """Read the options of a command or a request, by their names in argparse."""
    return SourceOptions.of(
        reading_options(typed, CLASSES, solution=solution),
        on_clash=typed["on_clash"],
        no_new_rooms=typed["no_new_rooms"],
        expected_every=read_interval(typed["expected_every"]) if typed["expected_every"] else None,
        forget=read_forgotten(typed["forget"]),
    )


def read_forgotten(flags: Iterable[str]) -> tuple[str, ...]:
    asked = {flag.strip().lstrip("-").replace("_", "-") for each in flags for flag in each.split(",")}
    if asked - {ALL, *NAMES}:
        raise Invalid("--forget", f"Name one of {', '.join(NAMES)}, or {ALL}")
    return tuple(name for flag, name in NAMES.items() if asked & {ALL, flag})


def read_interval(text: str) -> int:
    """Read "day", "12 hours" or "2w" as hours, and "never" as zero."""
    if (text := text.strip().lower()) == "never":
        return 0
    if match := re.fullmatch(r"([0-9]{0,5}) ?(h|d|w|hours?|days?|weeks?)", text):
        unit = next(hours for name, hours in HOURS_IN.items() if name[0] == match[2][0])
        if 0 < (hours := int(match[1] or 1) * unit) <= MAX_EXPECTED_HOURS:
            return hours
    raise Invalid("--expected-every", 'Write a time of up to a year, such as "day" or "12 hours", or "never"')


def write_interval(hours: int) -> str:
    if not hours:
        return "never"
    name, count = next((name, hours // size) for name, size in reversed(HOURS_IN.items()) if not hours % size)
    return name if count == 1 else f"{count} {name}s"


def _tells_its_encoding(content: bytes) -> bool:
    """Text in another encoding is valid UTF-8 only by way of NULs or escapes, or if it reads the same."""
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return True
    try:
        content.decode()
    except UnicodeError:
        return False
    return b"\0" not in content and b"\x1b" not in content
