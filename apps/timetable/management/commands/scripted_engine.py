import signal
from contextlib import suppress

from apps.core.management.base import BridgeCommand
from apps.core.models import Side
from apps.timetable.engine.scripted import run_scripted_engine


class Command(BridgeCommand):
    help = "Stand in for the Scheduling Engine: answer each request with the changes in its own problem."
    side = Side.TIMETABLER

    def run(self, **_: object) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            run_scripted_engine()
