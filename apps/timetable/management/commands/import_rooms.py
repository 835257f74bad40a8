from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from apps.core.flags import unpublished_note
from apps.core.imports.drafts import Options
from apps.core.imports.options import content_of
from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from apps.timetable.imports.rooms.loader import apply_rooms
from apps.timetable.imports.rooms.plans import plan_rooms
from apps.timetable.imports.rooms.previews import room_changes
from apps.timetable.imports.rooms.rows import ROOMS, USUAL


class Command(ScopeCommand):
    help = "Import a list of rooms from a CSV or XLSX file. It adds and updates rooms, and deletes none."
    side = Side.TIMETABLER

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        summary = f"The heading of a field's column: {', '.join(USUAL)}."
        parser.add_argument("--map", action="append", default=[], metavar="FIELD=HEADING", help=summary)
        parser.add_argument(
            "--separator", metavar="SIGN", help="What separates the items of a list in a cell."
        )
        parser.add_argument("--sheet", metavar="NAME", help="Default: the first that lists rooms.")
        parser.add_argument("--encoding", metavar="NAME", help="Such as cp1252, if the text is not UTF-8.")
        parser.add_argument("--dry-run", action="store_true", help="Report, and store nothing.")
        parser.add_argument("--list", action="store_true", help="Also list what changes in each room.")

    def run(self, **options: Any) -> object:
        as_given = {name: options[name] for name in ("separator", "sheet", "encoding")}
        reading = Options(mapping=ROOMS.read_mapping(options["map"]), **as_given)
        plan = plan_rooms(self.scope, content_of(options["file"], "file"), reading)
        summary = plan.summary
        if options["dry_run"]:
            summary.warnings.extend(map(str, plan.refusals()))
        else:
            apply_rooms(plan=plan, filename=options["file"].name, by=self.by)
            if note := unpublished_note(self.scope):
                self.progress(note)
        return {
            "created": summary.created,
            "updated": summary.updated,
            "warnings": summary.warnings,
            "new_rooms": summary.new_rooms if options["json"] else list(map(str, plan.newcomers)),
            **({"changes": list(map(str, room_changes(plan)))} if options["list"] else {}),
        }
