"""Keeping groups of rooms, and seeing their requests, in the console."""

import pytest
from django.contrib.auth.models import Group

from apps.booking.models import RoomGroup
from apps.booking.rules.rulebook import Rulebook
from apps.core.admin.display import page_of
from apps.core.models import AuditEntry
from tests.admin.people import make_user, signed_in
from tests.admin.screens import hidden_inputs, words_of
from tests.rules.people import Person, group

GROUPS = "/admin/booking/roomgroup/"


@pytest.fixture
def booker(scope):
    user = make_user(scopes=[scope])
    user.groups.add(Group.objects.get(name="Booker"))
    return signed_in(user)


def add(booker, rooms, /, **fields):
    form = {"scope": rooms.scope.key, "reason": "Policy", "name": "Halls", "rooms": [rooms.A]}
    return booker.post(f"{GROUPS}create/", form | fields)


def as_opened(reply):
    """Give what a browser would send of a form that nobody has touched."""
    sent = hidden_inputs(reply) | {"reason": "Policy"}
    for field in reply.context["form"]:
        if parts := getattr(field.field.widget, "decompress", None):
            sent |= {f"{field.name}_{n}": text or "" for n, text in enumerate(parts(field.value()))}
        elif field.value() not in (None, False):
            sent[field.name] = field.value()
    return sent


def test_a_booker_keeps_a_group_and_each_change_is_audited(rooms, booker):
    rooms.set_room("B", building="Old Library")
    approver = Person(rooms.scope, email="porter@example.org")
    rules = {"mon_0": "08:00", "mon_1": "00:00", "sat_0": "18:00", "sat_1": "01:00", "notice_hours": 48}
    rules |= {"later_dates_from": "2027-09-20", "later_dates_open_on": "2027-07-01", "longest_minutes": 180}
    add(
        booker, rooms, buildings=["Old Library"], needs_approval="on", approvers="Porter@example.org", **rules
    )
    halls = RoomGroup.objects.get(approvers=approver.user)
    assert Rulebook(rooms.scope).in_words(rooms.B) == [
        "A booking may last at most 3 hours, with set-up and clear-down.",
        "Dates from Mon 20 Sep 2027 can be booked only from Thu 1 Jul 2027.",
        "Book at least 2 days before the start.",
        "Book at most 365 days ahead.",
        "Open Monday 08:00 to 24:00, Saturday 18:00 to 01:00 the next day.",
        "A booking needs approval (Halls).",
    ]
    assert "Room B Old Library" in words_of(booker.get(page_of(halls)))

    address = f"{GROUPS}{halls.pk}/edit/"
    first, second = (as_opened(booker.get(address)) for _ in range(2))
    booker.post(address, first | {"horizon_days": 90})
    assert AuditEntry.objects.get(action="room_group.update").details == {"horizon_days": 90}
    assert "has changed since" in words_of(booker.post(address, second))
    assert "porter" not in str(list(AuditEntry.objects.values())).lower()


def test_a_group_that_makes_no_sense_is_refused_at_its_field(rooms, booker, make_scope):
    rooms.api.put("resources/van", {"name": "Van"})
    group(rooms.scope, rooms.B, name="Theatres")
    outsider = Person(make_scope()).user.username
    twins = [Person(rooms.scope, email="desk@example.org") for _ in range(2)]
    faults = [
        ("name", {"name": " theatres"}),
        ("rooms", {"rooms": []}),
        ("rooms", {"rooms": ["local:van"]}),
        ("tue", {"tue_0": "08:00"}),
        ("office_only", {"office_only": "on", "tue_0": "08:00", "tue_1": "09:00"}),
        ("later_dates_open_on", {"later_dates_from": "2027-09-20"}),
        ("notice_hours", {"notice_hours": 72, "horizon_days": 2}),
        ("approvers", {"needs_approval": "on", "approvers": outsider}),
        ("approvers", {"needs_approval": "on", "approvers": "desk@example.org"}),
        ("approvers", {"approvers": twins[0].user.username}),
    ]
    for field, fields in faults:
        assert list(add(booker, rooms, **fields).context["form"].errors) == [field], fields
    add(booker, rooms, office_only="on")
    assert "Only the booking office can book it." in Rulebook(rooms.scope).in_words(rooms.A)


def test_the_office_sees_what_waits_and_decides_it_before_a_group_goes(rooms, booker, approver):
    halls = group(rooms.scope, rooms.A, approvers=[approver])
    request = approver.book(rooms.A)
    rooms.take(rooms.A, "02-04")
    assert "Chess" in booker.get("/admin/booking/approvalrequest/?state__exact=awaiting").text
    page = words_of(booker.get(page_of(request)))
    assert "it waits for the office" in page
    assert "has Room A, Thu 4 Feb 2027, 09:00 to 10:00" in page
    assert "Decide them first" in booker.post(f"{GROUPS}{halls.pk}/remove/", {"reason": "Policy"}).text
    booker.post(
        f"/admin/booking/approvalrequest/{request.pk}/decline/", {"reason": "Taken", "message": "Sorry"}
    )
    booker.post(f"{GROUPS}{halls.pk}/remove/", {"reason": "Policy"})
    assert not RoomGroup.objects.exists()
    assert ": Sorry" in words_of(booker.get(page_of(request)))
