"""The AsyncAPI description of the Kafka topics, made from the shapes that write and read them."""

from typing import Any

from apps.core.api.schema import REFERENCE, parts_of, schemas_of
from apps.timetable.engine.requests import RequestRecord
from timetabler_bridge.changes import ChangeRequest
from timetabler_bridge.reservations import COMMAND_TYPE, BookingCommand
from timetabler_bridge.states import STATE_TYPES
from timetabler_bridge.wire import Envelope, event_type_of


def describe_topics() -> dict[str, Any]:
    shapes = [Envelope, ChangeRequest, RequestRecord, BookingCommand, *STATE_TYPES.values()]
    schemas = schemas_of(shapes)
    for part in parts_of(schemas):
        # OpenAPI's is an object, and AsyncAPI's means inheritance. Each choice has its own constant tag.
        part.pop("discriminator", None)
    change_sets, commands = _envelope_of(STATE_TYPES), _envelope_of({COMMAND_TYPE: BookingCommand})
    # Each topic's name, whether we send or receive, what it carries, and a record's schema.
    topics = (
        ("change-sets", "send", "Timetabler's change sets, in sequence order.", change_sets),
        ("booking-commands", "send", "Resource Booking's commands to Timetabler.", commands),
        ("engine-requests", "send", "Problems for the Scheduling Engine.", _reference(RequestRecord)),
        ("engine-responses", "receive", "The Scheduling Engine's changes.", _reference(ChangeRequest)),
    )
    key = {"kafka": {"key": {"type": "string", "description": "The scope's key."}}}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Timetabler Bridge",
            "version": "1",
            "description": "Delivery is at least once. Topic names are shown with the default prefix.",
        },
        "defaultContentType": "application/json",
        "channels": {
            name: {
                "address": f"timetabler.{name}.v1",
                "description": text,
                "messages": {"record": {"payload": payload, "bindings": key}},
            }
            for name, _, text, payload in topics
        },
        "operations": {
            f"{action}-{name}": {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
            for name, action, _, _ in topics
        },
        "components": {"schemas": schemas},
    }


def _reference(shape: type) -> dict[str, str]:
    return {"$ref": REFERENCE.format(name=shape.__name__)}


def _envelope_of(state_types: dict[str, Any]) -> dict[str, Any]:
    """Narrow an envelope's members: each is a state of its aggregate's type, or that type's tombstone."""
    members = [
        {
            "properties": {
                "aggregate_type": {"const": kind},
                "event_type": {"const": event_type_of(kind, state)},
                "state": {"type": "null"} if state is None else _reference(state),
            }
        }
        for kind, shape in state_types.items()
        for state in (shape, None)
    ]
    narrowed = {"required": ["transaction_hash"], "properties": {"members": {"items": {"oneOf": members}}}}
    return {"allOf": [_reference(Envelope), narrowed]}
