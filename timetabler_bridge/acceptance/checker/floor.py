"""Rooms within rooms, and closed time, worked out from the contract alone."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from timetabler_bridge.acceptance.checker.facts import BookedRow, Document

Catalogue = Mapping[str, Document | None]  # States by key. Only those of resources are read.


def floor_of(resource: str, catalogue: Catalogue) -> set[str]:
    """Give a resource and every part beneath it. A damaged catalogue may hold a cycle."""
    kind, floor, level = resource.partition(":")[0], set[str](), {resource}
    while level:
        floor |= level
        level = {
            f"{kind}:{id}" for key in level for id in (catalogue.get(key) or {}).get("parts", ())
        } - floor
    return floor


def spread(rows: Iterable[BookedRow], catalogue: Catalogue) -> list[BookedRow]:
    """Give a row for each room named and for each part beneath it, once for its owner."""
    covered = {(spot, r.start, r.end, r.owner) for r in rows for spot in floor_of(r.resource, catalogue)}
    return [BookedRow(*fields) for fields in sorted(covered)]


def closures_entered(
    wanted: Iterable[BookedRow], held: Iterable[BookedRow], catalogue: Catalogue, closed: Iterable[str]
) -> Iterator[str]:
    """Yield each of the `closed` resources in whose closures an owner gains floor that it had not held."""
    wanted, held = spread(wanted, catalogue), spread(held, catalogue)
    for resource in closed:
        floor = floor_of(resource, catalogue)
        closures = [(seconds(c["start"]), seconds(c["end"])) for c in (catalogue[resource] or {})["closures"]]
        shut = (
            BookedRow(row.resource, max(row.start, start), min(row.end, end), row.owner)
            for row in wanted
            if row.resource in floor
            for start, end in closures
        )
        if not all(_is_covered(row, held) for row in shut):
            yield resource


def seconds(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp())


def _is_covered(row: BookedRow, ordered: Iterable[BookedRow]) -> bool:
    reached = row.start
    for each in ordered:
        if each.resource == row.resource and each.start <= reached < each.end:
            reached = each.end
    return reached >= row.end
