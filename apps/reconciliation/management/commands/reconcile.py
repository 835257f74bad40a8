from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from apps.core.errors import Invalid
from apps.core.management.base import BridgeCommand, add_operator_options, add_scope_option, operator_from
from apps.core.models import Side
from apps.core.scopes import get_scope
from apps.reconciliation.export import findings_csv
from apps.reconciliation.models import Finding
from apps.reconciliation.reconciler import reconcile
from apps.reconciliation.repair import restore_activity
from apps.reconciliation.runs import counts_of
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import Id


class Command(BridgeCommand):
    help = (
        "Compare Resource Booking's mirrors, ledger and bookings with Timetabler, and repair them if asked."
    )
    side = Side.BOOKING

    def add_arguments(self, parser: CommandParser) -> None:
        add_scope_option(parser)
        parser.add_argument("--repair", action="store_true", help="Repair what needs no approval.")
        parser.add_argument(
            "--restore",
            action="append",
            default=[],
            metavar="ID",
            help="First approve restoring this activity, which a run found gone with no tombstone.",
        )
        parser.add_argument("--csv", type=Path, metavar="FILE", help="Write the findings to this file.")
        add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        scope, by, file = get_scope(options["scope"]), operator_from(options), options["csv"]
        if file:
            _write(file, [], mode="a")  # A path that cannot be written is refused before any repair.
        if options["restore"] and not (options["operator"] and options["reason"]):
            raise Invalid("--restore", "An approval needs --operator and --reason")
        for id in options["restore"]:
            restore_activity(scope=scope, id=parse_value(id, Id, "--restore"), by=by)
        first, self.last = reconcile(scope=scope, repair=options["repair"], by=by)
        if file:
            _write(file, findings_csv(first.findings.all()), mode="w")
        if first.source_sequence != first.watermark:
            self.progress(
                f"Timetabler is at {first.source_sequence}. Its later change sets were not compared."
            )
        if first.ambiguous or first.stuck:
            self.progress(f"The stale count includes {first.ambiguous} ambiguous and {first.stuck} stuck.")
        if self.last.findings.filter(cause=Finding.Cause.NO_ACTIVITY).exists():
            self.progress("An activity is gone with no tombstone. Approve restoring it with --restore ID.")
        if first.divergence and not self.last.divergence:
            self.progress(f"Repaired {first.divergence}. A second comparison found nothing.")
        return counts_of(first)

    def failure(self, report: Any) -> str | None:
        if not self.last.divergence:
            return None
        return (
            f"Differences from Timetabler: {self.last.divergence} (run {self.last.pk}). "
            "List them with --csv FILE, and mend them with --repair."
        )


def _write(file: Path, pieces: Any, *, mode: str) -> None:
    try:
        with file.open(mode, encoding="utf-8", newline="") as output:
            output.writelines(pieces)
    except OSError as error:
        raise Invalid("--csv", f"Cannot write {file}: {error.strerror}") from None
