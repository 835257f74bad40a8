from datetime import UTC, datetime
from typing import Annotated

import msgspec
from django.db.models import QuerySet
from django.urls import path
from msgspec import Meta, Struct, field
from rest_framework.exceptions import PermissionDenied

from apps.booking.models import Allocation
from apps.booking.occupancy.clashes import find_clashes
from apps.booking.occupancy.mirror_gaps import mirror_gap, uncaptured_gap
from apps.booking.owner_titles import owner_titles
from apps.booking.queries import occupancy_between
from apps.core.api.views import ApiView, endpoint
from apps.core.errors import Invalid
from apps.core.models import Right, Scope
from timetabler_bridge.changes import Moment
from timetabler_bridge.claims import Clash, OccupancyRow, ResourceKey
from timetabler_bridge.parsers import parse_bound
from timetabler_bridge.references import resource_kind

PageSize = Annotated[int, Meta(ge=1, le=5000)]
OccupancyCursor = Annotated[str, Meta(pattern=r"^[0-9]{1,10}-[0-9]{1,18}$", description="From `next`.")]
Titles = Annotated[
    bool,
    Meta(
        description="Give each row its title, which needs the right `occupancy.titles`. "
        "That is the default for a key that names this right, and not for one that has `all`."
    ),
]


class OccupancyQuery(Struct):
    start: Moment = field(name="from")
    end: Moment = field(name="to")
    resource: ResourceKey | None = None
    after: OccupancyCursor | None = None
    limit: PageSize = 1000
    titles: Titles | None = None


class ListedRow(OccupancyRow, frozen=True, omit_defaults=True):
    """One resource for one occurrence. It has a `title` only if titles are wanted."""

    title: str | None = None


class OccupancyPage(Struct):
    results: list[ListedRow]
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


def occupancy_asked(scope: Scope, first: str, last: str, resource: str | None) -> QuerySet[Allocation]:
    """Select the occupancy that a query's `from`, `to` and `resource` ask for."""
    start, end = parse_bound(first, scope.zone, "from"), parse_bound(last, scope.zone, "to")
    if end <= start:
        raise Invalid("to", "Must be after from")
    if resource and not resource_kind(resource):  # An empty answer would look like "free".
        raise Invalid("resource", "Must be location:ID, staff:ID or local:ID")
    rows = occupancy_between(scope, start, end)
    return rows.filter(resource=resource) if resource else rows


def page_of_rows(
    view: ApiView, rows: QuerySet[Allocation], after: str | None, limit: int, *, titles: bool | None
) -> OccupancyPage:
    if titles is None:  # A key with `all` may be an older program's, which gets the rows that it always got.
        titles = Right.OCCUPANCY_TITLES in view.caller.rights
    if titles and not view.caller.may(Right.OCCUPANCY_TITLES):
        raise PermissionDenied(f"Titles need the right {Right.OCCUPANCY_TITLES}.")
    if after:
        seconds, pk = map(int, after.split("-"))
        last_start = datetime.fromtimestamp(seconds, UTC)
        rows = rows.filter(start__gte=last_start).exclude(start=last_start, pk__lte=pk)
    page = list(rows.values("pk", *OccupancyRow.__struct_fields__)[: limit + 1])
    if titles:
        named = owner_titles(view.scope, {row["owner"] for row in page})
        page = [row | {"title": named[row["owner"]].title} for row in page]
    results = msgspec.convert(page[:limit], list[ListedRow])
    if len(page) <= limit:
        return OccupancyPage(results, None)
    last = page[limit - 1]
    return OccupancyPage(results, view.next_page(after=f"{last['start'].timestamp():.0f}-{last['pk']}"))


class OccupancyView(ApiView):
    @endpoint(Right.OCCUPANCY_READ, query=OccupancyQuery, reply=OccupancyPage)
    def get(self, query: OccupancyQuery) -> OccupancyPage:
        """List what overlaps a window: a row for each resource and occurrence, in order of start."""
        rows = occupancy_asked(self.scope, query.start, query.end, query.resource)
        return page_of_rows(self, rows, query.after, query.limit, titles=query.titles)


urlpatterns = [path("clashes", ClashesView.as_view()), path("occupancy", OccupancyView.as_view())]
