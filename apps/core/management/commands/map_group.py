from django.core.management.base import CommandParser

from apps.core.access.models import EVERYBODY
from apps.core.access.provider_groups import map_group, unmap_group
from apps.core.access.roles import roles_named
from apps.core.errors import Invalid
from apps.core.management.base import AuditedCommand
from apps.core.scopes import get_scope
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import Id


class Command(AuditedCommand):
    help = "Give roles and scopes to the members of one of the sign-in provider's groups."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help=f"As the provider sends it, or '{EVERYBODY}' for everyone.")
        parser.add_argument("--role", action="append", default=[], metavar="NAME")
        parser.add_argument("--scope", action="append", default=[], metavar="KEY")
        parser.add_argument("--remove", action="store_true", help="Take away all that the group gives.")

    def run(self, name: str, role: list[str], scope: list[str], remove: bool, **_: object) -> object:
        name = parse_value(name.strip(), Id, "name")
        if remove and not (role or scope):
            unmap_group(name=name, by=self.by)
        elif role and scope and not remove:
            map_group(name=name, roles=roles_named(role), scopes=list(map(get_scope, scope)), by=self.by)
        else:
            raise Invalid("arguments", "Give at least one --role and one --scope, or else only --remove")
        return {"group": name, "roles": role, "scopes": scope}
