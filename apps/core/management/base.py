"""What every management command shares: `--json`, one clear message for a refusal, and common options."""

import getpass
import os
from typing import Any

import msgspec
from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser

from apps.core.audit import Operator
from apps.core.errors import BridgeError
from apps.core.telemetry.correlation import correlated

NEW_KEY_VARIABLE = "BRIDGE_NEW_API_KEY"


class BridgeCommand(BaseCommand):
    """Subclasses implement `run`. What it returns is printed, as JSON or as lines."""

    side: str | None = None
    requires_system_checks: list[str] = []

    def run(self, **options: Any) -> object:
        """Parse, make one call, and return the report."""

    def failure(self, report: Any) -> str | None:
        """Return a message if the printed report means that the command failed."""
        return None

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--json", action="store_true", help="Print one JSON document.")
        return parser

    def handle(self, *args: Any, **options: Any) -> None:
        if self.side and self.side not in settings.BRIDGE_SIDES:
            raise CommandError(f"Run this command on the {self.side} side.")
        try:
            with correlated():
                report = self.run(**options)
        except BridgeError as error:
            raise CommandError(f"{error} [{error.code}]") from None
        self._print(msgspec.to_builtins(report), as_json=options["json"])
        if message := self.failure(report):
            raise CommandError(message)

    def progress(self, message: str) -> None:
        self.stderr.write(message, style_func=str)

    def _print(self, report: Any, *, as_json: bool) -> None:
        if as_json:
            self.stdout.write(msgspec.json.encode(report).decode())
            return
        for name, value in (report or {}).items():
            if value and isinstance(value, list):
                self.stdout.write("\n  ".join([f"{name}:", *map(_as_text, value)]))
            else:
                self.stdout.write(f"{name}: {_as_text(value)}")


def add_scope_option(parser: CommandParser) -> None:
    parser.add_argument("--scope", required=True, metavar="KEY")


def add_operator_options(parser: CommandParser, *, required: bool = True) -> None:
    parser.add_argument("--operator", required=required, metavar="NAME", help="Who asks, for the audit log.")
    parser.add_argument("--reason", required=required, metavar="TEXT", help="Why, for the audit log.")


def operator_from(options: dict[str, Any]) -> Operator:
    """Return the named operator. Where naming one is optional, the shell's user stands in."""
    name, reason = options.get("operator"), options.get("reason")
    return Operator.checked(
        _shell_user() if name is None else name, "From the command line" if reason is None else reason
    )


def _shell_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid {os.getuid()}"


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
