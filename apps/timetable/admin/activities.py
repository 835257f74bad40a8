"""Activities: their list, their pages and their buttons."""

import msgspec
from django.contrib import admin
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.core.access.models import scopes_for
from apps.core.admin.actions import Action, Call, action
from apps.core.admin.display import Table, page_of
from apps.core.admin.forms import done, span
from apps.timetable.admin.catalogue import EntityScreen
from apps.timetable.forms.activities import ActivityForm, OpenedActivityForm, read_activity
from apps.timetable.forms.entities import submit
from apps.timetable.models import (
    Activity,
    Receipt,
)
from apps.timetable.write.edits import request_id_of
from timetabler_bridge.changes import ActivityChange
from timetabler_bridge.states import Period


@admin.register(Activity)
class ActivityScreen(EntityScreen):
    icon = "school"
    bulky = ("pattern", "occurrences")
    list_display = ("key", "name", "scope", "term", "locations", "staff")
    search_fields = ("key", "name", "term", "locations", "staff")
    exclude = ("occurrences",)

    def tables(self, row: Activity) -> list[Table]:
        periods, zone = msgspec.convert(row.occurrences, list[Period]), row.scope.zone
        rows = ((f"{each.start.astimezone(zone):%A}", span(each.start, each.end, zone)) for each in periods)
        return [Table(f"Dates, in {zone}", ["Day", "When"], rows)]

    @action("Create an activity", form=ActivityForm, on_list=True)
    def create(self, call: Call) -> HttpResponse:
        """Give it a weekly pattern in a term, or dates, or no times yet."""
        scope, id = call.values["scope"], call.values["id"]
        submit(call, read_activity(id, call.values))
        made = Activity.objects.filter(scope=scope, key=id).first()
        return done(call, "The activity is created.", page_of(made) if made else self.url("changelist"))

    @action("Edit the activity", form=ActivityForm)
    def edit(self, call: Call) -> str:
        """If it came from a file, importing that file again puts the file's version back."""
        submit(call, read_activity(call.row.key, call.values))
        return "The activity is saved."

    @action("Delete the activity", form=OpenedActivityForm)
    def remove(self, call: Call) -> HttpResponse:
        """Frees its rooms and staff on every date. If it came from a booking, that date is cancelled."""
        submit(call, ActivityChange(call.row.key, None))
        return done(call, "The activity is deleted.", self.url("changelist"))

    def _action_view(self, action: Action, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        try:
            return super()._action_view(action, request, pk)
        except Http404:  # A double click on Delete finds the activity gone, by its own doing.
            deletion = request_id_of(request.POST.get("form_id", ""), None)
            if Receipt.objects.filter(scope__in=scopes_for(request.user), request_id=deletion).exists():
                return redirect(self.url("changelist"))
            raise
