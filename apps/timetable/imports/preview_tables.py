"""A preview as the tables of its page."""

from collections.abc import Iterator, Sequence

from apps.core.admin.display import Table
from apps.core.imports.drafts import MAX_FAULTS, Fault
from apps.timetable.imports.forms import in_form_terms
from apps.timetable.imports.previews import Preview
from apps.timetable.models import Upload


def preview_tables(preview: Preview, kind: str) -> list[Table]:
    title = _title("Clashes", len(preview.clashes), preview.clash_count)
    tables = [
        Table(title, ["Activity", "With", "Resource", "First at"], preview.clashes),
        *(_of_rooms(preview) if kind == Upload.Kind.ROOMS else _of_timetable(preview)),
        Table("Columns that were read", ["Field", "Heading"], preview.headings),
    ]
    return [table for table in tables if table.rows]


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
    yield _differences(preview, "changed", preview.summary.updated, "Was", "Becomes")


def _differences(preview: Preview, kind: str, total: int, *headers: str) -> Table:
    rows = [
        (change.name, *filter(None, (change.before, change.after)), change.id)
        for change in preview.changes
        if change.kind == kind
    ]
    return Table(_title(kind.title(), len(rows), total), ["Name", *headers, "Id"], rows)


def _title(title: str, listed: int, total: object) -> str:
    return f"{title}: {total}" + ("" if str(listed) == str(total) else f", of which {listed} are listed")


def faults_table(faults: Sequence[Fault]) -> Table:
    title = f"The first {MAX_FAULTS} errors" if len(faults) >= MAX_FAULTS else "Errors"
    return Table(title, ["Where", "What is wrong"], ((place, in_form_terms(what)) for place, what in faults))
