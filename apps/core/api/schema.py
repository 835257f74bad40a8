"""Teaches drf-spectacular our shapes, so that the schema comes from the types that parse and render."""

from typing import Any

import msgspec
from drf_spectacular.extensions import OpenApiAuthenticationExtension, OpenApiSerializerExtension
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.utils import OpenApiParameter


class StructSchema(OpenApiSerializerExtension):  # type: ignore[no-untyped-call]
    target_class = "msgspec.Struct"
    match_subclasses = True

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        return str(self.target.__name__)

    def get_identity(self, auto_schema: Any, direction: Any) -> str:
        return self.get_name(auto_schema, direction)  # A nested shape is known by its name alone.

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        _, parts = msgspec.json.schema_components([self.target], ref_template="#/components/schemas/{name}")
        schema: dict[str, Any] = parts.pop(self.target.__name__)
        for name, part in parts.items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, part, name)  # type: ignore[no-untyped-call]
            auto_schema.registry.register_on_missing(component)
        return schema


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "apps.core.api.authentication.BearerAuthentication"
    name = "apiKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


def query_parameters(shape: type[msgspec.Struct]) -> list[OpenApiParameter]:
    schema = msgspec.json.schema(shape)["$defs"][shape.__name__]
    return [
        OpenApiParameter(name, _without_null(part), required=name in schema["required"])
        for name, part in schema["properties"].items()
    ]


def _without_null(part: dict[str, Any]) -> dict[str, Any]:
    """A query string has no null: an optional parameter is simply left out."""
    options: list[dict[str, Any]] = part.get("anyOf", [part])
    return next(option for option in options if option.get("type") != "null")
