from apps.core.management.base import AuditedCommand
from apps.core.models import Side
from apps.deployment.deploy import DeployReport, deploy


class Command(AuditedCommand):
    help = "Check this release, then restart or stop the publisher. A failure turns publication off."
    side = Side.TIMETABLER

    def run(self, **_: object) -> object:
        return deploy(by=self.by, progress=self.progress)

    def failure(self, report: DeployReport) -> str | None:
        if report.failure is None:
            return None
        aftermath = " ".join(report.left_unsafe) or "The publisher is stopped, and publication is off."
        return f"{report.failure} {aftermath} [deploy_failed]"
