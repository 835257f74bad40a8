"""Readers of CSV, XLSX and iCalendar files. They know nothing of either side."""
