"""The names of resources and owners. Each prints as the text that is stored and sent, such as `staff:s1`."""

from dataclasses import dataclass
from datetime import date
from typing import ClassVar, Self


@dataclass(frozen=True)
class Reference:
    prefix: ClassVar[str]
    id: str

    def __str__(self) -> str:
        return self.prefix + self.id

    @classmethod
    def matches(cls, text: str) -> bool:
        return text.startswith(cls.prefix)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        return cls(text.removeprefix(cls.prefix)) if cls.matches(text) else None


class LocationRef(Reference):
    prefix = "location:"


class StaffRef(Reference):
    prefix = "staff:"


class LocalRef(Reference):
    prefix = "local:"  # A resource of Resource Booking's own, which Timetabler does not know.


class ActivityRef(Reference):
    prefix = "activity:"


class OccurrenceRef(Reference):
    prefix = "booking:"  # One date of a booking. The whole text is also the id of its activity.


TIMETABLER_RESOURCES = (LocationRef, StaffRef)
RESOURCES = (*TIMETABLER_RESOURCES, LocalRef)


def resource_kind(key: str) -> type[Reference] | None:
    return next((kind for kind in RESOURCES if kind.matches(key)), None)


def owner_of(activity_id: str) -> str:
    """A booking's occurrence and the activity that Timetabler keeps for it are one owner."""
    return activity_id if OccurrenceRef.matches(activity_id) else str(ActivityRef(activity_id))


def occurrence_owner(booking_id: str, day: date) -> str:
    return str(OccurrenceRef(f"{booking_id}/{day}"))


def occurrence_of(owner: str) -> tuple[str, date] | None:
    """Return the booking's id and the date, if an owner is an occurrence."""
    booking_id, _, day = owner.removeprefix(OccurrenceRef.prefix).rpartition("/")
    try:
        return (booking_id, date.fromisoformat(day)) if OccurrenceRef.matches(owner) else None
    except ValueError:
        return None
