from django.core.management.base import CommandParser

from apps.booking.notices.mail import mail_of
from apps.booking.notices.models import Message
from apps.core.management.base import ScopeCommand
from apps.core.models import Side


class Command(ScopeCommand):
    help = "Print a booking's notices to its organiser, as they would be mailed now. It sends nothing."
    side = Side.BOOKING

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("booking")

    def run(self, booking: str, **_: object) -> object:
        messages = Message.objects.filter(
            scope=self.scope, notice__booking__key=booking, webhook=None, approver=None
        )
        mails = ((each.notice.kind, mail_of(each, "")) for each in messages.order_by("pk"))
        return {
            "notices": [{"kind": kind, "subject": mail.subject, "text": mail.body} for kind, mail in mails]
        }
