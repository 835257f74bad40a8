from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from apps.console.monitoring.readings import Readings
from apps.core.api.authentication import bears_token
from apps.core.api.problems import problem
from apps.core.telemetry.processes import metrics_folder


@require_safe
def scrape(request: HttpRequest) -> HttpResponse:
    """Serve the metrics of every process on this host, and the state in the database."""
    if not bears_token(request, settings.BRIDGE_METRICS_TOKEN):
        return problem(401, "unauthenticated", "Send BRIDGE_METRICS_TOKEN as a bearer token.")
    registry = CollectorRegistry()
    registry.register(Readings())  # First, since it starts series that the other collector reads.
    if metrics_folder():
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REGISTRY)
    return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)
