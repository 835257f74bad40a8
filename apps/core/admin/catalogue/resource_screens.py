"""Screens of what can be closed: people, and rooms, which can also be closed by the building."""

from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.html import format_html_join

from apps.core.admin.actions import Action, Call, ReasonForm, action
from apps.core.admin.catalogue.base import scope_of
from apps.core.admin.catalogue.closure_forms import (
    BuildingClosureForm,
    ClosureForm,
    ReopeningForm,
    token_of,
    when,
)
from apps.core.admin.catalogue.forms import EntityForm, ResourceForm, RoomForm
from apps.core.admin.catalogue.screens import CatalogueScreen
from apps.core.admin.catalogue.surroundings import add_surroundings
from apps.core.admin.display import Table, link, page_of
from apps.core.admin.forms import done
from apps.core.errors import BridgeError, Invalid
from apps.core.models import Side
from timetabler_bridge.references import StaffRef
from timetabler_bridge.resolver import normalised
from timetabler_bridge.states import Closure, as_json
from timetabler_bridge.words import first_few

MAX_ROOMS_NAMED = 10
SHOWN = ("name", "own_id", "scope", "building", "seats", "feature_list", "part_list")


class ResourceScreen(CatalogueScreen):
    entity_form: type[EntityForm] = ResourceForm
    search_fields: tuple[str, ...] = ("key", "name", "aliases")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed = super().get_changelist_instance(request)
        add_surroundings(self.catalogue, list(listed.result_list))
        return listed

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        row = options["obj"]
        add_surroundings(self.catalogue, [row])
        response = super().render_change_form(request, context, **options)
        response.context_data["tables"] = [self._closures(request, row)] if row.surroundings.closures else []
        return response

    @admin.display(description="Aliases")
    def alias_list(self, row: Any) -> str:
        return "; ".join(row.aliases) or "-"

    def next_closure(self, row: Any) -> str:
        now = row.scope.now()
        for closure, holder in row.surroundings.closures:
            if closure.period.end > now:
                return when(closure.period, row.scope.zone) + ("" if holder == row else f" ({holder})")
        return "-"

    @action("Close", form=ClosureForm)
    def close(self, call: Call) -> HttpResponse:
        """Nothing new can be put in this time. Classes and bookings in it stay until you move them."""
        closure = call.values["closure"]
        self.catalogue.set_closure(call, [self.catalogue.id_of(call.row.key)], closure, present=True)
        standing = "away" if self._is_person(call.row) else "closed"
        return self._lead_to_affected(call, f"{call.row} is {standing}", page_of(call.row))

    @action("Remove a closure", form=ReopeningForm, offered=lambda row: row.closures)
    def reopen(self, call: Call) -> str:
        """The time can be used again. Classes and bookings that were moved out of it stay where they are."""
        return self._reopen(call)

    def _reopen(self, call: Call) -> str:
        closure = call.values["closure"]
        self.catalogue.set_closure(call, [self.catalogue.id_of(call.row.key)], closure, present=False)
        return f"Removed from {call.row}: {when(closure.period, call.row.scope.zone)}."

    def _lead_to_affected(self, call: Call, outcome: str, otherwise: str) -> HttpResponse:
        scope = scope_of(call)
        message = f"{outcome}: {when(call.values['closure'].period, scope.zone)}. What is in that time stays."
        if Side.BOOKING not in settings.BRIDGE_SIDES or not call.user.has_perm("booking.view_resource"):
            return done(call, f"{message} Resource Booking's Affected page lists it.", otherwise)
        if self.side == Side.TIMETABLER or not call.row:
            message += " Timetabler's closures take a moment to reach this page, so reload it to be sure."
        return done(call, message, reverse("affected", query={"scope": scope.key}))

    def _closures(self, request: HttpRequest, row: Any) -> Table:
        """Why somebody is away is shown only to those who could have typed it."""
        may_remove = self.catalogue.owns(row) and self.may(request, ResourceScreen.reopen)
        is_private = self._is_person(row) and not (
            self.catalogue.owns(row) and self.may(request, ResourceScreen.close)
        )
        zone, now = row.scope.zone, row.scope.now()

        def remedy(closure: Closure, holder: Any) -> str:
            if holder != row:
                return link(page_of(holder), f"Through {holder}")
            address = f"{self.url('reopen', row.pk)}?closure={token_of(closure)}"
            return link(address, "Remove") if may_remove else ""

        ahead_first = sorted(row.surroundings.closures, key=lambda pair: pair[0].period.end <= now)
        rows = (
            (when(each.period, zone), "Not shown" if is_private else each.reason, remedy(each, holder))
            for each, holder in ahead_first
        )
        return Table(
            f"{'Absences' if self._is_person(row) else 'Closures'}, in {zone}", ["When", "Reason", ""], rows
        )

    def _is_person(self, row: Any) -> bool:
        return StaffRef.matches(self.catalogue.reference(row.key))


def buildings_in(*rooms: QuerySet[Any]) -> list[str]:
    """Spellings that differ in case or spacing are one building."""
    names = (
        name
        for rows in rooms
        for name in rows.order_by("-building").values_list("building", flat=True).distinct()
    )
    return [name for spelling, name in sorted({normalised(name): name for name in names}.items()) if spelling]


def rooms_in(rooms: QuerySet[Any], building: str) -> QuerySet[Any]:
    names = rooms.order_by().values_list("building", flat=True).distinct()
    return rooms.filter(building__in=[name for name in names if normalised(name) == normalised(building)])


class BuildingFilter(admin.SimpleListFilter):
    title = parameter_name = "building"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name) for name in buildings_in(model_admin.get_queryset(request))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return rooms_in(queryset, building) if (building := self.value()) else queryset


class RoomScreen(ResourceScreen):
    entity_form = RoomForm
    search_fields = (*ResourceScreen.search_fields, "building", "features")
    list_filter = (BuildingFilter, "exclusive", "archived")
    list_display: tuple[str, ...] = (*SHOWN, "next_closure", "status")
    fields: tuple[str, ...] = (*SHOWN, "part_of", "alias_list", "exclusive", "status")

    @admin.display(ordering="capacity")
    def seats(self, row: Any) -> object:
        return "-" if row.capacity is None else row.capacity

    @admin.display(description="Features")
    def feature_list(self, row: Any) -> str:
        return ", ".join(row.features) or "-"

    @admin.display(description="Parts")
    def part_list(self, row: Any) -> str:
        return _links(row.surroundings.parts)

    def part_of(self, row: Any) -> str:
        return _links(row.surroundings.wholes)

    def open_form(self, action: Action, *posted: Any, **options: Any) -> ReasonForm:
        form = super().open_form(action, *posted, **options)
        if isinstance(form, BuildingClosureForm) and (scope := form.scope):
            served = (each for each in self._both_sides() if each.side in settings.BRIDGE_SIDES)
            form.offer(buildings_in(*(each.catalogue.own_rows(scope) for each in served)))
        return form

    @action("Close a building", form=BuildingClosureForm, on_list=True)
    def close_building(self, call: Call) -> HttpResponse:
        """Closes each room that is in it now. Classes and bookings in that time stay until you move them."""
        building = call.values["building"]
        count = self._set_in_building(call, building, RoomScreen.close_building)
        outcome = f"{count} room{pluralize(count)} in {building} {pluralize(count, 'is,are')} closed"
        return self._lead_to_affected(call, outcome, self.url("changelist"))

    def _reopen(self, call: Call) -> str:
        if not call.values.get("whole_building"):
            return super()._reopen(call)
        count = self._set_in_building(call, call.row.building, RoomScreen.reopen)
        return f"The closure is removed from {count} room{pluralize(count)} in {call.row.building}."

    def _set_in_building(self, call: Call, building: str, asked: Action) -> int:
        """Both sides may have rooms in a building. Change those that this user may, and name the rest."""
        closure, present, count, left = call.values["closure"], asked is RoomScreen.close_building, 0, []
        for screen in self._both_sides():
            side = Side(str(screen.side)).label
            if screen.side not in settings.BRIDGE_SIDES:
                left.append(f"If {side} has rooms of its own in {building}, do the same in its console.")
                continue
            rooms = rooms_in(screen.catalogue.own_rows(scope_of(call)), building).order_by("name")
            rooms = rooms if present else rooms.filter(closures__contains=[as_json(closure)])
            if not rooms:
                continue
            some = first_few(list(map(str, rooms)), MAX_ROOMS_NAMED)
            unchanged = f"{side}'s rooms in {building} stay {'open' if present else 'closed'} ({some})."
            if not screen.may(call.request, asked):
                left.append(f"{unchanged} Ask somebody who may use “{asked.label}” on {screen.title}.")
                continue
            try:
                ids = [screen.catalogue.id_of(room.key) for room in rooms]
                screen.catalogue.set_closure(call, ids, closure, present=present)
                count += len(ids)
            except BridgeError as error:
                if not count:
                    raise
                left.append(f"{unchanged} {error}")
        if not count:
            raise Invalid("building", " ".join(left) or f"No room is left to change in {building}.")
        for warning in left:
            messages.warning(call.request, warning)
        return count

    def _both_sides(self) -> list["RoomScreen"]:
        screens = (each for each in self.admin_site._registry.values() if isinstance(each, RoomScreen))
        return sorted(screens, key=lambda screen: screen is not self)


def _links(rows: Iterable[Any]) -> str:
    return format_html_join(", ", "{}", ((link(page_of(row), row),) for row in rows)) or "-"
