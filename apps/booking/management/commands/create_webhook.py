from django.core.management.base import CommandParser

from apps.booking.notices.webhooks import create_webhook
from apps.core.management.base import ScopeCommand
from apps.core.models import Side


class Command(ScopeCommand):
    help = "Post a scope's notices to an address from now on, and print the secret that signs them, once."
    side = Side.BOOKING

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("url")

    def run(self, url: str, **_: object) -> object:
        return {"secret": create_webhook(scope=self.scope, url=url, by=self.by)}
