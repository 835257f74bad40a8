"""Bookings and resources as iCalendar, for feeds and mail."""
