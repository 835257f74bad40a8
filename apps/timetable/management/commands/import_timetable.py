from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from apps.core.commands import BridgeCommand, add_operator_options, add_scope_option, operator_from
from apps.core.errors import Invalid, TooLarge
from apps.core.models import Side
from apps.core.scopes import get_scope
from apps.timetable.imports.drafts import MAX_FILE_BYTES, Options
from apps.timetable.imports.itc import read_itc
from apps.timetable.imports.loading import load_draft


class Command(BridgeCommand):
    help = "Import an ITC 2019 timetable. Importing a source again applies only the difference."
    side = Side.TIMETABLER

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        add_scope_option(parser)
        parser.add_argument(
            "--source", metavar="NAME", help="Whose activities these are. Default: the file's name."
        )
        parser.add_argument("--first-day", metavar="DATE", help="The first day of week 1, as YYYY-MM-DD.")
        parser.add_argument("--solution", type=Path, metavar="FILE", help="The solution of an ITC problem.")
        parser.add_argument("--day-start", metavar="HH:MM", help="When an ITC day's first slot starts.")
        parser.add_argument("--slot-minutes", type=int, metavar="N", help="The length of an ITC slot.")
        parser.add_argument("--dry-run", action="store_true", help="Check and count, and store nothing.")
        parser.add_argument("--confirm-removals", action="store_true", help="Allow removing over a fifth.")
        parser.add_argument(
            "--chunks", action="store_true", help="Allow several change sets while enforcing."
        )
        add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        scope = get_scope(options["scope"])
        reading = Options(
            first_day=_day(options["first_day"]) if options["first_day"] else None,
            solution=options["solution"] and _content(options["solution"], "--solution"),
            day_start=_clock(options["day_start"]) if options["day_start"] else None,
            slot_minutes=options["slot_minutes"],
        )
        return load_draft(
            scope=scope,
            source=options["source"] or options["file"].name,
            draft=read_itc(_content(options["file"], "file"), reading),
            by=operator_from(options),
            dry_run=options["dry_run"],
            confirm_removals=options["confirm_removals"],
            allow_chunks=options["chunks"],
            progress=self.progress,
        )


def _content(path: Path, field: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Invalid(field, f"Cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise TooLarge(f"{field}: Must be at most {MAX_FILE_BYTES // 2**20} MiB")
    return content


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise Invalid("--first-day", "Write it as YYYY-MM-DD") from None


def _clock(text: str) -> time:
    try:
        return datetime.strptime(text.strip(), "%H:%M").time()  # noqa: DTZ007 - a wall-clock time
    except ValueError:
        raise Invalid("--day-start", "Write it as HH:MM") from None
