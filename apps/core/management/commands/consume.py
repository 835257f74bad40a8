import os
import signal
import threading

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from apps.core.consumers.loop import consume
from apps.core.telemetry.processes import start_service

# Below the web server's, so that a user who books does not wait for the mirror to be written. The adapter
# makes up for it by applying more at once.
NICENESS = {"adapter": 10}


class Command(BaseCommand):
    help = "Run one of this side's Kafka consumers until it is told to stop."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        consumers = settings.BRIDGE_CONSUMERS.items()
        ours = [name for name, (side, _, _) in consumers if side in settings.BRIDGE_SIDES]
        parser.add_argument("name", choices=ours)

    def handle(self, name: str, **_: object) -> None:
        os.nice(NICENESS.get(name, 0))
        start_service(name)
        stop = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
        consume(name, stop)
