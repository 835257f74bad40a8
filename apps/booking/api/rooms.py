"""The routes for finding a room, and for finding what has lost its own to a closure."""

from django.urls import path
from msgspec import Struct, field

from apps.booking.api.occupancy import (
    OccupancyCursor,
    OccupancyPage,
    PageSize,
    Titles,
    occupancy_asked,
    page_of_rows,
)
from apps.booking.catalogue.queries import closures_of, floor_plan
from apps.booking.obstacles import Enquiry
from apps.booking.occupancy.affected import affected_among
from apps.booking.rooms import FreeRoom, Needs, RoomSearch, rooms_in_use
from apps.core.api.views import ApiView, endpoint
from apps.core.errors import Invalid
from apps.core.models import Right
from timetabler_bridge.changes import Moment
from timetabler_bridge.claims import ResourceKey
from timetabler_bridge.parsers import parse_instant
from timetabler_bridge.states import Capacity, Label, Period


class FreeRoomQuery(Struct):
    start: Moment = field(name="from")
    end: Moment = field(name="to")
    capacity: Capacity = 0
    building: Label | None = None
    feature: list[Label] = []
    after: ResourceKey | None = None
    limit: PageSize = 1000


class FreeRoomPage(Struct, omit_defaults=True):
    """`unknown_size` has the free rooms that may have the seats asked for, since nobody has counted them."""

    results: list[FreeRoom]
    next: str | None
    unknown_size: list[FreeRoom] = []


class FreeRoomsView(ApiView):
    @endpoint(Right.OCCUPANCY_READ, query=FreeRoomQuery, reply=FreeRoomPage)
    def get(self, query: FreeRoomQuery) -> FreeRoomPage:
        """List the rooms that are free for all of a window and have what is asked, in order of id."""
        zone = self.scope.zone
        period = Period(parse_instant(query.start, zone, "from"), parse_instant(query.end, zone, "to"))
        if period.end <= period.start:
            raise Invalid("to", "Must be after from")
        needs, search = Needs(query.capacity, query.building or "", query.feature), RoomSearch(self.scope)
        rest = rooms_in_use(self.scope).filter(key__gt=query.after or "").order_by("key")
        free = search.free(
            Enquiry([period]), (each for each in rest if needs.met_by(each) or needs.may_be_met_by(each))
        )
        places = [place for place, room in enumerate(free) if needs.met_by(room)]
        is_last = len(places) <= query.limit
        page = free if is_last else free[: places[query.limit - 1] + 1]
        rooms, unsized = search.describe(page), {room.key for room in page if needs.may_be_met_by(room)}
        return FreeRoomPage(
            [room for room in rooms if room.key not in unsized],
            None if is_last else self.next_page(after=page[-1].key),
            [room for room in rooms if room.key in unsized],
        )


class AffectedQuery(Struct):
    start: Moment | None = field(name="from", default=None)
    end: Moment | None = field(name="to", default=None)
    resource: ResourceKey | None = None
    after: OccupancyCursor | None = None
    limit: PageSize = 1000
    titles: Titles | None = None


class AffectedView(ApiView):
    @endpoint(Right.OCCUPANCY_READ, query=AffectedQuery, reply=OccupancyPage)
    def get(self, query: AffectedQuery) -> OccupancyPage:
        """List the occupancy rows that lie in a closure or an absence, in order of start."""
        scope = self.scope
        rows = occupancy_asked(scope, query.start or "0001-01-01", query.end or "9999-01-01", query.resource)
        closures = closures_of(scope, floor_plan(scope), [query.resource] if query.resource else None)
        affected = affected_among(scope, rows, closures)
        return page_of_rows(self, affected, query.after, query.limit, titles=query.titles)


urlpatterns = [path("free-rooms", FreeRoomsView.as_view()), path("affected", AffectedView.as_view())]
