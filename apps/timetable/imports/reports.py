"""The entries of an import's report. A script reads their fields, and a person reads them as text."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from apps.timetable.imports.newcomers import quoted

OnClash = Literal["refuse", "skip", "displace"]
Cause = Literal["class", "booking", "pending", "closure", "archived"]
Undoing = Literal["changed_back", "removed", "brought_back", "date_dropped"]


class Skipped(Struct):
    """A row that was not applied. Its class `stays` as it was, unless the row is new and has none yet."""

    place: str
    id: str
    name: str
    cause: Cause
    reason: str
    in_the_way: list[str]  # Owners, as in occupancy rows, or the resources that are closed or archived.
    stays: bool

    def __str__(self) -> str:
        outcome = "stays as it was" if self.stays else "is not created"
        return f"{self.place}: {quoted(self.name)} {outcome}. {self.reason}"


class Displaced(Struct):
    """One date of a booking, and the class that takes its room."""

    owner: str
    title: str
    room: str
    start: datetime
    end: datetime
    when: str
    taken_by: str  # The activity's id.
    taken_by_name: str

    def __str__(self) -> str:
        return f"{quoted(self.title)} loses {self.room} on {self.when}, to {quoted(self.taken_by_name)}"


class Undone(Struct):
    """An edit that was made here, and what the file does to it."""

    place: str  # Empty if the file has no row for it.
    id: str
    name: str
    kind: Undoing
    detail: str

    def __str__(self) -> str:
        return f"{self.place}{': ' if self.place else ''}{quoted(self.name)} {self.detail}"
