"""The changes that plans send, as plain JSON."""

from typing import Any

from timetabler_bridge.acceptance.checker.facts import Document


def put(kind: str, id: str, name: str | None = None, **state: Any) -> Document:
    return {"type": kind, "id": id, "state": {"name": name or id, **state}}


def delete(kind: str, id: str) -> Document:
    return {"type": kind, "id": id, "state": None}


def weekly(weeks: list[int], days: list[str], start: str, minutes: int = 60) -> Document:
    return {"weeks": weeks, "days": days, "start": start, "minutes": minutes}
