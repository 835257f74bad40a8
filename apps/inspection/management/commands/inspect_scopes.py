from django.conf import settings
from django.core.management.base import CommandParser

from apps.core.management.base import BridgeCommand
from apps.inspection.stored_state import inspect_scopes


class Command(BridgeCommand):
    help = "Print what one side stores of some scopes, with its timings, for an acceptance run. Read-only."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("side", choices=settings.BRIDGE_SIDES)
        parser.add_argument("scopes", nargs="*", metavar="KEY")

    def run(self, side: str, scopes: list[str], **_: object) -> object:
        return inspect_scopes(side=side, keys=scopes)
