"""The id that ties one piece of work together across processes, logs and audit rows."""

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.http import HttpRequest, HttpResponse
from structlog.contextvars import bound_contextvars, get_contextvars

HEADER = "X-Correlation-ID"
WELL_FORMED = re.compile(r"[A-Za-z0-9._:/-]{1,128}")


def current_correlation_id() -> str:
    return get_contextvars().get("correlation_id") or str(uuid.uuid4())


@contextmanager
def correlated(offered: str | None = None) -> Iterator[str]:
    """Run a block under the offered id, or under a new one if that is missing or unfit for a header."""
    correlation_id = offered if offered and WELL_FORMED.fullmatch(offered) else str(uuid.uuid4())
    with bound_contextvars(correlation_id=correlation_id):
        yield correlation_id


def correlation_middleware(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        with correlated(request.headers.get(HEADER)) as correlation_id:
            response = get_response(request)
        response[HEADER] = correlation_id
        return response

    return middleware
