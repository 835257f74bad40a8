"""Putting into the outbox what the timetable's tables hold and no change set has carried."""
