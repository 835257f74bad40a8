from datetime import UTC, datetime
from typing import Annotated

import msgspec
from django.urls import path
from msgspec import Meta, Struct, field

from apps.booking.clashes import find_clashes
from apps.booking.mirror_gaps import mirror_gap, uncaptured_gap
from apps.booking.models import Resource
from apps.booking.queries import occupancy_between
from apps.booking.resources import put_resource
from apps.booking.rooms import FreeRoom, RoomSearch
from apps.core.api.views import ApiView, endpoint
from apps.core.errors import Invalid
from apps.core.models import Right
from timetabler_bridge.changes import Moment
from timetabler_bridge.claims import Clash, OccupancyRow, ResourceKey
from timetabler_bridge.parsers import parse_bound, parse_instant
from timetabler_bridge.references import resource_kind
from timetabler_bridge.states import Capacity, Name, Period, Strict

PageSize = Annotated[int, Meta(ge=1, le=5000)]
OccupancyCursor = Annotated[str, Meta(pattern=r"^[0-9]{1,10}-[0-9]{1,18}$", description="From `next`.")]


class OccupancyQuery(Struct):
    start: Moment = field(name="from")
    end: Moment = field(name="to")
    resource: ResourceKey | None = None
    after: OccupancyCursor | None = None
    limit: PageSize = 1000


class OccupancyPage(Struct):
    results: list[OccupancyRow]
    next: str | None


class ResourceRequest(Strict):
    name: Name
    capacity: Capacity | None = None


class ResourceRow(Struct):
    key: str = field(name="id")
    name: str
    source: str
    capacity: int | None
    exclusive: bool
    archived: bool

    @classmethod
    def of(cls, row: Resource) -> "ResourceRow":
        return cls(row.key, row.name, row.source, row.capacity, row.exclusive, row.archived)


class ResourceQuery(Struct):
    after: ResourceKey | None = None
    limit: PageSize = 1000


class ResourcePage(Struct):
    results: list[ResourceRow]
    next: str | None


class ClashQuery(Struct):
    after: Annotated[int, Meta(ge=0, description="From `next`.")] = 0
    limit: PageSize = 1000


class ClashPage(Struct, omit_defaults=True):
    results: list[Clash]
    next: str | None
    caveat: Annotated[str, Meta(description="Why the list may not be the timetable's as it is now.")] = ""


class ClashesView(ApiView):
    @endpoint(Right.OCCUPANCY_READ, query=ClashQuery, reply=ClashPage)
    def get(self, query: ClashQuery) -> ClashPage:
        """List the pairs of owners whose clashes would block a cutover, in order of their first."""
        gap = mirror_gap(self.scope)
        clashes, end = find_clashes(self.scope), query.after + query.limit
        following = self.next_page(after=end) if end < len(clashes) else None
        caveat = gap if gap or clashes else uncaptured_gap(self.scope)
        return ClashPage(clashes[query.after : end], following, caveat)


class FreeRoomQuery(Struct):
    start: Moment = field(name="from")
    end: Moment = field(name="to")
    capacity: Capacity = 0
    after: ResourceKey | None = None
    limit: PageSize = 1000


class FreeRoomPage(Struct):
    results: list[FreeRoom]
    next: str | None


class OccupancyView(ApiView):
    @endpoint(Right.OCCUPANCY_READ, query=OccupancyQuery, reply=OccupancyPage)
    def get(self, query: OccupancyQuery) -> OccupancyPage:
        """List what overlaps a window: a row for each resource and occurrence, in order of start."""
        start = parse_bound(query.start, self.scope.zone, "from")
        end = parse_bound(query.end, self.scope.zone, "to")
        if end <= start:
            raise Invalid("to", "Must be after from")
        rows = occupancy_between(self.scope, start, end)
        if query.resource:
            if not resource_kind(query.resource):  # An empty answer would look like "free".
                raise Invalid("resource", "Must be location:ID, staff:ID or local:ID")
            rows = rows.filter(resource=query.resource)
        if query.after:
            seconds, pk = map(int, query.after.split("-"))
            last_start = datetime.fromtimestamp(seconds, UTC)
            rows = rows.filter(start__gte=last_start).exclude(start=last_start, pk__lte=pk)
        page = list(rows.values("pk", *OccupancyRow.__struct_fields__)[: query.limit + 1])
        results = msgspec.convert(page[: query.limit], list[OccupancyRow])
        if len(page) <= query.limit:
            return OccupancyPage(results, None)
        last = page[query.limit - 1]
        return OccupancyPage(results, self.next_page(after=f"{last['start'].timestamp():.0f}-{last['pk']}"))


class FreeRoomsView(ApiView):
    @endpoint(Right.OCCUPANCY_READ, query=FreeRoomQuery, reply=FreeRoomPage)
    def get(self, query: FreeRoomQuery) -> FreeRoomPage:
        """List the rooms that are free for all of a window and seat at least `capacity`, in order of id."""
        zone = self.scope.zone
        period = Period(parse_instant(query.start, zone, "from"), parse_instant(query.end, zone, "to"))
        if period.end <= period.start:
            raise Invalid("to", "Must be after from")
        search = RoomSearch(self.scope, [period], capacity=query.capacity)
        rooms = search.describe(search.rooms.filter(key__gt=query.after or "").order_by("key")[: query.limit])
        return FreeRoomPage(rooms, self.next_page(after=rooms[-1].key) if len(rooms) == query.limit else None)


class ResourcesView(ApiView):
    @endpoint(Right.OCCUPANCY_READ, query=ResourceQuery, reply=ResourcePage)
    def get(self, query: ResourceQuery) -> ResourcePage:
        """List mirrored resources and Resource Booking's own, in order of id."""
        rows = Resource.objects.filter(scope=self.scope, key__gt=query.after or "").order_by("key")
        page = [ResourceRow.of(row) for row in rows[: query.limit]]
        return ResourcePage(page, self.next_page(after=page[-1].key) if len(page) == query.limit else None)


class ResourceView(ApiView):
    @endpoint(Right.RESOURCES_WRITE, body=ResourceRequest, reply=ResourceRow)
    def put(self, id: str, body: ResourceRequest) -> ResourceRow:
        """Make or replace Resource Booking's own resource `local:ID`."""
        resource = put_resource(scope=self.scope, id=id, name=body.name, capacity=body.capacity, by=self.by)
        return ResourceRow.of(resource)


urlpatterns = [
    path("clashes", ClashesView.as_view()),
    path("occupancy", OccupancyView.as_view()),
    path("free-rooms", FreeRoomsView.as_view()),
    path("resources", ResourcesView.as_view()),
    path("resources/<str:id>", ResourceView.as_view()),
]
