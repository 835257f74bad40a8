"""Somebody who uses the self-service site, as a browser without scripts would."""

from html.parser import HTMLParser
from urllib.parse import urljoin

from django.contrib.auth.models import Group

from apps.booking.accounts import bookings_of
from apps.core.access.groups import SELF_SERVICE
from tests.admin.people import make_user, signed_in

MONDAY = "2027-02-01"


class Page(HTMLParser):
    """A response with its words, its links, and what its last form would send."""

    def __init__(self, person, response):
        super().__init__()
        self.person, self.response, self.status = person, response, response.status_code
        self.html, self.address = response.content.decode(), response.wsgi_request.get_full_path()
        self.links, self.buttons, self.values, self._words, self._open = {}, {}, {}, [], None
        self.feed(self.html.partition("<main")[2])
        self.words = " ".join("".join(self._words).split()).replace(" :", ":")

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        name, value = attrs.get("name"), attrs.get("value") or ""
        if tag in ("a", "button"):
            self._open = attrs, len(self._words)
        elif tag == "input" and (attrs.get("type") not in ("checkbox", "radio") or "checked" in attrs):
            self.values.setdefault(name, []).append(value)
        elif tag == "form":
            self._action = attrs.get("action", "")
        elif tag == "select":
            self._select = name
        elif tag == "option" and ("selected" in attrs or self._select not in self.values):
            self.values[self._select] = [value]

    def handle_data(self, data):
        self._words.append(data)

    def handle_endtag(self, tag):
        if tag in ("a", "button"):
            attrs, start = self._open
            label = " ".join("".join(self._words[start:]).split())
            (self.links if tag == "a" else self.buttons)[label] = attrs
        if tag in ("p", "li", "h1", "h2", "h3", "a", "button", "label", "option"):
            self._words.append(" ")

    def follow(self, label):
        return self.person.open(urljoin(self.address, self.links[label]["href"]))

    def press(self, label, **typed):
        button = self.buttons[label]
        pressed = {button["name"]: button.get("value", "")} if "name" in button else {}
        sent = {name: value for name, value in (self.values | typed | pressed).items() if name}
        return Page(
            self.person, self.person.client.post(urljoin(self.address, self._action), sent, follow=True)
        )


class Person:
    def __init__(self, scope, name, also=(), **fields):
        fields = {"first_name": name, "email": f"{name.split()[0].lower()}@example.org"} | fields
        self.user = make_user(is_staff=False, scopes=[scope, *also], **fields)
        self.user.groups.add(Group.objects.get(name=SELF_SERVICE))
        self.client = signed_in(self.user)

    def open(self, address, **query):
        return Page(self, self.client.get(address, query or None, follow=True))

    def form_for(self, room, start="18:00", end="20:00", day=MONDAY):
        return self.open("/book/new/", room=room, start=f"{day}T{start}", end=f"{day}T{end}")

    def book(self, room, *times, title="Chess night", **typed):
        """Send the form for a new booking, and give the page that answers."""
        form = self.form_for(room, *times)
        return form.press(
            "Send the request" if "Send the request" in form.buttons else "Book the room",
            title=title,
            **typed,
        )

    def book_weekly(self, room, count=3, **typed):
        return self.book(room, repeat="weekly", ends="count", count=count, **typed).press(
            f"Book {count} dates"
        )

    @property
    def bookings(self):
        return bookings_of(self.user).order_by("pk")
