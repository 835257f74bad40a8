import json
from pathlib import Path

from django.core.management.base import CommandParser
from drf_spectacular.generators import SchemaGenerator

from apps.console.topics import describe_topics
from apps.core.management.base import BridgeCommand


class Command(BridgeCommand):
    help = "Write the OpenAPI and AsyncAPI documents into a folder."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path)

    def run(self, folder: Path, **_: object) -> object:
        routes = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
        documents = {"openapi.json": routes, "asyncapi.json": describe_topics()}
        folder.mkdir(parents=True, exist_ok=True)
        for name, document in documents.items():
            (folder / name).write_text(json.dumps(document, indent=1, sort_keys=True) + "\n")
        return {"written": list(documents)}
