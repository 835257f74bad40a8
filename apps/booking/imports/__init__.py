"""Bringing existing bookings in from a file. Those that cannot be placed yet wait here."""
