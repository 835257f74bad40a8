import os

from django.core.management.base import CommandParser

from apps.core.keys import create_key
from apps.core.management.base import NEW_KEY_VARIABLE, ScopeCommand
from apps.core.models import Right


class Command(ScopeCommand):
    help = f"Make an API key and print it, once. Set {NEW_KEY_VARIABLE} to install a given key."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--right", action="append", required=True, choices=Right.values)

    def run(self, name: str, right: list[str], **_: object) -> object:
        given = os.environ.get(NEW_KEY_VARIABLE)
        secret = create_key(scope=self.scope, name=name, rights=right, by=self.by, secret=given)
        return {"scope": self.scope.key, "name": name, "api_key": secret}
