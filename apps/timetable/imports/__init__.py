"""Loading a timetable from a file: a reader makes a `Draft`, and `loader` applies its difference."""
