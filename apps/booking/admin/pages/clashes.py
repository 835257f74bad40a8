"""The clash list."""

from django.core.paginator import Paginator
from django.http import HttpRequest

from apps.booking.admin.links import describe_owners
from apps.booking.admin.pages.context import Context
from apps.booking.admin.resources import week_page
from apps.booking.names import ResourceNames
from apps.booking.occupancy.clashes import find_clashes
from apps.booking.occupancy.mirror_gaps import uncaptured_gap
from apps.core.admin.display import Table, link
from apps.core.admin.forms import span
from apps.core.models import Scope
from timetabler_bridge.claims import Clash

CLASHES_PER_PAGE = 100


def clash_list(request: HttpRequest, scope: Scope) -> Context:
    page = Paginator(find_clashes(scope), CLASHES_PER_PAGE).get_page(request.GET.get("page"))
    owners = describe_owners(request.user, scope, (owner for clash in page for owner in clash.owners))
    names = ResourceNames.of(scope, (clash.resource for clash in page))

    def row(clash: Clash) -> tuple[object, ...]:
        week = week_page(scope, clash.resource, day=scope.day_of(clash.start))
        where = link(week, names.get(clash.resource, clash.resource))
        when = span(clash.start, clash.end, scope.zone)
        return where, when, *(owners[owner].link for owner in clash.owners), clash.count

    headers = ["Where", "First overlap", "This", "And this", "Overlaps"]
    gap = "" if page else uncaptured_gap(scope)
    return {"clashes": page, "table": Table("", headers, map(row, page)), "gap": gap}
