"""The times with which a link opens a booking form."""

from zoneinfo import ZoneInfo

from apps.core.admin.forms import wall_clock
from timetabler_bridge.states import Period


def link_times(period: Period, zone: ZoneInfo) -> dict[str, str]:
    ends = {"start": period.start, "end": period.end}
    return {name: wall_clock(instant, zone).replace(" ", "T") for name, instant in ends.items()}
