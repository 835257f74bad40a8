"""Groups of rooms, with the rules that bind self-service in them."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize

from apps.booking.accounts import name_of
from apps.booking.admin.group_forms import GroupForm
from apps.booking.admin.resources import BookingSideScreen
from apps.booking.approvals.queries import may_use_site
from apps.booking.catalogue.queries import heirs_of
from apps.booking.models import Resource, RoomGroup
from apps.booking.rooms import in_natural_order
from apps.booking.rules.groups import remove_group, save_group
from apps.booking.rules.limits import STANDARD, limits_of
from apps.booking.rules.rulebook import Rulebook
from apps.core.admin.actions import Call, action
from apps.core.admin.display import Table, link, page_of
from apps.core.admin.forms import done
from timetabler_bridge.resolver import normalised
from timetabler_bridge.words import listed


@admin.register(RoomGroup)
class RoomGroupScreen(BookingSideScreen):
    icon = "rule"
    ordering = ("scope_id", "name")
    list_display = fields = ("name", "covers", "approval", "scope")
    search_fields = ("name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).prefetch_related("approvers")

    def covers(self, row: RoomGroup) -> str:
        count = len(row.rooms)
        return listed([*row.buildings, *([f"{count} chosen room{pluralize(count)}"] if count else [])])

    def approval(self, row: RoomGroup) -> str:
        if not row.needs_approval:
            return "Not needed"
        return f"By {', '.join(map(name_of, row.approvers.all())) or 'the office'}"

    def notices(self, row: RoomGroup) -> list[str]:
        in_use = Resource.objects.filter(scope=row.scope).values_list("building", flat=True).distinct()
        buildings = set(map(normalised, in_use))
        heirs = heirs_of(row.scope, row.rooms)
        gone = [key.partition(":")[2] for key in row.rooms if key not in heirs]
        return [
            *(f"No room is in {name} now." for name in row.buildings if normalised(name) not in buildings),
            *(f"The room {id} no longer exists. Saving this group drops it." for id in gone),
            *(
                f"{name_of(each)} cannot use self-service in this scope now, and so cannot approve."
                for each in row.approvers.all()
                if not may_use_site(each, row.scope)
            ),
        ]

    def tables(self, row: RoomGroup) -> list[Table]:
        own, rulebook = list(limits_of(row)), Rulebook(row.scope)
        rules = [(each.label, each.in_words(), "This group") for each in own]
        rules += [
            (each.label, each.in_words(), "The standard, unless another group sets it")
            for each in STANDARD
            if each.rule not in {limit.rule for limit in own}
        ]
        rooms = in_natural_order(Resource.objects.filter(scope=row.scope, key__in=rulebook.bound_by(row)))
        bound = (
            (link(page_of(room), room), room.building, listed(each for each in groups if each != row))
            for room in rooms
            for groups in [rulebook.groups_of(room.key)]
        )
        return [
            Table("Rules for self-service", ["Rule", "Limit", "Set by"], rules),
            Table("Rooms that they bind", ["Room", "Building", "Also bound by"], bound),
        ]

    @action("Add a group", form=GroupForm, on_list=True)
    def create(self, call: Call) -> HttpResponse:
        """Its rules bind people who book for themselves, and never this console or another system."""
        group = save_group(scope=call.values["scope"], state=call.values["state"], by=call.by)
        return done(call, "The group is added, and its rules apply from now on.", page_of(group))

    @action("Edit the group", form=GroupForm)
    def edit(self, call: Call) -> str:
        """Bookings and requests that have been made already stay as they are."""
        row, values = call.row, call.values
        save_group(scope=row.scope, pk=row.pk, state=values["state"], seen=values["seen"], by=call.by)
        return "The group is saved, and its rules apply from now on."

    @action("Remove the group")
    def remove(self, call: Call) -> HttpResponse:
        """Its rooms and their bookings stay. Their other groups' rules, or the standard ones, then apply."""
        remove_group(group=call.row, by=call.by)
        return done(call, "The group is removed.", self.url("changelist"))
