"""The self-service site under /book/, where staff and societies book rooms for themselves."""
