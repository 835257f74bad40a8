"""What an organiser must be told of a change that Timetabler made to their booking."""
