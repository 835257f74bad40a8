"""Teaches drf-spectacular our shapes, so that the schema comes from the types that parse and render."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from drf_spectacular.extensions import OpenApiAuthenticationExtension, OpenApiSerializerExtension
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.utils import OpenApiParameter

REFERENCE = "#/components/schemas/{name}"


def schemas_of(shapes: Iterable[Any]) -> dict[str, Any]:
    """Give the schema of each shape and of all that it holds, by name, in words that any tool knows."""
    _, schemas = msgspec.json.schema_components(shapes, ref_template=REFERENCE)
    for part in parts_of(schemas):
        # Only the newest JSON Schema has tuples. `minItems` and `maxItems` still give the length.
        if members := part.pop("prefixItems", None):
            kinds = [kind for place, kind in enumerate(members) if kind not in members[:place]]
            part["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
    return schemas


def parts_of(document: Any) -> Iterator[dict[str, Any]]:
    """Walk every object in a JSON document. Each may be changed before the walk enters it."""
    if isinstance(document, dict):
        yield document
        document = list(document.values())
    if isinstance(document, list):
        for part in document:
            yield from parts_of(part)


class StructSchema(OpenApiSerializerExtension):  # type: ignore[no-untyped-call]
    target_class = "msgspec.Struct"
    match_subclasses = True

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        return str(self.target.__name__)

    def get_identity(self, auto_schema: Any, direction: Any) -> str:
        return self.get_name(auto_schema, direction)  # A nested shape is known by its name alone.

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        parts = schemas_of([self.target])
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
