"""Each long-running process notes in the database that it is still at work."""
