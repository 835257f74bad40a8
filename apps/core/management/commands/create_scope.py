import os
from typing import Any

from django.core.management.base import CommandParser

from apps.core.management.base import NEW_KEY_VARIABLE, BridgeCommand, add_operator_options, operator_from
from apps.core.scopes import create_scope


class Command(BridgeCommand):
    help = (
        f"Make a scope and print a key with every right in it. Set {NEW_KEY_VARIABLE} to install a given key."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("key")
        parser.add_argument("--timezone", required=True, metavar="ZONE")
        parser.add_argument(
            "--sandbox", action="store_true", help="Publish at once, and skip the evidence gates."
        )
        add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        scope, secret = create_scope(
            key=options["key"],
            timezone=options["timezone"],
            sandbox=options["sandbox"],
            by=operator_from(options),
            secret=os.environ.get(NEW_KEY_VARIABLE),
        )
        return {"scope": scope.key, "api_key": secret}
