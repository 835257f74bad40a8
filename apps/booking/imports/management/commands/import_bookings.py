from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from msgspec.structs import asdict

from apps.booking.imports.loader import import_bookings
from apps.booking.imports.plans import plan_import
from apps.core.imports.headings import BOOKINGS
from apps.core.imports.options import add_reading_options, content_of, day_option, reading_options
from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from timetabler_bridge.parsers import printable


class Command(ScopeCommand):
    help = "Bring existing bookings in from a CSV, XLSX or iCalendar file. Running it again adds nothing."
    side = Side.BOOKING

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        add_reading_options(parser, BOOKINGS)
        parser.add_argument("--since", metavar="DATE", help="Leave out the dates before this day.")
        parser.add_argument("--dry-run", action="store_true", help="Check and count, and store nothing.")
        parser.add_argument("--list", action="store_true", help="Also list each new booking.")

    def run(self, file: Path, **options: Any) -> object:
        scope, reading = self.scope, reading_options(options, BOOKINGS)
        content, since = content_of(file, "file"), day_option(options["since"], "--since")
        if options["dry_run"]:
            report = plan_import(scope, content, reading, since).report()
        else:
            report = import_bookings(
                scope=scope,
                filename=printable(file.name),
                content=content,
                options=reading,
                since=since,
                by=self.by,
                progress=self.progress,
            )
        printed = asdict(report)
        if not options["json"]:
            printed |= {name: list(map(str, printed[name])) for name in ("refused", "bookings")}
        if not options["list"]:
            del printed["bookings"]
        return printed
