from apps.core.management.base import BridgeCommand
from apps.core.models import Side
from apps.deployment.diagnostic import diagnose_kafka


class Command(BridgeCommand):
    help = "Report whether Kafka is usable, with no host, credential or message. Changes nothing."
    side = Side.TIMETABLER

    def run(self, **_: object) -> object:
        return diagnose_kafka()
