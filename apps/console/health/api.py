"""`GET health`, and the route by which the other side of a split site reads this one's evidence."""

from typing import Any, Literal

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from msgspec import Struct

from apps.console.health import probes
from apps.console.health.evidence import UNAVAILABLE
from apps.console.health.faults import Fault, level_of
from apps.console.health.site_faults import postgres_fault
from apps.console.health.survey import EVIDENCE, local_evidence, take_survey
from apps.console.health.verdicts import judge
from apps.core.api.authentication import bearer_secret, bears_token
from apps.core.api.problems import problem
from apps.core.api.views import ApiView, endpoint


class HealthFault(Struct):
    """`subject` is the process, service or flag to mend. `side` is null where that concerns both."""

    code: str
    detail: str
    level: Literal["attention", "blocked"]
    side: str | None
    subject: str | None


class Health(Struct):
    verdict: Literal["well", "attention", "blocked"]
    faults: list[HealthFault]


class HealthView(ApiView):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        """With no database a key cannot be checked, but the verdict is known, and `/readyz` tells it too."""
        if request.method == "GET" and bearer_secret(request) and probes.postgres.start()() == UNAVAILABLE:
            side = settings.BRIDGE_ROLE if len(settings.BRIDGE_SIDES) == 1 else ""
            return _json(_health([postgres_fault(UNAVAILABLE)._replace(side=side)]))
        return super().dispatch(request, *args, **kwargs)

    @endpoint(None, reply=Health)
    def get(self) -> Health:
        """Give the verdict that the console's first page has for this scope, worked out afresh."""
        return _health(judge(take_survey(), self.scope.key).faults)


def _health(faults: list[Fault]) -> Health:
    listed = [
        {
            "code": f.code,
            "detail": f.text,
            "level": f.level,
            "side": f.side or None,
            "subject": f.subject or None,
        }
        for f in faults
    ]
    return msgspec.convert({"verdict": level_of(faults), "faults": listed}, Health)


@csrf_exempt
def evidence_for_peer(request: HttpRequest) -> HttpResponse:
    if not bears_token(request, settings.BRIDGE_PEER_TOKEN):
        return problem(401, "unauthenticated", "This route is for the other side of a split site.")
    return _json(local_evidence())


def _json(reply: Struct) -> HttpResponse:
    return HttpResponse(msgspec.json.encode(reply), content_type="application/json")


urlpatterns = [path("health", HealthView.as_view()), path(EVIDENCE.path, evidence_for_peer)]
