"""Notices: what became of a booking, who has been told, and where it could go."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join

from apps.booking.admin.links import SEE_OCCUPANCY, ChangeForm, booking_button, change_forms
from apps.booking.admin.messages import messages_table
from apps.booking.admin.resources import BookingSideScreen
from apps.booking.names import ResourceNames
from apps.booking.notices.models import Message, Notice
from apps.booking.notices.offers import Prospect, prospects_of
from apps.booking.notices.telling import mark_told
from apps.booking.notices.words import DateWords, words_of
from apps.booking.organisers import details_of
from apps.booking.rooms import FreeRoom
from apps.core.admin.actions import Call, action
from apps.core.admin.display import Queue, Table, link, moment_column
from timetabler_bridge.references import occurrence_owner

NOT_SENT = "No mail has been sent. Tell the organiser yourself, and then mark this as told."
NOT_SENT_YET = "Its mail has not been sent yet. If that cannot wait, tell the organiser yourself."


@admin.register(Notice)
class NoticeScreen(BookingSideScreen):
    icon = "campaign"
    queues = [Queue("Organisers to tell", "campaign", {"told_at__isnull": True, "is_bad_news__exact": 1})]
    list_display = ("title_of_booking", "organiser", "kind", "first_date", "scope", "happened", "told")
    fields = ("title_of_booking", "organiser", "kind", "says", "happened", "told", "told_by", "scope")
    list_filter = ("kind",)
    search_fields = ("booking__title", "booking__key", "approval__title")
    happened = moment_column("created_at", "Happened")
    told = moment_column("told_at", "Told")

    def get_list_select_related(self, request: HttpRequest) -> list[str]:
        return ["scope", "booking__organiser", "approval__organiser", "earlier_organiser"]

    @admin.display(description="booking", ordering="booking__title")
    def title_of_booking(self, row: Notice) -> str:
        return row.title

    def organiser(self, row: Notice) -> str:
        person = row.organiser
        return details_of(person) if person else "Not recorded"

    @admin.display(description="what it says")
    def says(self, row: Notice) -> str:
        is_read = row.for_organiser or row.approval_id
        return words_of(row).summary if is_read else "It is for webhooks alone, and no mail is sent."

    @admin.display(description="dates")
    def first_date(self, row: Notice) -> str:
        if not (words := DateWords(row)).changes:
            return "None changed"
        first, *others = words.changes
        return words.when(first.event) + (f", and {len(others)} more" if others else "")

    def notices(self, row: Notice) -> list[str]:
        if row.told_at or not row.is_bad_news:
            return []
        is_on_its_way = row.messages.filter(webhook=None, state=Message.State.WAITING).exists()
        return [NOT_SENT_YET if is_on_its_way and settings.BRIDGE_MAIL_SERVER else NOT_SENT]

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        return super().buttons(request, row) + booking_button(request.user, row and row.booking)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        response = super().render_change_form(request, context, **options)
        notice = options["obj"]
        messages = list(notice.messages.select_related("scope", "webhook").order_by("pk"))
        # The dates depend on the user.
        response.context_data["tables"] = [_Dates(request, notice).table(), messages_table(messages)]
        return response

    @action("Mark as told", offered=lambda notice: notice.for_organiser and not notice.told_at)
    def tell(self, call: Call) -> str:
        """Takes it off the first page, and sends nothing. As the reason, say how they were told, not who."""
        mark_told(notice=call.row, by=call.by)
        return "The notice is marked as told."


class _Dates:
    """A notice's dates in words, with links to the forms that this user may open."""

    def __init__(self, request: HttpRequest, notice: Notice) -> None:
        self.notice, self.here = notice, request.path
        self.prospects = prospects_of(notice, notice.scope.now(), for_office=True)
        self.sees_rooms = request.user.has_perm(SEE_OCCUPANCY)
        owners = {each.day: occurrence_owner(notice.booking_key, each.day) for each in notice.changes}
        forms = change_forms(request.user, notice.scope, owners.values())
        self.forms = {day: forms.get(owner) for day, owner in owners.items()}
        keys = {key for each in self.prospects if each.holds for key in each.holds.resources}
        keys |= {key for each in self.prospects for key in each.slot.resources}
        self.words = DateWords(notice, ResourceNames.of(notice.scope, keys))

    def table(self) -> Table:
        rows = (
            (
                self.words.when(each.change.event),
                self.words.what(each.change),
                self._now(each),
                self._help(each),
            )
            for each in self.prospects
        )
        return Table(f"Dates, in {self.notice.scope.timezone}", ["When", "Change", "Now", "Free rooms"], rows)

    def _now(self, date: Prospect) -> str:
        if date.holds is None:
            return (
                "Being cancelled" if date.is_pending else "Not booked" if date.change.asked else "Cancelled"
            )
        return f"{'Pending' if date.is_pending else 'Booked'}: {self.words.held(date.event)}"

    def _help(self, date: Prospect) -> str:
        if not (date.needs_room and self.sees_rooms):
            return ""
        if date.slot.period == date.change.slot.period:
            return self._rooms(date)
        return format_html("For {}: {}", self.words.when(date.event), self._rooms(date))

    def _rooms(self, date: Prospect) -> str:
        form = self.forms[date.change.day]
        if date.unavailable is None:
            said = "Rooms are looked up once the dates above are settled."
        elif date.offers:
            offers = ((self._offer(form, date.unavailable[0], room),) for room in date.offers)
            return format_html("<ul>{}</ul>", format_html_join("", "<li>{}</li>", offers))
        elif date.is_one_room_short:
            said = "No other room is free and open to bookings then."
        elif date.unavailable:
            missing = self.words.named(date.unavailable)
            said = f"It cannot have {missing} then, so one more room is not enough."
        else:
            said = f"It can have {self.words.named(date.slot.resources)} again."
        return format_html("{} {}", said, link(form.link(next=self.here), "Book this date") if form else "")

    def _offer(self, form: ChangeForm | None, lost: str, room: FreeRoom) -> str:
        name = link(form.moving(lost, room.key, next=self.here), f"Book {room.name}") if form else room.name
        return format_html(
            "{} ({})", name, "size unknown" if room.capacity is None else f"{room.capacity} seats"
        )
