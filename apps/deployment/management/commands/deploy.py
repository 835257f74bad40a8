from typing import Any

from django.core.management.base import CommandParser

from apps.core.management.base import BridgeCommand, add_operator_options, operator_from
from apps.core.models import Side
from apps.deployment.deploy import deploy


class Command(BridgeCommand):
    help = "Check this release, then restart or stop the publisher. A failure turns publication off."
    side = Side.TIMETABLER

    def add_arguments(self, parser: CommandParser) -> None:
        add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        return deploy(by=operator_from(options), progress=self.progress)

    def failure(self, report: Any) -> str | None:
        if report.failure is None:
            return None
        aftermath = " ".join(report.left_unsafe) or "The publisher is stopped, and publication is off."
        return f"{report.failure} {aftermath} [deploy_failed]"
