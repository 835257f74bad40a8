from typing import Any

from django.core.management.base import CommandParser

from apps.core.keys import revoke_key
from apps.core.management.base import BridgeCommand, add_operator_options, add_scope_option, operator_from
from apps.core.scopes import get_scope


class Command(BridgeCommand):
    help = "Revoke an API key, at once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        add_scope_option(parser)
        add_operator_options(parser, required=False)

    def run(self, **options: Any) -> object:
        revoke_key(scope=get_scope(options["scope"]), name=options["name"], by=operator_from(options))
        return {"revoked": options["name"]}
