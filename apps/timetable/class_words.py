"""When, where and with whom classes meet, as the screens say it."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from apps.core.models import Scope
from apps.timetable.calendar import local_date
from apps.timetable.classes import Meeting
from apps.timetable.models import Location, Staff
from timetabler_bridge.dates_in_words import day_in_words, period_in_words, weekdays_in_words
from timetabler_bridge.files.cells import write_weeks
from timetabler_bridge.states import WEEKDAYS, Pattern, Period, TermState
from timetabler_bridge.words import listed

MAX_TIMES_LISTED = 2


class Names:
    """The names of the rooms and staff that some meetings of one scope have."""

    def __init__(self, scope: Scope, meetings: Sequence[Meeting]) -> None:
        self.zone = scope.zone
        rooms = Location.objects.filter(
            scope=scope, key__in={id for each in meetings for id in each.locations}
        )
        staff = Staff.objects.filter(scope=scope, key__in={id for each in meetings for id in each.staff})
        self._rooms, self._staff = (dict(rows.values_list("key", "name")) for rows in (rooms, staff))

    def rooms(self, meeting: Meeting) -> str:
        return listed(self._rooms.get(id, id) for id in meeting.locations)

    def staff(self, meeting: Meeting) -> str:
        return listed(self._staff.get(id, id) for id in meeting.staff)

    def when(self, meeting: Meeting) -> str:
        return "; ".join(period_in_words(each.start, each.end, self.zone) for each in meeting.occurrences)

    def in_words(self, meeting: Meeting) -> str:
        """Give "Mon 8 Feb 2027, 09:00 to 10:00, in Hall, with Tutor 1"."""
        staff = self.staff(meeting)
        return f"{self.when(meeting)}, in {self.rooms(meeting) or 'no room'}" + (staff and f", with {staff}")


def days_in_words(pattern: Pattern | None, periods: Sequence[Period], zone: ZoneInfo) -> str:
    """Give "Mondays", or for a dated class its one date or its days of the week."""
    if pattern:
        return weekdays_in_words(pattern.days)
    days = {local_date(period, zone) for period in periods}
    return (
        day_in_words(*days) if len(days) == 1 else weekdays_in_words(WEEKDAYS[day.weekday()] for day in days)
    )


def times_in_words(pattern: Pattern | None, periods: Iterable[Period], zone: ZoneInfo) -> str:
    if pattern:
        start = datetime.combine(date.min, time.fromisoformat(pattern.start))
        return _hours(start, start + timedelta(minutes=pattern.minutes))
    times = sorted({_hours(each.start.astimezone(zone), each.end.astimezone(zone)) for each in periods})
    return listed(times) if len(times) <= MAX_TIMES_LISTED else "Various times"


def pattern_in_words(
    pattern: Pattern | None, term: TermState | None, periods: Sequence[Period], zone: ZoneInfo
) -> str:
    """Give "Mondays, 09:00 to 10:00, in weeks 1-5, 7 of Spring". `periods` has the skipped dates too."""
    if not periods:
        return "It has no dates yet"
    usually = f"{days_in_words(pattern, periods, zone)}, {times_in_words(pattern, periods, zone).lower()}"
    if pattern and term:
        weeks = f"week{'s' if len(pattern.weeks) > 1 else ''} {write_weeks(pattern.weeks)}"
        return f"{usually}, in {weeks} of {term.name}"
    days = sorted({local_date(period, zone) for period in periods})
    if len(days) == 1:
        return usually
    return f"{usually}, on {len(days)} dates from {day_in_words(days[0])} to {day_in_words(days[-1])}"


def _hours(start: datetime, end: datetime) -> str:
    later = (end.date() - start.date()).days
    if (later, end.time()) == (1, time()):
        return f"{start:%H:%M} to 24:00"
    return f"{start:%H:%M} to {end:%H:%M}" + {0: "", 1: " the next day"}.get(later, f" {later} days later")
