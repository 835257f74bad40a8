from django.core.management.base import CommandParser

from apps.booking.erasure import Person, erase_person
from apps.core.management.base import AuditedCommand
from apps.core.models import Side


class Command(AuditedCommand):
    help = "Erase every organiser and account that has an e-mail address, in every scope. Bookings stay."
    side, needs_operator = Side.BOOKING, True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("address")
        parser.add_argument("--dry-run", action="store_true", help="Count what it would touch, and stop.")

    def run(self, address: str, dry_run: bool, **_: object) -> object:
        person = Person.at(address.strip())
        return person.counts() if dry_run else erase_person(person=person, by=self.by)
