from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from rest_framework import negotiation, renderers
from rest_framework.request import Request


class JsonRenderer(renderers.BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self,
        data: Any,
        accepted_media_type: str | None = None,
        renderer_context: Mapping[str, Any] | None = None,
    ) -> bytes:
        return msgspec.json.encode(data)


class AlwaysJson(negotiation.DefaultContentNegotiation):
    """Each route has one format, so no `Accept` header is a reason to refuse."""

    def select_renderer(
        self, request: Request, renderers: Iterable[renderers.BaseRenderer], format_suffix: str | None = None
    ) -> tuple[renderers.BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type
