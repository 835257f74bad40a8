"""A preview as the tables of its page."""

from collections.abc import Iterator

from msgspec import to_builtins

from apps.core.admin.display import Table
from apps.timetable.imports.comparison import Summary
from apps.timetable.imports.previews import MAX_LISTED, MAX_NAMES_LISTED, Preview
from apps.timetable.imports.sources.words import SKIPPED_HEADERS, skipped_in_words
from apps.timetable.models import Upload


def preview_tables(preview: Preview, kind: str) -> list[Table]:
    title = _title("Clashes", len(preview.clashes), preview.clash_count)
    columns = [(field.replace("_", " ").capitalize(), heading) for field, heading in preview.headings]
    tables = [
        *_consequences(preview.summary),
        Table(title, ["Activity", "With", "Resource", "First at"], preview.clashes),
        *(_of_rooms(preview) if kind == Upload.Kind.ROOMS else _of_timetable(preview)),
        Table("Columns that were read", ["Field", "Heading"], columns),
    ]
    return [table for table in tables if table.rows]


def _consequences(summary: Summary) -> Iterator[Table]:
    """What nobody would expect of an import comes first."""
    undone = [(each.name, f"It {each.detail}.", each.place) for each in summary.undone[:MAX_LISTED]]
    title = _title("Edits made here that the file undoes", len(undone), len(summary.undone))
    yield Table(title, ["Class", "What happens", "In the file"], undone)
    skipped = skipped_in_words(to_builtins(summary.skipped[:MAX_NAMES_LISTED]))
    title = _title("Rows that are skipped", len(skipped), len(summary.skipped))
    yield Table(title, SKIPPED_HEADERS, skipped)
    # Whoever applies the import approves these, so none is left out.
    lost = [(each.title, each.room, each.when, each.taken_by_name) for each in summary.displaced]
    yield Table(f"Bookings that are displaced: {len(lost)}", ["Booking", "Loses", "When", "To"], lost)


def _of_timetable(preview: Preview) -> Iterator[Table]:
    summary = preview.summary
    for kind, title, ids in (
        ("location", "New rooms", summary.new_rooms),
        ("staff", "New staff", summary.new_staff),
    ):
        rows = [
            (new.id if new.exclusive else f"{new.id} (non-exclusive)", ", ".join(new.near), new.place)
            for new in sorted(preview.newcomers, key=lambda new: not new.near)
            if new.kind == kind
        ]
        yield Table(_title(title, len(rows), len(ids)), ["Name", "Close to", "First named in"], rows)
    yield Table("Names that were matched", ["In the file", "Read as"], preview.readings)
    yield _differences(preview, "removed", summary.removed, "Was")
    yield _differences(preview, "changed", summary.updated, "Was", "Becomes")
    yield _differences(preview, "created", summary.created, "When, where and who")


def _of_rooms(preview: Preview) -> Iterator[Table]:
    near = {new.id: ", ".join(new.near) for new in preview.newcomers}
    rows = [(each.name, near[each.id], each.after, each.id) for each in preview.changes if each.id in near]
    rows.sort(key=lambda row: not row[1])
    yield Table(f"New rooms: {len(rows)}", ["Name", "Close to", "Details", "Id"], rows)
    edits = [
        (each.name, each.before, each.after, each.id) for each in preview.changes if each.kind == "changed"
    ]
    yield Table(
        _title("Changed", len(edits), preview.summary.updated), ["Name", "Was", "Becomes", "Id"], edits
    )


def _differences(preview: Preview, kind: str, total: int, *headers: str) -> Table:
    skipped = {each.id for each in preview.summary.skipped}  # A row may have been skipped since the plan.
    changes = [change for change in preview.changes if change.kind == kind and change.id not in skipped]
    places = ["In the file"] if any(change.place for change in changes) else []
    rows = [(change.name, *filter(None, (change.before, change.after, change.place))) for change in changes]
    return Table(_title(kind.title(), len(rows), total), ["Name", *headers, *places], rows)


def _title(title: str, listed: int, total: object) -> str:
    return f"{title}: {total}" + ("" if str(listed) == str(total) else f", of which {listed} are listed")
