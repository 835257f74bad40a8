import os

from django.core.management.base import CommandParser

from apps.core.flags import unpublished_note
from apps.core.management.base import NEW_KEY_VARIABLE, AuditedCommand
from apps.core.scopes import create_scope


class Command(AuditedCommand):
    help = (
        f"Make a scope and print a key with every right in it. Set {NEW_KEY_VARIABLE} to install a given key."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("key")
        parser.add_argument("--timezone", required=True, metavar="ZONE")
        parser.add_argument(
            "--sandbox", action="store_true", help="Publish at once, and skip the evidence gates."
        )

    def run(self, key: str, timezone: str, sandbox: bool, **_: object) -> object:
        given = os.environ.get(NEW_KEY_VARIABLE)
        scope, secret = create_scope(key=key, timezone=timezone, sandbox=sandbox, by=self.by, secret=given)
        if note := unpublished_note(scope):
            self.progress(note)
        return {"scope": scope.key, "api_key": secret}
