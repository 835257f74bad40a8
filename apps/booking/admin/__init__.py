"""The timetabling office's screens: bookings, resources, the week grid, free rooms and clashes."""

from apps.booking.admin import approvals, bookings, messages, notices, organisers, resources, room_groups  # noqa: F401 - registers the screens
