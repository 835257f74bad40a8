"""The timetabling office's screens: bookings, resources, the week grid, free rooms and clashes."""

from apps.booking.admin import bookings, messages, notices, resources  # noqa: F401 - registers the screens
