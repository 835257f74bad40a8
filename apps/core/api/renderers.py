from typing import Any

import msgspec
from rest_framework import negotiation, renderers
from rest_framework.request import Request


class JsonRenderer(renderers.BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, *args: Any, **kwargs: Any) -> bytes:
        return msgspec.json.encode(data)


class AlwaysJson(negotiation.DefaultContentNegotiation):
    """Each route has one format, so no `Accept` header is a reason to refuse."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> tuple[Any, str]:
        return renderers[0], renderers[0].media_type
