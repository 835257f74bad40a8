"""Using a booking's forms as a browser does, without one."""

from datetime import UTC, datetime
from html.parser import HTMLParser

from django.utils.html import strip_tags

from apps.booking.models import Booking

BOOKINGS = "/admin/booking/booking"
THURSDAYS = {"at": ("2027-03-18T18:00", "2027-03-18T20:00"), "rrule": "FREQ=WEEKLY;COUNT=4"}


class Page(HTMLParser):
    """A reply, with what its form would send and the buttons that send it."""

    def __init__(self, client, address, reply):
        super().__init__()
        self.client, self.address, self.reply = client, address, reply
        self.values, self.buttons, self._select, self._button = {}, {}, None, None
        self.feed(reply.text)
        self.words = " ".join(strip_tags(reply.text.partition('id="content"')[2]).split())

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        name, value = attrs.get("name"), attrs.get("value") or ""
        if tag == "input" and name and (attrs.get("type") not in ("checkbox", "radio") or "checked" in attrs):
            self.values.setdefault(name, []).append(value)
        elif tag == "select":
            self._select, self._is_single = name, "multiple" not in attrs
            self.values[name] = []
        elif tag == "option" and ("selected" in attrs or (self._is_single and not self.values[self._select])):
            self.values[self._select] = [value] if self._is_single else [*self.values[self._select], value]
        elif tag == "button" and attrs.get("type") == "submit":
            self._button, self._label = {name: value} if name else {}, ""

    def handle_data(self, data):
        if self._button is not None:
            self._label += data

    def handle_endtag(self, tag):
        if tag == "button" and self._button is not None:
            self.buttons[" ".join(self._label.split())], self._button = self._button, None

    def press(self, button=None, **typed):
        sent = self.values | {"reason": "Asked"} | typed | (self.buttons[button] if button else {})
        return Page(self.client, self.address, self.client.post(self.address, sent))

    @property
    def is_done(self):
        return self.reply.status_code == 302

    @property
    def errors(self):
        return {name: " ".join(messages) for name, messages in self.reply.context["form"].errors.items()}


def visit(client, action, **query):
    """Open the form that makes a booking, or a page of the one that there is."""
    own = "" if action == "create" else f"{Booking.objects.get().pk}/"
    reply = client.get(f"{BOOKINGS}/{own}{action}/", query)
    return Page(client, reply.request["PATH_INFO"] + "?" + reply.request["QUERY_STRING"], reply)


def held(api):
    """What the one booking holds, as "03-18T18 R 1" in UTC."""
    dates = api.get(f"bookings/{Booking.objects.get().key}").json()["occurrences"]
    return [
        " ".join([each["start"][5:13], *(key.partition(":")[2] for key in each["resources"])])
        for each in dates
        if each["status"] == "confirmed"
    ]


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)
