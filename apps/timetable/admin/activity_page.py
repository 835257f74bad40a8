"""The table of a class's dates, each with its buttons."""

from collections.abc import Iterator, Mapping
from datetime import date

from django.utils.html import format_html, format_html_join

from apps.core.admin.display import Table
from apps.timetable.class_words import Names
from apps.timetable.classes import DateOfClass, WholeClass
from timetabler_bridge.dates_in_words import day_in_words


def date_buttons(dated: DateOfClass, addresses: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Give the label and address of what can be done to a date. `addresses` has the user's actions."""
    labels = {
        "change_date": "Change",
        "cancel_date": "Cancel" if dated.held else "",
        "restore_date": "" if dated.is_usual else "Put back" if dated.held else "Bring back",
    }
    for name, label in labels.items():
        if label and name in addresses:
            yield label, f"{addresses[name]}?day={dated.day}"


def dates_table(whole: WholeClass, addresses: Mapping[str, str], chosen: date | None) -> Table:
    dates = whole.dates.values()
    names = Names(whole.scope, [meeting for each in dates for meeting in (each.usual, each.held) if meeting])

    def cells(dated: DateOfClass) -> list[str]:
        day, held = day_in_words(dated.day), dated.held
        when = names.when(held) if held else format_html("<s>{}</s>", names.when(dated.usual))
        buttons = format_html_join(
            " ",
            '<a class="row-button" href="{}" aria-label="{} {}">{}</a>',
            ((address, label, day, label) for label, address in date_buttons(dated, addresses)),
        )
        return [
            format_html("<mark>{}</mark>", when) if dated.day == chosen else when,
            names.rooms(held) if held else "",
            names.staff(held) if held else "",
            _note(dated, names),
            *([buttons] if addresses else []),
        ]

    headers = ["When", "Rooms", "Staff", "Note", *(["This date"] if addresses else [])]
    return Table(f"Dates, in {whole.scope.zone}", headers, map(cells, dates))


def _note(dated: DateOfClass, names: Names) -> str:
    usual, held = dated.usual, dated.held
    if not (held and dated.changed):
        return "" if held else "Cancelled"
    parts = [
        f"on {names.when(usual)}",
        f"in {names.rooms(usual) or 'no room'}",
        f"with {names.staff(usual) or 'nobody'}",
    ]
    differing = [words for words, was, now in zip(parts, usual, held, strict=True) if was != now]
    return f"Changed. Usually {', '.join(differing)}" if differing else "Changed"
