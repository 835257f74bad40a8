from django.conf import settings
from django.core.management.base import CommandParser
from django.db import transaction

from apps.core.errors import Invalid
from apps.core.flags import SWITCHES, read_flags, set_flags
from apps.core.management.base import ScopeCommand


class Command(ScopeCommand):
    help = "Show a scope's mode and flags, or turn flags on and off."

    def add_arguments(self, parser: CommandParser) -> None:
        names = sorted({name for side in settings.BRIDGE_SIDES for name in SWITCHES[side]})
        parser.add_argument("--on", action="append", default=[], choices=names)
        parser.add_argument("--off", action="append", default=[], choices=names)

    def run(self, on: list[str], off: list[str], **_: object) -> object:
        scope = self.scope
        if both := set(on) & set(off):
            raise Invalid(min(both), "Cannot be both on and off")
        wanted = dict.fromkeys(on, True) | dict.fromkeys(off, False)
        report = {}
        with transaction.atomic():
            for side in settings.BRIDGE_SIDES:
                if switches := {name: value for name, value in wanted.items() if name in SWITCHES[side]}:
                    set_flags(scope=scope, side=side, by=self.by, **switches)
                flags = read_flags(scope, side)
                report[side] = {name: getattr(flags, name) for name in ("mode", *SWITCHES[side])}
        return report
