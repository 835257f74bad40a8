"""Loading a timetable from a file: a reader makes a `Draft`, and `loading` applies its difference."""
