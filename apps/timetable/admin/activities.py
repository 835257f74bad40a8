"""Classes: their list, their pages and their buttons. A changed date is shown as a part of its class."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from apps.core.access.models import scopes_for
from apps.core.admin.actions import Action, Call, action
from apps.core.admin.catalogue.base import scope_of
from apps.core.admin.display import page_of
from apps.core.admin.forms import done
from apps.core.admin.pickers import MAX_TYPED
from apps.timetable.admin.activity_list import lines_of, search_classes, without_changed_dates
from apps.timetable.admin.activity_page import date_buttons, dates_table
from apps.timetable.admin.catalogue import EntityScreen
from apps.timetable.calendar import meetings_of
from apps.timetable.class_words import Names, pattern_in_words
from apps.timetable.classes import WholeClass, load_class
from apps.timetable.forms.activities import ActivityForm, OpenedActivityForm, read_activity
from apps.timetable.forms.clash_notices import clashes_in_words
from apps.timetable.forms.class_dates import ChangeDateForm, DateForm, asked_day
from apps.timetable.models import Activity, Receipt
from apps.timetable.write import class_edits
from apps.timetable.write.booking_activities import is_booking_activity
from apps.timetable.write.edits import request_id_of
from timetabler_bridge.dates_in_words import day_in_words

BOOKED = "This is one date of a booking. Editing or deleting it changes that booking."
DATE_ACTIONS = ("change_date", "cancel_date", "restore_date")
# What each action on a changed date means for its class.
FOR_THE_DATE = {"edit": "change_date", "remove": "cancel_date"}


def _column(name: str, heading: str, ordering: str | None = None) -> Callable[[Any], str]:
    def column(row: Any) -> str:
        return getattr(row.line, name) or "-"

    column.__name__ = name
    return admin.display(column, description=heading, ordering=ordering)


def _asked(call: Call) -> class_edits.Asked:
    values = call.values
    return class_edits.Asked(
        scope_of(call), values["seen"], values["form_id"], call.by, values["may_displace"]
    )


def _saved(words: str, receipt: Receipt) -> str:
    """Say what the write really displaced, which is less than was shown if a booking has moved since."""
    if not (count := len(receipt.displaced)):
        return words
    return f"{words} It displaced {count} booked date{pluralize(count)}."


@admin.register(Activity)
class ActivityScreen(EntityScreen):
    icon = "school"
    bulky = ("occurrences",)
    ordering = ("scope_id", "name", "key")
    list_display = (
        "name",
        _column("days", "Day"),
        _column("times", "Time"),
        _column("rooms", "Rooms"),
        _column("staff", "Staff"),
        _column("term", "Term", "term"),
        _column("dates", "Dates"),
        "scope",
    )
    search_help_text = "Class, room or person"

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed = super().get_changelist_instance(request)
        for row, line in zip(listed.result_list, lines_of(listed.result_list), strict=True):
            row.line = line
        return listed

    def get_search_results(self, request: HttpRequest, rows: QuerySet[Activity], typed: str) -> Any:
        if len(typed) > MAX_TYPED:
            raise BadRequest(f"A search has at most {MAX_TYPED} characters.")
        classes = without_changed_dates(rows)
        return search_classes(classes, scopes_for(request.user), typed) if typed.strip() else classes, False

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        known = [name for name in ("share_key", "source") if getattr(obj, name, None)]
        return ["name", "when", "rooms", "teachers", *known, "key", "scope"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return self.get_fields(request, obj)

    def when(self, row: Any) -> str:
        whole, zone = self._whole(row), row.scope.zone
        return pattern_in_words(
            whole.state.pattern, whole.term, meetings_of(whole.state, whole.term, zone), zone
        )

    def rooms(self, row: Any) -> str:
        return Names(row.scope, [row]).rooms(row) or "-"

    @admin.display(description="Staff")
    def teachers(self, row: Any) -> str:
        return Names(row.scope, [row]).staff(row) or "-"

    def notices(self, row: Any) -> list[str]:
        whole = self._whole(row)
        return [
            *([BOOKED] if is_booking_activity(whole.key) else []),
            *clashes_in_words(row.scope, whole.activities),
        ]

    def offers(self, action: Action, row: Any) -> bool:
        return action.name not in DATE_ACTIONS  # Each date has these on its own row.

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        row = options["obj"]
        if owner := self._class_of(row):
            return redirect(f"{page_of(owner)}?day={row.replaces['date']}")
        page, whole = super().render_change_form(request, context, **options), self._whole(row)
        addresses = {
            each.name: self.url(each.name, row.pk)
            for each in self.operations
            if each.name in DATE_ACTIONS and self.may(request, each)
        }
        if is_booking_activity(whole.key) or row.replaces:
            addresses = {}
        day = asked_day(request.GET.get("day", ""))
        if day and (dated := whole.dates.get(day)):  # A block on a grid leads here.
            chosen = [(f"{label} {day_in_words(day)}", to) for label, to in date_buttons(dated, addresses)]
            page.context_data["buttons"] = [*chosen, *page.context_data["buttons"]]
        page.context_data["tables"] = [dates_table(whole, addresses, day)]
        return page

    @action("Create an activity", form=ActivityForm, on_list=True)
    def create(self, call: Call) -> HttpResponse:
        """Give it a weekly pattern in a term, or dates, or no times yet."""
        scope, id = call.values["scope"], call.values["id"]
        receipt = class_edits.create_class(change=read_activity(id, call.values), asked=_asked(call))
        made = Activity.objects.filter(scope=scope, key=id).first()
        onward = page_of(made) if made else self.url("changelist")
        return done(call, _saved("The activity is created.", receipt), onward)

    @action("Edit the activity", form=ActivityForm)
    def edit(self, call: Call) -> str:
        """This changes every date. If it came from a file, the next import puts the file's version back."""
        receipt = class_edits.edit_class(change=read_activity(call.row.key, call.values), asked=_asked(call))
        self._point_out_clashes(call)
        return _saved("The activity is saved.", receipt)

    @action("Delete the activity", form=OpenedActivityForm)
    def remove(self, call: Call) -> HttpResponse:
        """Frees its rooms and staff on every date. If it came from a booking, that date is cancelled."""
        class_edits.delete_class(id=call.row.key, asked=_asked(call))
        return done(call, "The activity is deleted.", self.url("changelist"))

    @action("Change one date", form=ChangeDateForm)
    def change_date(self, call: Call) -> str:
        """The other dates stay as they are. An import keeps the change while the class has the date."""
        day, meeting = call.values["day"], call.values["meeting"]
        receipt = class_edits.change_date(id=call.row.key, day=day, meeting=meeting, asked=_asked(call))
        self._point_out_clashes(call)
        now = Names(call.row.scope, [meeting]).in_words(meeting)
        return _saved(f"The class of {day_in_words(day)} now meets on {now}.", receipt)

    @action("Cancel one date", form=DateForm)
    def cancel_date(self, call: Call) -> str:
        """Frees its rooms and staff on this date. You can bring it back while they are still free."""
        class_edits.cancel_date(id=call.row.key, day=call.values["day"], asked=_asked(call))
        return f"{day_in_words(call.values['day'])} is cancelled."

    @action("Put one date back", form=DateForm)
    def restore_date(self, call: Call) -> str:
        """The date meets at its usual time again, in the class's rooms and with its staff."""
        receipt = class_edits.restore_date(id=call.row.key, day=call.values["day"], asked=_asked(call))
        self._point_out_clashes(call)
        return _saved(f"{day_in_words(call.values['day'])} is as usual again.", receipt)

    def _point_out_clashes(self, call: Call) -> None:
        """The class's own page shows its clashes, so this is for a form that leads on to another."""
        whole = call.request.GET.get("next") and load_class(call.row.scope, call.row.key)
        for words in clashes_in_words(whole.scope, whole.activities) if whole else ():
            messages.warning(call.request, words)

    def _whole(self, row: Any) -> WholeClass:
        row.whole = getattr(row, "whole", None) or load_class(row.scope, row.key)
        if not isinstance(row.whole, WholeClass):
            raise Http404
        return row.whole

    def _class_of(self, row: Activity) -> Activity | None:
        return row.replaces and Activity.objects.filter(scope=row.scope, key=row.replaces["activity"]).first()

    def _action_view(self, action: Action, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        try:
            if pk is not None and (owner := self._class_of(row := self.get_row(request, pk))):
                query = {**request.GET.dict(), "day": row.replaces["date"]}
                return redirect(
                    f"{self.url(FOR_THE_DATE.get(action.name, action.name), owner.pk)}?{urlencode(query)}"
                )
            return super()._action_view(action, request, pk)
        except Http404:  # A double click on Delete finds the activity gone, by its own doing.
            deletion = request_id_of(request.POST.get("form_id", ""), None)
            if Receipt.objects.filter(scope__in=scopes_for(request.user), request_id=deletion).exists():
                return redirect(self.url("changelist"))
            raise
