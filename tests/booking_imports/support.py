"""Small files of bookings, and ways to see what came of them."""

from apps.booking.models import Allocation
from tests.imports.files import table

HEADINGS = "Title,Room,Date,Start,End,Booked by,Email"
WEEKLY = "Title,Room,Day,Start date,End date,Start time,End time"
CHESS = "Chess,Den,2027-02-01,18:00,19:00,Chess Society,chess@example.org"


def as_file(*rows, headings=HEADINGS):
    return rows[0] if isinstance(rows[0], bytes) else table(*rows, headings=headings).encode()


def calendar(*events):
    """Each event is its lines, with spaces between them. An underscore stands for a space."""
    lines = [line for event in events for line in ("BEGIN:VEVENT", *event.split(), "END:VEVENT")]
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *lines, "END:VCALENDAR"]).replace("_", " ").encode()


def counts(report):
    return report["created"], report["waiting"], report["unchanged"], len(report["refused"])


def causes(report):
    return {each["row"]: each["cause"] for each in report["refused"]}


def warned(report, *words):
    return any(all(word in warning for word in words) for warning in report["warnings"])


def booked(scope):
    """Each booked date's resource and local times."""
    rows = Allocation.objects.filter(scope=scope, owner__startswith="booking:")
    return sorted(
        {
            f"{row.resource.partition(':')[2]} {row.start.astimezone(scope.zone):%m-%d %H:%M}"
            f"-{row.end.astimezone(scope.zone):%H:%M}"
            for row in rows
        }
    )
