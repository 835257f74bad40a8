"""A route is a method that declares its right and its shapes, and makes one call."""

import functools
from collections.abc import Callable, Container
from typing import Any, get_origin
from urllib.parse import urlencode

import msgspec
from django.conf import settings
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.core.api.authentication import Caller
from apps.core.api.problems import CONTENT_TYPE, Problem
from apps.core.api.schema import query_parameters
from apps.core.audit import Operator
from apps.core.errors import Invalid, TooLarge
from apps.core.models import Scope
from timetabler_bridge.parsers import parse_json, parse_value, printable
from timetabler_bridge.states import Id

Handler = Callable[..., Any]

MAX_DRAINED_LIMITS = 8  # A body over this many times the limit is refused without being read.


class ApiView(APIView):
    http_method_names = ["get", "put", "post", "delete"]

    @property
    def caller(self) -> Caller:
        assert isinstance(self.request.auth, Caller)
        return self.request.auth

    @property
    def scope(self) -> Scope:
        return self.caller.scope

    @property
    def by(self) -> Operator:
        return Operator(self.caller.name)

    def next_page(self, **position: object) -> str:
        """Return this request's URL, moved on to a position."""
        query = urlencode({**dict(self.request.query_params.lists()), **position}, doseq=True)
        return self.request.build_absolute_uri(f"?{query}")


def endpoint(
    right: str | None,
    *,
    reply: type[Struct],
    body: type[Struct] | None = None,
    query: type[Struct] | None = None,
    statuses: tuple[int, ...] = (200,),
) -> Callable[[Handler], Handler]:
    """Declare a handler once, for the permission check, the parser and the OpenAPI schema.

    The handler gets the path's parts, `body` and `query` as keywords. It returns its reply, or a
    `Response` where the status is not 200. A right of None admits any key of the scope.
    """

    fields = msgspec.structs.fields(query) if query else ()
    repeatable = {field.encode_name for field in fields if get_origin(field.type) is list}

    def decorate(handler: Handler) -> Handler:
        @functools.wraps(handler)
        def handle(view: ApiView, request: Request, **parts: Any) -> Response:
            for name, value in parts.items():
                parse_value(str(value), Id, name)
            if query:
                parts["query"] = parse_value(_read_query(request, repeatable), query)
            if body:
                parts["body"] = parse_json(read_body(request), body)
            result = handler(view, **parts)
            return result if isinstance(result, Response) else Response(result)

        handle.right = right  # type: ignore[attr-defined]
        responses: dict[Any, Any] = {**dict.fromkeys(statuses, reply), ("default", CONTENT_TYPE): Problem}
        parameters = query_parameters(query) if query else []
        described: Handler = extend_schema(request=body, parameters=parameters, responses=responses)(handle)
        return described

    return decorate


def _read_query(request: Request, repeatable: Container[str]) -> dict[str, str | list[str]]:
    for name, values in request.query_params.lists():
        # Using only one of them would answer a question that was not asked.
        if len(set(values)) > 1 and name not in repeatable:
            raise Invalid(printable(name), "Must be given once")
    return {
        name: values if name in repeatable else values[0] for name, values in request.query_params.lists()
    }


def read_body(request: Request, *, limit: int | None = None) -> bytes:
    limit, length = limit or settings.DATA_UPLOAD_MAX_MEMORY_SIZE, request.META.get("CONTENT_LENGTH")
    too_large = TooLarge(f"body: Must be at most {limit} bytes", field="body")
    if length and int(length) > limit * MAX_DRAINED_LIMITS:
        raise too_large
    # Django takes a chunked body, which states no length, for an empty one.
    chunked = not length and request.META.get("wsgi.input_terminated")
    stream = request.META["wsgi.input"] if chunked else request
    try:
        body: bytes = stream.read(limit + 1)
        if len(body) > limit:
            # Many clients send all before they read, and would see a broken pipe in place of the refusal.
            for _ in range(MAX_DRAINED_LIMITS):
                stream.read(limit)
            raise too_large
    except OSError:
        raise Invalid("body", "Did not arrive whole") from None
    return body
