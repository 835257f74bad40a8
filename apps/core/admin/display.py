"""The parts that screens are made of. Text in any of them is escaped."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.contrib import admin
from django.db.models import Model
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html

from apps.core.models import Scope
from timetabler_bridge.dates_in_words import day_in_words

TONES = {
    "success": (
        "published acknowledged processed applied confirmed present passed open repaired complete "
        "enforcing done placed delivered"
    ),
    "warning": (
        "voided released retrying parked warning missing paused unrepaired to_do waiting "
        "left_out partly_displaced"
    ),
    "danger": (
        "blocked interrupted dead_letter failed quarantined rejected high failing closed not_placed "
        "displaced no_room lost_its_room"
    ),
    "info": (
        "queued held awaiting_publication awaiting_timetabler awaiting_echo pending running "
        "sent reading applying"
    ),
}
TONE_OF = {value: tone for tone, values in TONES.items() for value in values.split()}

# For pages that show queued work: how often they reload, when they call it late, and what they then advise.
REFRESH_SECONDS = 2
USUAL_WAIT = timedelta(seconds=10)
CHECK_WORKER = "Check that Resource Booking's worker and beat are running, and that Redis answers."


class Queue(NamedTuple):
    """Rows that wait for an operator. It gets a sidebar link, and a count on the first page."""

    title: str
    icon: str
    lookups: dict[str, Any]
    urgent: bool = True  # False if rows also pass through it when all is well.
    among: Callable[[], Any] | None = None  # The only ids that can be in it, where no index finds them.


class Panel(NamedTuple):
    """How some work stands, shown at the top of its page."""

    level: str
    title: str
    lines: list[str]


class Table:
    """Related rows, shown under a row's own fields."""

    def __init__(self, title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.title, self.headers = title, headers
        self.rows = [{"cols": ["-" if cell in (None, "") else cell for cell in row]} for row in rows]


def badge(value: str, tone: str = "") -> str:
    context = {"text": value.replace("_", " "), "type": tone or TONE_OF.get(value)}
    return render_to_string("unfold/helpers/label.html", context)


def moment_in_words(instant: datetime, scope: Scope) -> str:
    local = instant.astimezone(scope.zone)
    return f"{day_in_words(local.date())}, {local:%H:%M}"


def moment_column(field: str, label: str) -> Callable[[Any], str]:
    """Show an instant by the clock of its row's scope. Make it an attribute of the screen."""

    @admin.display(description=label, ordering=field)
    def column(row: Any) -> str:
        instant = getattr(row, field)
        return moment_in_words(instant, row.scope) if instant else "-"

    column.__name__ = field
    return staticmethod(column)


def badge_column(field: str) -> Callable[[Model], str]:
    def column(row: Model) -> str:
        return badge(getattr(row, field))

    column.__name__ = field
    return admin.display(column, ordering=field)


def page_of(row: Model) -> str:
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])


def runbook_of(alert_name: str) -> str:
    return reverse("manual", args=["runbooks.md"], fragment=alert_name)


def link(url: str, text: object) -> str:
    return format_html('<a href="{}" class="text-link">{}</a>', url, text)
