import os
from typing import Any

from django.core.management.base import CommandParser

from apps.core.keys import create_key
from apps.core.management import base
from apps.core.models import Right
from apps.core.scopes import get_scope


class Command(base.BridgeCommand):
    help = f"Make an API key and print it, once. Set {base.NEW_KEY_VARIABLE} to install a given key."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--right", action="append", required=True, choices=Right.values)
        base.add_scope_option(parser)
        base.add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        secret = create_key(
            scope=get_scope(options["scope"]),
            name=options["name"],
            rights=options["right"],
            by=base.operator_from(options),
            secret=os.environ.get(base.NEW_KEY_VARIABLE),
        )
        return {"scope": options["scope"], "name": options["name"], "api_key": secret}
