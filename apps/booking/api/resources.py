"""The list of resources, and Resource Booking's own, over HTTP."""

from django.urls import path
from msgspec import UNSET, Struct, field
from msgspec.structs import asdict, replace

from apps.booking.api.occupancy import PageSize
from apps.booking.catalogue.own_resources import state_of_resource
from apps.booking.models import Resource
from apps.booking.resources import put_resource
from apps.core.api.views import ApiView, endpoint
from apps.core.models import Right
from timetabler_bridge.claims import ResourceKey
from timetabler_bridge.references import StaffRef
from timetabler_bridge.states import Aliases, Building, Capacity, ClosureList, Features, Name, Parts, Strict


class ResourceRequest(Strict):
    """It replaces the whole, so a field that is left out is cleared."""

    name: Name
    capacity: Capacity | None = None
    building: Building = UNSET
    features: Features = UNSET
    aliases: Aliases = UNSET
    parts: Parts = UNSET
    closures: ClosureList = UNSET


class ResourceRow(Struct):
    key: str = field(name="id")
    name: str
    source: str
    capacity: int | None
    exclusive: bool
    archived: bool
    building: Building = UNSET
    features: Features = UNSET
    aliases: Aliases = UNSET
    parts: Parts = UNSET
    closures: ClosureList = UNSET

    @classmethod
    def of(cls, row: Resource) -> "ResourceRow":
        state = state_of_resource(row)
        if StaffRef.matches(row.key):  # Why a person is away may be private.
            state = replace(state, closures=[replace(each, reason="") for each in state.closures or ()])
        return cls(key=row.key, source=row.source, **asdict(state))


class ResourceQuery(Struct):
    after: ResourceKey | None = None
    limit: PageSize = 1000


class ResourcePage(Struct):
    results: list[ResourceRow]
    next: str | None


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
        return ResourceRow.of(put_resource(scope=self.scope, id=id, by=self.by, **asdict(body)))


urlpatterns = [path("resources", ResourcesView.as_view()), path("resources/<str:id>", ResourceView.as_view())]
