from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from msgspec.structs import asdict

from apps.core.errors import Invalid
from apps.core.flags import unpublished_note
from apps.core.imports.drafts import Options
from apps.core.imports.headings import CLASSES, USUAL
from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from apps.timetable.imports.clashes import in_words
from apps.timetable.imports.known_names import read_in_scope
from apps.timetable.imports.loader import apply_plan, import_lock, plan_import
from apps.timetable.imports.previews import changes_in
from apps.timetable.management.files import content_of
from timetabler_bridge.files.dates import DATE_ORDERS


class Command(ScopeCommand):
    help = "Import a CSV, XLSX, iCalendar or ITC 2019 file. Importing a source again applies the difference."
    side = Side.TIMETABLER

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--source", metavar="NAME", help="The timetable's name (default: the file's).")
        parser.add_argument("--first-day", metavar="DATE", help="The first day of week 1, as YYYY-MM-DD.")
        parser.add_argument("--last-day", metavar="DATE", help="The last day, for days with no weeks.")
        parser.add_argument("--solution", type=Path, metavar="FILE", help="The solution of an ITC problem.")
        parser.add_argument("--day-start", metavar="HH:MM", help="When an ITC day's first slot starts.")
        parser.add_argument("--slot-minutes", type=int, metavar="N", help="The length of an ITC slot.")
        summary = f"Which column holds a field: {', '.join(USUAL)}."
        parser.add_argument("--map", action="append", default=[], metavar="FIELD=HEADING", help=summary)
        parser.add_argument("--date-order", choices=DATE_ORDERS, help="How to read a date like 01/02/2027.")
        parser.add_argument("--separator", metavar="SIGN", help="What separates rooms or staff in a cell.")
        parser.add_argument("--sheet", metavar="NAME", help="Default: the first that holds a timetable.")
        parser.add_argument("--encoding", metavar="NAME", help="Of a file that is not UTF-8, such as cp1252.")
        parser.add_argument("--horizon", metavar="DATE", help="The last day of an endless series.")
        parser.add_argument("--no-new-rooms", action="store_true", help="Refuse a room that is not known.")
        parser.add_argument("--dry-run", action="store_true", help="Check and count, and store nothing.")
        parser.add_argument("--list", action="store_true", help="Also list each change and clash.")
        parser.add_argument("--confirm-removals", action="store_true", help="Allow removing over a fifth.")
        parser.add_argument("--chunks", action="store_true", help="Allow several change sets if enforcing.")

    def run(self, **options: Any) -> object:
        scope, by = self.scope, self.by
        as_given = ("slot_minutes", "date_order", "separator", "sheet", "encoding")
        reading = Options(
            first_day=_day(options["first_day"], "--first-day"),
            last_day=_day(options["last_day"], "--last-day"),
            solution=options["solution"] and content_of(options["solution"], "--solution"),
            day_start=_clock(options["day_start"]) if options["day_start"] else None,
            mapping=CLASSES.read_mapping(options["map"]),
            horizon=_day(options["horizon"], "--horizon"),
            **{name: options[name] for name in as_given},
        )
        draft = read_in_scope(scope, content_of(options["file"], "file"), reading)
        source = options["source"] or options["file"].name
        allowed = {"confirm_removals": options["confirm_removals"], "allow_chunks": options["chunks"]}
        if options["dry_run"]:
            plan = plan_import(scope, source, draft, no_new_rooms=options["no_new_rooms"])
            plan.comparison.summary.warnings.extend(map(str, plan.refusals(**allowed)))
        else:
            with import_lock(scope, source):
                plan = plan_import(scope, source, draft, no_new_rooms=options["no_new_rooms"])
                apply_plan(plan=plan, by=by, progress=self.progress, **allowed)
        if not options["dry_run"] and (note := unpublished_note(scope)):
            self.progress(note)
        report = asdict(plan.comparison.summary)
        if not options["json"]:  # A person gets the near matches beside each name.
            for name, kind in (("new_rooms", "location"), ("new_staff", "staff")):
                report[name] = [str(new) for new in plan.comparison.newcomers if new.kind == kind]
        if options["list"]:
            report["read_as"] = [" -> ".join(pair) for pair in plan.comparison.readings]
            report["changes"] = list(map(str, changes_in(plan)))
            report["clashes"] = list(map(in_words, plan.comparison.clashes.pairs))
        return report


def _day(text: str | None, option: str) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Invalid(option, "Write it as YYYY-MM-DD") from None


def _clock(text: str) -> time:
    try:
        return datetime.strptime(text.strip(), "%H:%M").time()  # noqa: DTZ007 - a wall-clock time
    except ValueError:
        raise Invalid("--day-start", "Write it as HH:MM") from None
