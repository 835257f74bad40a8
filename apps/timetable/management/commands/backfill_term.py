from typing import Any

from django.core.management.base import CommandParser

from apps.core.errors import Invalid
from apps.core.management.base import ScopeCommand
from apps.core.models import Side
from apps.timetable.backfill.terms import Expected, Plan, apply_backfill, plan_backfill
from apps.timetable.backfill.uncaptured import Selection, survey
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import Id


class Command(ScopeCommand):
    help = "Send Resource Booking the activities that it was never told of: plan first, then --apply."
    side = Side.TIMETABLER

    def add_arguments(self, parser: CommandParser) -> None:
        which = parser.add_mutually_exclusive_group(required=True)
        which.add_argument("--term", metavar="ID", help="This term and its activities.")
        which.add_argument("--no-term", action="store_true", help="The activities that have no term.")
        which.add_argument("--deleted", action="store_true", help="What was deleted while capture was off.")
        which.add_argument("--survey", action="store_true", help="Count what is left in each selection.")
        parser.add_argument("--from-id", metavar="ID", help="The first activity. Numbers sort by value.")
        parser.add_argument("--to-id", metavar="ID", help="The last activity.")
        step = parser.add_mutually_exclusive_group()
        step.add_argument("--apply", metavar="DIGEST", help="Capture the plan that has this digest.")
        step.add_argument("--dry-run", action="store_true", help="Only plan, as without --apply.")
        parser.add_argument("--expect-count", type=int, metavar="N", help="Refuse any other member count.")
        parser.add_argument("--expect-fence", type=int, metavar="N", help="Refuse any other last sequence.")

    def run(self, **options: Any) -> object:
        scope = self.scope
        given = {
            name: parse_value(options[name], Id, name.replace("_", "-"))
            for name in ("term", "from_id", "to_id", "apply")
            if options[name] is not None
        }
        expected = Expected(options["expect_count"], options["expect_fence"])
        if options["survey"]:
            if given or expected != Expected():
                raise Invalid("survey", "Takes no range, expectation or --apply")
            return survey(scope)
        plan_digest = given.pop("apply", None)
        selection = Selection(deleted=options["deleted"], **given)
        if plan_digest is None:
            return plan_backfill(scope=scope, selection=selection, expected=expected)
        return apply_backfill(
            scope=scope, selection=selection, plan_digest=plan_digest, expected=expected, by=self.by
        )

    def failure(self, report: Any) -> str | None:
        if isinstance(report, Plan) and report.blockers:
            return f"This plan cannot be applied. {report.blockers[0]}"
        return None
