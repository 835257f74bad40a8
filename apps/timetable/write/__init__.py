"""Every change to the timetable. Start with `pipeline`."""
