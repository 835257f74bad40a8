"""Routes. A split role serves only its own side's part of the API."""

from django.conf import settings
from django.contrib import admin
from django.urls import URLPattern, URLResolver, include, path, re_path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularSwaggerView
from rest_framework.authentication import SessionAuthentication
from rest_framework.permissions import IsAdminUser

from apps.console.api import SchemaView, StatusView
from apps.console.go_live.page import go_live
from apps.console.manual import manual_contents, manual_page
from apps.console.monitoring.views import scrape
from apps.console.navigation import not_for_bookers
from apps.console.overview.page import home
from apps.core.api.problems import no_such_route
from apps.core.telemetry import probes

admin.autodiscover()

API_MODULES = {
    "timetabler": [
        "apps.timetable.api",
        "apps.timetable.engine.api",
        "apps.timetable.imports.sources.api",
        "apps.outbox.api",
        "apps.timetable.port",
    ],
    "booking": [
        "apps.booking.api.bookings",
        "apps.booking.api.occupancy",
        "apps.booking.api.resources",
        "apps.booking.api.rooms",
        "apps.ledger.api",
        "apps.adapter.api",
        "apps.adapter.port",
    ],
}

api: list[URLPattern | URLResolver] = [
    path("status", StatusView.as_view()),
    path("", include("apps.console.health.api")),
    path("schema", SchemaView.as_view(), name="schema"),
    *(path("", include(module)) for side in settings.BRIDGE_SIDES for module in API_MODULES[side]),
]
api_docs = SpectacularSwaggerView.as_view(
    authentication_classes=[SessionAuthentication], permission_classes=[IsAdminUser]
)

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("healthz", probes.alive),
    path("readyz", probes.ready),
    path("metrics", scrape),
    path("", include("apps.core.access.sign_in")),
    path("admin/", home),
    path("admin/api/", admin.site.admin_view(not_for_bookers(api_docs)), name="api-docs"),
    path("admin/go-live/", admin.site.admin_view(go_live), name="go-live"),
    path("admin/manual/", admin.site.admin_view(manual_contents), name="manual-contents"),
    path("admin/manual/<path:name>", admin.site.admin_view(manual_page), name="manual"),
    path("admin/", include("apps.booking.admin.pages")),
    path("admin/", admin.site.urls),
    path("api/v1/", include(api)),
    re_path(r"^api/", no_such_route),
]
if "booking" in settings.BRIDGE_SIDES:
    urlpatterns.append(path("", include("apps.booking.calendars.feeds")))
    urlpatterns.append(path("book/", include("apps.booking.self_service.urls")))
handler400 = "apps.core.access.error_pages.bad_request"
handler403 = "apps.core.access.error_pages.forbidden"
handler404 = "apps.core.access.error_pages.not_found"
handler500 = "apps.core.access.error_pages.server_error"
