"""What a room list would do, in words."""

from collections.abc import Iterator

from apps.timetable.imports.previews import Difference, Preview, listed_clashes
from apps.timetable.imports.rooms.plans import RoomsPlan
from timetabler_bridge.states import LocationState
from timetabler_bridge.words import counted


def preview_of_rooms(plan: RoomsPlan) -> Preview:
    refusals = list(map(str, plan.refusals()))
    return Preview(
        summary=plan.summary,
        fingerprint=plan.fingerprint(),
        headings=list(plan.headings.items()),
        changes=list(room_changes(plan)),
        clashes=listed_clashes(plan.clashes),
        clash_count=plan.clashes.amount,
        removes_much=False,
        needs_chunks=False,
        refused=bool(refusals),
        refusals=refusals,
        newcomers=plan.newcomers,
    )


def room_changes(plan: RoomsPlan) -> Iterator[Difference]:
    for id, room in plan.changed.items():
        old = plan.before.get(id)
        pairs = zip(_facts(old or LocationState(room.name)), _facts(room), strict=True)
        differing = [pair for pair in pairs if pair[0] != pair[1]]
        before, after = ("; ".join(pair[side] for pair in differing) for side in (0, 1))
        if old:
            yield Difference("changed", id, room.name, before, after)
        else:
            yield Difference("created", id, room.name, "", after or "no details")


def _facts(room: LocationState) -> list[str]:
    lists = {"features": room.features, "aliases": room.aliases, "parts": room.parts}
    return [
        f"named {room.name}",
        "size unknown" if room.capacity is None else counted(room.capacity, "seat"),
        f"in {room.building}" if room.building else "no building",
        *(f"{name}: {', '.join(values)}" if values else f"no {name}" for name, values in lists.items()),
        "exclusive" if room.exclusive else "non-exclusive",
    ]
