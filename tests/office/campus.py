"""Divisible rooms and closures, for the office's tests. Times are in 2027."""

from tests.support import location


def hall(**extra):
    """A hall and its halves, east and west. A keyword adds to the state of the room that it names."""
    rooms = {"east": {"capacity": 50}, "west": {"capacity": 50}}
    rooms["hall"] = {"capacity": 100, "parts": list(rooms)}
    return [location(id, **{"building": "Main"} | state | extra.get(id, {})) for id, state in rooms.items()]


def closure(start, end, reason="Rewiring"):
    return {"start": f"2027-{start}", "end": f"2027-{end}", "reason": reason}


def on(day, start, end):
    return f"2027-{day}T{start}", f"2027-{day}T{end}"
