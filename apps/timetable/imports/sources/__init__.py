"""Sources, and the runs that import them: what is remembered, what is recorded, and who is told."""
