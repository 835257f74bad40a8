import signal
import threading
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from apps.core.consumers.loop import consume
from apps.core.telemetry.processes import start_service


class Command(BaseCommand):
    help = "Run one of this side's Kafka consumers until it is told to stop."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        names = [
            name for name, (side, _, _) in settings.BRIDGE_CONSUMERS.items() if side in settings.BRIDGE_SIDES
        ]
        parser.add_argument("name", choices=names)

    def handle(self, *args: Any, **options: Any) -> None:
        start_service(options["name"])
        stop = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
        consume(options["name"], stop)
