import json

import pytest
from jsonschema import Draft7Validator

from apps.core.api.schema import parts_of
from tests.support import manage
from timetabler_bridge.paths import ROOT


@pytest.mark.parametrize("name", ["openapi.json", "asyncapi.json"])
def test_the_published_contracts_are_current(name, tmp_path):
    manage("contracts", tmp_path)
    is_current = (ROOT / "docs/contracts" / name).read_text() == (tmp_path / name).read_text()
    assert is_current, "Run: ./bridge manage contracts docs/contracts"


def document(name):
    return json.loads((ROOT / "docs/contracts" / name).read_text())


def schemas_in(schema):
    """Walk a schema, and each that stands in it."""
    yield schema
    if isinstance(schema, dict):
        inner = [*schema.get("properties", {}).values(), *([schema["items"]] if "items" in schema else [])]
        inner += [each for word in ("allOf", "anyOf", "oneOf") for each in schema.get(word, ())]
        inner += [schema[word] for word in ("additionalProperties", "propertyNames") if schema.get(word)]
        for each in inner:
            yield from schemas_in(each)


@pytest.mark.parametrize(
    ("name", "own_words"), [("openapi.json", {"discriminator"}), ("asyncapi.json", set())]
)
def test_the_schemas_keep_to_what_generators_and_validators_know(name, own_words):
    """AsyncAPI's schemas are draft 7's. Client generators take neither tuples nor `false` for a schema."""
    whole, known = document(name), Draft7Validator.META_SCHEMA["properties"].keys() | own_words
    roots = [part[word] for part in parts_of(whole) for word in ("schema", "payload") if word in part]
    schemas = [
        each for root in (*roots, *whole["components"]["schemas"].values()) for each in schemas_in(root)
    ]
    assert len(schemas) > 100
    assert [each for each in schemas if not isinstance(each, dict) or each.keys() - known] == []
    for schema in whole["components"]["schemas"].values():
        Draft7Validator.check_schema(schema)


def test_a_generated_client_has_one_name_for_each_operation_and_shape():
    whole = document("openapi.json")
    operations = [part["operationId"] for part in parts_of(whole) if "operationId" in part]
    titles = [schema["title"] for schema in whole["components"]["schemas"].values()]
    assert [name for name in operations if name[-1].isdigit()] == []  # As a second of the same name gets.
    assert len(titles) == len(set(titles))
