"""Rooms, staff and terms: what they are called, how rooms divide, and when they are closed."""
