from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_args

from django.core.management.base import CommandParser

from apps.core.flags import unpublished_note
from apps.core.imports.headings import CLASSES
from apps.core.imports.options import add_reading_options, content_of
from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from apps.timetable.imports.reports import OnClash
from apps.timetable.imports.sources.importer import Approval, Outcome, run_import, try_import
from apps.timetable.imports.sources.options import source_options
from apps.timetable.imports.sources.records import new_run, recording_failure
from apps.timetable.models import ImportRun


class Command(ScopeCommand):
    help = (
        "Import a CSV, XLSX, iCalendar or ITC 2019 file. Importing a source again applies the difference, "
        "with the options that the source remembers."
    )
    side = Side.TIMETABLER

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("file", type=Path)
        add("--source", metavar="NAME", help="The timetable's name (default: the file's).")
        add_reading_options(parser, CLASSES)
        add("--solution", type=Path, metavar="FILE", help="The solution of an ITC problem.")
        add("--day-start", metavar="HH:MM", help="When an ITC day's first slot starts.")
        add("--slot-minutes", type=int, metavar="N", help="The length of an ITC slot.")
        add("--no-new-rooms", action="store_true", default=None, help="Refuse a room that is not known.")
        add("--on-clash", choices=get_args(OnClash), help="What to do with a row that clashes.")
        add("--expected-every", metavar="TIME", help='Alert if no file comes within, say, a "day".')
        add(
            "--forget",
            action="append",
            default=[],
            metavar="OPTION",
            help='Clear one, such as map, or "all".',
        )
        add("--dry-run", action="store_true", help="Check and count, and store nothing.")
        add("--list", action="store_true", help="Also list each change and clash.")
        add("--confirm-removals", action="store_true", help="Allow removing over a fifth.")
        add("--chunks", action="store_true", help="Allow several change sets if enforcing.")

    def run(self, **options: Any) -> object:
        scope, by, filename = self.scope, self.by, options["file"].name
        source = options["source"] or filename
        run = new_run(scope=scope, source=source, filename=filename, origin=ImportRun.Origin.COMMAND, by=by)
        with nullcontext() if options["dry_run"] else recording_failure(run):
            solution = options["solution"] and content_of(options["solution"], "--solution")
            file: dict[str, Any] = {"options": source_options(options, solution=solution)}
            file |= {"content": content_of(options["file"], "file"), "is_named": bool(options["source"])}
        approval = Approval(
            by.name,
            by.reason,
            confirm_removals=options["confirm_removals"],
            allow_chunks=options["chunks"],
            may_displace=True,
            lists_changes=options["list"],
        )
        if options["dry_run"]:
            outcome = try_import(scope=scope, source=source, approval=approval, **file)
        else:
            outcome = run_import(run=run, approval=approval, progress=self.progress, **file)
            if note := unpublished_note(scope):
                self.progress(note)
        return outcome.report if options["json"] else _for_a_person(outcome)


def _for_a_person(outcome: Outcome) -> dict[str, Any]:
    """Give each entry as a sentence, and each new name with its near matches."""
    report = dict(outcome.report)
    for name in ("undone", "skipped", "displaced"):
        report[name] = list(map(str, getattr(outcome.summary, name)))
    for name, kind in (("new_rooms", "location"), ("new_staff", "staff")):
        report[name] = [str(new) for new in outcome.plan.comparison.newcomers if new.kind == kind]
    report["remembered"] = [f"--{name}: {value}" for name, value in report["remembered"].items()]
    return report
