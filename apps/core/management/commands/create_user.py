from django.core.management.base import CommandParser

from apps.core.access.roles import roles_named
from apps.core.access.standing import Access
from apps.core.access.users import create_user
from apps.core.management.base import AuditedCommand
from apps.core.scopes import get_scope


class Command(AuditedCommand):
    help = "Make a local account and print its password, once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")
        parser.add_argument("--name", default="")
        parser.add_argument("--email", default="", metavar="ADDRESS")
        parser.add_argument("--role", action="append", required=True, metavar="NAME")
        parser.add_argument("--scope", action="append", required=True, metavar="KEY")

    def run(
        self, username: str, name: str, email: str, role: list[str], scope: list[str], **_: object
    ) -> object:
        access = Access.of(roles_named(role), map(get_scope, scope))
        password = create_user(username=username, name=name, email=email, access=access, by=self.by)
        return {"username": username, "password": password}
