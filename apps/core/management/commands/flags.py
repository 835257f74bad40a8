from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser
from django.db import transaction

from apps.core.errors import Invalid
from apps.core.flags import SWITCHES, read_flags, set_flags
from apps.core.management.base import BridgeCommand, add_operator_options, add_scope_option, operator_from
from apps.core.scopes import get_scope


class Command(BridgeCommand):
    help = "Show a scope's mode and flags, or turn flags on and off."

    def add_arguments(self, parser: CommandParser) -> None:
        names = sorted({name for side in settings.BRIDGE_SIDES for name in SWITCHES[side]})
        parser.add_argument("--on", action="append", default=[], choices=names)
        parser.add_argument("--off", action="append", default=[], choices=names)
        add_scope_option(parser)
        add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        scope = get_scope(options["scope"])
        if both := set(options["on"]) & set(options["off"]):
            raise Invalid(min(both), "Cannot be both on and off")
        wanted = dict.fromkeys(options["on"], True) | dict.fromkeys(options["off"], False)
        report = {}
        with transaction.atomic():
            for side in settings.BRIDGE_SIDES:
                if switches := {name: value for name, value in wanted.items() if name in SWITCHES[side]}:
                    set_flags(scope=scope, side=side, by=operator_from(options), **switches)
                flags = read_flags(scope, side)
                report[side] = {name: getattr(flags, name) for name in ("mode", *SWITCHES[side])}
        return report
