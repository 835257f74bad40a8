from django.core.management.base import CommandParser

from apps.core.keys import revoke_key
from apps.core.management.base import ScopeCommand


class Command(ScopeCommand):
    help = "Revoke an API key, at once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")

    def run(self, name: str, **_: object) -> object:
        revoke_key(scope=self.scope, name=name, by=self.by)
        return {"revoked": name}
