"""What imports have left undone, for the first page. Meanwhile the timetable here differs from its file."""

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest

from apps.core.access.models import scopes_for
from apps.core.admin.display import Table, link, page_of
from apps.core.models import Side
from apps.timetable.imports.sources.words import SKIPPED_HEADERS, skipped_in_words
from apps.timetable.models import ImportSource
from timetabler_bridge.words import counted

MAX_ROWS_SHOWN = 500  # Of one source. Its page has them all.


def skipped_rows(request: HttpRequest) -> list[Table]:
    """Whoever sees a scope's verdict sees its skipped rows, and is led on if they may open the source."""
    if Side.TIMETABLER not in settings.BRIDGE_SIDES:
        return []
    may_open = admin.site.get_model_admin(ImportSource).has_view_permission(request)
    sources = ImportSource.objects.filter(scope__in=scopes_for(request.user)).exclude(skipped=[])
    tables = []
    for source in sources.select_related("scope").defer("options").order_by("scope__key", "name"):
        rows = [
            (link(page_of(source), name) if may_open else name, *others)
            for name, *others in skipped_in_words(source.skipped[:MAX_ROWS_SHOWN])
        ]
        title = f"{source.scope}: the import of {source.name} skipped {counted(len(source.skipped), 'row')}"
        if len(rows) < len(source.skipped):
            title += f", of which {len(rows)} are listed here"
        tables.append(Table(title, SKIPPED_HEADERS, rows))
    return tables
