from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from apps.core.errors import Invalid
from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from apps.reconciliation.export import findings_csv
from apps.reconciliation.models import Finding
from apps.reconciliation.reconciler import reconcile
from apps.reconciliation.repair import restore_activity
from apps.reconciliation.runs import counts_of
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import Id


class Command(ScopeCommand):
    help = "Compare Resource Booking's mirrors, ledger and bookings with Timetabler. It can also repair them."
    side = Side.BOOKING

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--repair", action="store_true", help="Repair what needs no approval.")
        summary = "First approve restoring this activity, which a run found gone with no tombstone."
        parser.add_argument("--restore", action="append", default=[], metavar="ID", help=summary)
        parser.add_argument("--csv", type=Path, metavar="FILE", help="Write the findings to this file.")

    def run(self, repair: bool, restore: list[str], csv: Path | None, **options: Any) -> object:
        scope, by = self.scope, self.by
        if csv:
            _write(csv, [], mode="a")  # A path that cannot be written is refused before any repair.
        if restore and not (options["operator"] and options["reason"]):
            raise Invalid("--restore", "An approval needs --operator and --reason")
        for id in restore:
            restore_activity(scope=scope, id=parse_value(id, Id, "--restore"), by=by)
        first, self.last = reconcile(scope=scope, repair=repair, by=by)
        if csv:
            _write(csv, findings_csv(first.findings.all()), mode="w")
        if first.source_sequence != first.watermark:
            self.progress(
                f"Timetabler is at {first.source_sequence}. Its later change sets were not compared."
            )
        if first.ambiguous or first.stuck:
            self.progress(f"The stale count includes {first.ambiguous} ambiguous and {first.stuck} stuck.")
        if self.last.findings.filter(cause=Finding.Cause.NO_ACTIVITY).exists():
            self.progress("An activity is gone with no tombstone. Approve restoring it with --restore ID.")
        if self.last.findings.filter(cause=Finding.Cause.UNFINISHED_SEED).exists():
            self.progress("A seed has not finished. Run seed_mirror again, or clean up with its --undo.")
        if first.divergence and not self.last.divergence:
            self.progress(f"Repaired {first.divergence}. A second comparison found nothing.")
        return counts_of(first)

    def failure(self, report: Any) -> str | None:
        differences = f"Differences from Timetabler: {self.last.divergence} (run {self.last.pk})."
        advice = "List them with --csv FILE, and fix them with --repair."
        return f"{differences} {advice}" if self.last.divergence else None


def _write(file: Path, pieces: Any, *, mode: str) -> None:
    try:
        with file.open(mode, encoding="utf-8", newline="") as output:
            output.writelines(pieces)
    except OSError as error:
        raise Invalid("--csv", f"Cannot write {file}: {error.strerror}") from None
