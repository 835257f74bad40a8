"""Organisers, and erasing one."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from unfold.widgets import UnfoldBooleanWidget

from apps.booking.admin.resources import BookingSideScreen
from apps.booking.erasure import Person, erase_person, obstacle_to_erasing
from apps.booking.models import Occurrence, Organiser, Status
from apps.booking.organisers import details_of
from apps.core.admin.actions import Call, action
from apps.core.admin.display import Table, link, page_of
from apps.core.admin.forms import EditingForm, done
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.words import listed

MAX_BOOKINGS_SHOWN = 50


class EraseForm(EditingForm):
    """It says what will happen, or else why nothing can."""

    def fill(self, scope: Scope) -> None:
        person = Person.behind(self.row)
        obstacle = obstacle_to_erasing(person, self.user)
        self.unready, self.lead = bool(obstacle), [obstacle] if obstacle else list(_consequences(person))
        self.fields["reason"].help_text = "Kept in the audit log for good, so do not name them here."
        if person.namesakes:
            count = Person(person.namesakes, []).bookings.count()
            self.fields["namesakes"] = forms.BooleanField(
                label="Also erase the same name where it has no address",
                required=False,
                widget=UnfoldBooleanWidget,
                help_text=f"That may be somebody else. Bookings that have it: {count}.",
            )
            self.order_fields(["namesakes"])


def _consequences(person: Person) -> Iterator[str]:
    counts = person.counts()
    entries = dict.fromkeys(f"“{details_of(row)}”" for row in person.organisers)
    yield f"This erases {listed(entries)}, in {listed(person.scopes)}."
    for account in person.accounts:
        yield (
            f"The account {account.username} loses its name, address, sign-in, roles and calendar link, and "
            "is signed out. If they sign in again through the university, they get a new, empty account."
        )
        if account.is_staff:
            yield "The audit log goes on naming them for what they did in this console."
    if groups := listed(person.groups):
        yield f"They stop approving for {groups}. The office decides where no approver is left."
    held = Occurrence.objects.filter(booking__in=person.bookings, status=Status.CONFIRMED)
    coming = held.filter(end__gt=person.organisers[0].scope.now()).values("booking").distinct().count()
    if counts["bookings"]:
        yield (
            f"Bookings that stay, with no organiser: {counts['bookings']}. With dates to come: {coming}. "
            "Nobody will be sent mail about them, not even mail that waits now."
        )
    if counts["withdrawn"]:
        yield f"Requests that await approval, and are withdrawn: {counts['withdrawn']}."


@admin.register(Organiser)
class OrganiserScreen(BookingSideScreen):
    icon = "person"
    ordering = ("name", "email")
    list_display = fields = ("known_as", "email", "has_account", "booking_count", "scope")
    search_fields = ("name", "email")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows: QuerySet[Any] = super().get_queryset(request).annotate(booking_count=Count("bookings"))
        return rows

    @admin.display(description="Name", ordering="name")
    def known_as(self, row: Organiser) -> str:
        return row.name or "Not recorded"

    @admin.display(description="Books for themselves")
    def has_account(self, row: Organiser) -> str:
        return "Yes" if row.account_id else "No"

    @admin.display(description="Bookings", ordering="booking_count")
    def booking_count(self, row: Any) -> int:
        return int(row.booking_count)

    def tables(self, row: Organiser) -> list[Table]:
        latest = (
            (
                link(page_of(each), each),
                each.start and each.end and period_in_words(each.start, each.end, row.scope.zone),
                each.get_status_display(),
            )
            for each in row.bookings.order_by("-start")[:MAX_BOOKINGS_SHOWN]
        )
        return [Table("Latest bookings", ["Title", "First date", "Status"], latest)]

    @action("Erase this person", form=EraseForm)
    def erase(self, call: Call) -> HttpResponse:
        """This cannot be undone. Titles of bookings, mail already sent and backups are not changed."""
        person = Person.behind(call.row)
        person = person.with_namesakes() if call.values.get("namesakes") else person
        counts = erase_person(person=person, by=call.by, user=call.user)
        said = (
            "They are erased. Bookings left with no organiser: {bookings}. Requests withdrawn: {withdrawn}."
        )
        return done(call, said.format(**counts), self.url("changelist"))
