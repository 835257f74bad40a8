"""The base of every management command: `--json`, one clear message for a refusal, and common options."""

import getpass
import os
import sys
from functools import cached_property
from io import TextIOWrapper
from typing import Any, NoReturn

import msgspec
from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import InterfaceError, OperationalError

from apps.core.audit import Operator
from apps.core.errors import BridgeError, Invalid, NotAllowedNow, Unavailable
from apps.core.models import Scope
from apps.core.problem_documents import problem_of
from apps.core.scopes import get_scope
from apps.core.telemetry.correlation import correlated

NEW_KEY_VARIABLE = "BRIDGE_NEW_API_KEY"


class BridgeCommand(BaseCommand):
    """Subclasses implement `run`, which gets the options as keywords. Its result is printed."""

    side: str | None = None
    options: dict[str, Any] = {}
    requires_system_checks: list[str] = []

    def run(self, *args: Any, **options: Any) -> object:
        """Parse, make one call, and return the report."""

    def failure(self, report: Any) -> str | None:
        """Return a message if the printed report means that the command failed."""
        return None

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--json", action="store_true", help="Print one JSON document.")
        reject = parser.error

        def error(message: str) -> NoReturn:
            self._print_problem(Invalid("arguments", message))
            reject(message)

        parser.error = error  # type: ignore[method-assign]
        return parser

    def run_from_argv(self, argv: list[str]) -> None:
        self.options = {"json": "--json" in argv}  # For arguments that cannot be parsed.
        if isinstance(sys.stdout, TextIOWrapper):  # A report has users' names, whatever locale cron gives.
            sys.stdout.reconfigure(encoding="utf-8")
        super().run_from_argv(argv)

    def handle(self, *args: Any, **options: Any) -> None:
        self.options = options
        if self.side and self.side not in settings.BRIDGE_SIDES:
            self._refuse(NotAllowedNow(f"Run this command on the {self.side} side."))
        for name in ("by", "scope"):  # `call_command` may be given the same instance twice.
            vars(self).pop(name, None)
        try:
            with correlated():
                report = self.run(**options)
        except BridgeError as error:
            self._refuse(error)
        except (OperationalError, InterfaceError):
            self._print_problem(Unavailable())
            raise  # Only this names the cause.
        self._print(msgspec.to_builtins(report), as_json=options["json"])
        if message := self.failure(report):
            raise CommandError(message)

    def progress(self, message: str) -> None:
        self.stderr.write(message, style_func=str)

    def _refuse(self, error: BridgeError) -> NoReturn:
        self._print_problem(error)
        raise CommandError(f"{error} [{error.code}]") from None

    def _print_problem(self, error: BridgeError) -> None:
        if self.options.get("json"):
            self._print(problem_of(error), as_json=True)

    def _print(self, report: Any, *, as_json: bool) -> None:
        if as_json:
            self.stdout.write(msgspec.json.encode(report).decode())
            return
        for name, value in (report or {}).items():
            if value and isinstance(value, list):
                self.stdout.write("\n  ".join([f"{name}:", *map(_as_text, value)]))
            else:
                self.stdout.write(f"{name}: {_as_text(value)}")


class AuditedCommand(BridgeCommand):
    """Takes `--operator` and `--reason`."""

    needs_operator = False

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser, required = super().create_parser(prog_name, subcommand, **kwargs), self.needs_operator
        parser.add_argument("--operator", required=required, metavar="NAME", help="Who, for the audit log.")
        parser.add_argument("--reason", required=required, metavar="TEXT", help="Why, for the audit log.")
        return parser

    @cached_property
    def by(self) -> Operator:
        """The named operator. Where naming one is optional, the shell's user stands in."""
        name = _shell_user() if self.options["operator"] is None else self.options["operator"]
        reason = "From the command line" if self.options["reason"] is None else self.options["reason"]
        return Operator.checked(name, reason)


class ScopeCommand(AuditedCommand):
    """Also takes `--scope`."""

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--scope", required=True, metavar="KEY")
        return parser

    @cached_property
    def scope(self) -> Scope:
        return get_scope(self.options["scope"])


def _shell_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid {os.getuid()}"


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
