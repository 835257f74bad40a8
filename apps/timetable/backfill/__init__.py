"""Sending Resource Booking what the timetable holds and no change set has carried, such as older rows."""
