"""Reading a timetable or a list of bookings into a draft. Both sides import files, so both use these."""
