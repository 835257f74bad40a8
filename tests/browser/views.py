"""What the week grid, the free-room search and the calendar feed say of a scope's rooms."""

import re
from datetime import date, datetime, timedelta

from django.urls import reverse
from icalendar import Calendar

from apps.booking.calendars.feeds import create_feed
from apps.booking.models import Resource
from apps.core.audit import Operator

HOURS = re.compile(r"(\d\d:\d\d)\N{EN DASH}(\d\d:\d\d)")


class Views:
    """Reads the three in a page that is signed in with `booking.view_resource`, and leaves it on one.

    `keys` are mirrored resources, such as `location:R`. Each gets a feed.
    """

    def __init__(self, page, scope, *keys):
        self.page, self.scope = page, scope
        self.resources = {key: Resource.objects.get(scope=scope, key=key) for key in keys}
        by = Operator("operator", "A test")
        self.secrets = {
            key: create_feed(resource=row, name="Door", by=by) for key, row in self.resources.items()
        }

    def check(self, day, *held, free_at=()):
        """Assert all that the resources hold in the week of `day`, on the grid and in their feeds.

        Each of `held` is (key, title, date, "09:00", "10:00"). Free rooms are searched at each of those
        times, and at each (date, "09:00", "10:00") of `free_at`.
        """
        monday = day - timedelta(day.weekday())
        for key in self.resources:
            expected = sorted(entry[1:] for entry in held if entry[0] == key)
            assert self.grid(key, monday) == expected, f"the grid of {key}"
            assert self.feed(key, monday) == expected, f"the feed of {key}"
        rooms = {key: row.name for key, row in self.resources.items() if not key.startswith("staff:")}
        for on, start, end in {*free_at, *(entry[2:] for entry in held)}:
            taken = {
                key for key, _, when, since, until in held if when == on and since < end and start < until
            }
            free = self.free_rooms(on, start, end) & set(rooms.values())
            assert free == {name for key, name in rooms.items() if key not in taken}, (
                f"free on {on} at {start}"
            )

    def grid(self, key, monday):
        self._open("week", resource=key, day=monday)
        days = self.page.locator("section.day").evaluate_all(
            """days => days.map(day => [...day.querySelectorAll('li.entry')].map(
                entry => [entry.querySelector('strong').textContent, entry.textContent]))"""
        )
        return sorted(
            (title, monday + timedelta(number), *HOURS.search(text).groups())
            for number, entries in enumerate(days)
            for title, text in entries
        )

    def free_rooms(self, day, start, end):
        self._open("free-rooms", start=f"{day}T{start}", end=f"{day}T{end}")
        self.page.get_by_role("heading", name="free room").first.wait_for()
        return set(self.page.locator("ul.rooms a.font-semibold").all_inner_texts())

    def feed(self, key, monday):
        reply = self.page.request.get(reverse("feed", args=[self.secrets[key]]))
        events = [
            (str(event["summary"]), *(self._local(event, name) for name in ("dtstart", "dtend")))
            for event in Calendar.from_ical(reply.body()).walk("VEVENT")
        ]
        return sorted(
            (title, start.date(), f"{start:%H:%M}", f"{end:%H:%M}")
            for title, start, end in events
            if 0 <= (start.date() - monday).days < 7
        )

    def _local(self, event, name) -> datetime:
        return event.decoded(name).astimezone(self.scope.zone)

    def _open(self, name, **query):
        assert self.page.goto(reverse(name, query={"scope": self.scope.key, **query})).ok


def coming_monday():
    """Some weeks after the day that `calendar_clock` fixes."""
    return date(2027, 1, 11)
