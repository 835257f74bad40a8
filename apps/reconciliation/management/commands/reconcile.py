from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from apps.core.commands import BridgeCommand, add_operator_options, add_scope_option, operator_from
from apps.core.errors import Invalid
from apps.core.models import Side
from apps.core.scopes import get_scope
from apps.reconciliation.export import findings_csv
from apps.reconciliation.reconciling import reconcile
from apps.reconciliation.runs import counts_of


class Command(BridgeCommand):
    help = "Compare Resource Booking's mirrors with Timetabler, and repair them if asked."
    side = Side.BOOKING

    def add_arguments(self, parser: CommandParser) -> None:
        add_scope_option(parser)
        parser.add_argument("--repair", action="store_true", help="Make the mirrors agree with Timetabler.")
        parser.add_argument("--csv", type=Path, metavar="FILE", help="Write the findings to this file.")
        add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        scope, by, file = get_scope(options["scope"]), operator_from(options), options["csv"]
        if file:
            _write(file, [], mode="a")  # A path that cannot be written is refused before any repair.
        first, self.last = reconcile(scope=scope, repair=options["repair"], by=by)
        if file:
            _write(file, findings_csv(first.findings.all()), mode="w")
        if first.source_sequence != first.watermark:
            self.progress(
                f"Timetabler is at {first.source_sequence}. Its later change sets were not compared."
            )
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
