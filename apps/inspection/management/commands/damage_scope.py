from django.conf import settings
from django.core.management.base import CommandParser

from apps.core.management.base import ScopeCommand
from apps.inspection.damage import damage_scope


class Command(ScopeCommand):
    help = "Damage some activities' rows in a sandbox, for an acceptance run to repair."
    needs_operator = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("side", choices=settings.BRIDGE_SIDES)
        parser.add_argument("harms", nargs="+", metavar="ACTIVITY=HARM")

    def run(self, side: str, harms: list[str], **_: object) -> object:
        wanted = dict(each.rpartition("=")[::2] for each in harms)
        return damage_scope(scope=self.scope, side=side, harms=wanted, by=self.by)
