"""The routes that speak for the whole service, whichever sides it runs."""

from django.conf import settings
from drf_spectacular.renderers import OpenApiJsonRenderer
from drf_spectacular.views import SpectacularAPIView
from msgspec import UNSET, Struct, UnsetType
from rest_framework.authentication import SessionAuthentication
from rest_framework.permissions import BasePermission, IsAdminUser
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.adapter.queries import applied_sequence
from apps.core.api.authentication import BearerAuthentication, Caller
from apps.core.api.views import ApiView, endpoint
from apps.core.models import Flags, Mode, Side
from apps.cutover.releases import deployed_commit
from apps.outbox.queries import position


class ScopeStatus(Struct):
    """Timetabler gives the source and published sequences, and Resource Booking the applied one."""

    scope: str
    timezone: str
    environment: str
    mode: str
    source_sequence: int | UnsetType = UNSET
    published_sequence: int | UnsetType = UNSET
    applied_sequence: int | UnsetType = UNSET
    release: str | UnsetType = UNSET


class StatusView(ApiView):
    @endpoint(None, reply=ScopeStatus)
    def get(self) -> ScopeStatus:
        """Give the scope's mode, and its latest sequence numbers. Sides that disagree count as paused."""
        scope = self.scope
        sides = Flags.objects.filter(scope=scope, side__in=settings.BRIDGE_SIDES)
        modes = set(sides.values_list("mode", flat=True))
        mode = modes.pop() if len(modes) == 1 else Mode.PAUSED.value
        status = ScopeStatus(
            scope.key, scope.timezone, settings.BRIDGE_ENVIRONMENT, mode, release=deployed_commit()
        )
        if Side.BOOKING in settings.BRIDGE_SIDES:
            status.applied_sequence = applied_sequence(scope)
        if Side.TIMETABLER in settings.BRIDGE_SIDES:
            status.source_sequence, status.published_sequence = position(scope, Side.TIMETABLER)
        return status


class KeyOrStaff(BasePermission):
    def has_permission(self, request: Request, view: APIView) -> bool:
        return isinstance(request.auth, Caller) or IsAdminUser().has_permission(request, view)


class SchemaView(SpectacularAPIView):
    """The OpenAPI schema, for any API key and for anyone signed in to the console."""

    authentication_classes = [BearerAuthentication, SessionAuthentication]
    permission_classes = [KeyOrStaff]
    renderer_classes = [OpenApiJsonRenderer]
