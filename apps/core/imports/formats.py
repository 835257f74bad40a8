"""Any file that can be imported, made into a draft. Its content, and not its name, says what it is."""

from zoneinfo import ZoneInfo

from apps.core.imports.calendars import read_calendar
from apps.core.imports.drafts import Draft, Options
from apps.core.imports.headings import BOOKINGS, CLASSES
from apps.core.imports.itc import read_itc
from apps.core.imports.tables import read_table
from timetabler_bridge.files.cells import IsKnown, nothing_is_known
from timetabler_bridge.files.content import BIG_BYTES, Progress, unheard
from timetabler_bridge.files.kinds import FileKind, kind_of
from timetabler_bridge.files.sheets import read_rows
from timetabler_bridge.parsers import check_year


def read_file(
    content: bytes,
    options: Options,
    zone: ZoneInfo,
    progress: Progress = unheard,
    is_known_room: IsKnown = nothing_is_known,
    is_known_person: IsKnown = nothing_is_known,
    *,
    of_bookings: bool = False,
) -> Draft:
    """A text that is known as a room or a person is one name, even if it holds a comma."""
    kind = kind_of(content)
    if options.horizon:
        check_year(options.horizon, "--horizon")
    if len(content) + len(options.solution or b"") > BIG_BYTES:
        progress("Opening the file")
    if kind == FileKind.XML and not of_bookings:
        return read_itc(content, options, progress)
    if kind == FileKind.CALENDAR:
        return read_calendar(content, options, zone, progress, is_known_room, of_bookings=of_bookings)
    draft = Draft(progress=progress, of_bookings=of_bookings)
    rows = read_rows(
        content,
        BOOKINGS if of_bookings else CLASSES,
        options.mapping,
        warn=draft.warnings.append,
        sheet=options.sheet,
        encoding=options.encoding,
        progress=progress,
    )
    read_table(rows, options, draft, is_known_room, is_known_person)
    return draft
