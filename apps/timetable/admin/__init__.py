"""Timetabler's screens."""

from apps.timetable.admin import activities, catalogue, records  # noqa: F401 - registers the screens
from apps.timetable.imports import screen  # noqa: F401 - registers the Imports screen
from apps.timetable.imports.sources import screens  # noqa: F401 - registers the Sources screens
