"""Erasing an organiser."""

import pytest
from django.contrib.auth.models import Group, User
from django.core.management import CommandError
from django.test import Client

from apps.booking.imports.models import BookingUpload
from apps.booking.models import ApprovalRequest, Booking, Organiser, PersonalCalendar
from apps.booking.notices.models import Message
from apps.core.access.models import Identity
from apps.core.db.sql import run_sql
from apps.core.models import AuditEntry
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.booking.campus import Campus, at
from tests.rules.people import Person, group
from tests.support import manage

NAME, ADDRESS, LOGIN, SUBJECT = "Organiser Ünique", "unique.one@example.org", "uq1234", "subject-77"
TEXT_COLUMNS = """
    SELECT table_name, column_name, udt_name FROM information_schema.columns
    WHERE table_schema = current_schema()
      AND udt_name IN ('text', 'varchar', 'json', 'jsonb', '_text', '_varchar', 'bytea')
"""


def columns_that_hold(*texts):
    """Search every column of the database that can hold text, whoever's table it is in."""

    def search(table, column, kind):
        text = f"""encode("{column}", 'escape')""" if kind == "bytea" else f'"{column}"::text'
        return f"""SELECT '{table}.{column}' FROM "{table}" WHERE {text} ILIKE ANY(%(like)s)"""

    query = " UNION ".join(search(*column) for column in run_sql(TEXT_COLUMNS))
    return {name for (name,) in run_sql(query, {"like": [f"%{text}%" for text in texts]})}


@pytest.fixture
def person(scope):
    return Person(scope, username=LOGIN, first_name=NAME, email=ADDRESS)


@pytest.fixture
def office(scope):
    user = make_user(scopes=[scope])
    user.groups.add(Group.objects.get(name="Booker"))
    return user


def erasure_of(**row):
    return f"/admin/booking/organiser/{Organiser.objects.get(**row).pk}/erase/"


def test_after_erasure_no_column_of_the_database_holds_the_name_or_address(
    timetabled, person, approver, make_scope, api_for
):
    campus, scope, root = timetabled, timetabled.scope, signed_in(make_user(is_superuser=True))
    group(scope, campus.A, approvers=[approver])
    group(scope, campus.C, name="Labs", approvers=[person])
    approver.approve(person.book(campus.A))
    approver.decline(person.book(campus.A, key="declined", **at("02-05")), f"Sorry, {NAME}")
    waiting = person.book(campus.A, key="waiting", **at("02-06"))
    person.approve(approver.book(campus.C, key="anothers"))
    campus.book(campus.B, key="by-address", organiser={"name": "Chess Society", "email": ADDRESS.upper()})
    campus.book(campus.B, key="by-name", organiser={"name": NAME}, **at("02-05"))
    elsewhere = Campus(api_for(north := make_scope()), north, "local")
    elsewhere.book(organiser={"name": NAME, "email": ADDRESS})
    root.post(
        f"/admin/auth/user/{person.user.pk}/password/",
        {"usable_password": "true", "set-password": "1"}
        | dict.fromkeys(("password1", "password2"), "a8#kq-LLz0p-long-enough"),
    )
    person.user.refresh_from_db()
    Identity.objects.create(user=person.user, issuer="https://id.example.org", subject=SUBJECT)
    PersonalCalendar.objects.create(account=person.user, secret_hash="0")
    Client().post("/book/sign-in/", {"username": ADDRESS, "password": "mistyped"})
    theirs, anothers = signed_in(person.user), signed_in(approver.user)
    assert Message.objects.exists()
    assert columns_that_hold(NAME, ADDRESS, LOGIN, SUBJECT) >= {
        "access_identity.subject",
        "auth_user.email",
        "axes_accessattempt.username",
        "booking_approvalrequest.reason",
        "booking_organiser.name",
        "django_admin_log.object_repr",
    }

    address = erasure_of(account=person.user)
    told = words_of(root.get(address))
    for consequence in (
        "“Chess Society,",
        north.key,
        "stop approving for Labs",
        "no organiser: 3",
        "withdrawn: 1",
    ):
        assert consequence in told
    root.post(address, {"reason": "Ticket 12", "namesakes": "on"})

    assert columns_that_hold(NAME, ADDRESS, LOGIN, SUBJECT) == set()
    assert Booking.objects.filter(organiser=None, status="confirmed").count() == 4
    assert Booking.objects.get(key="anothers").organiser.account == approver.user
    assert ApprovalRequest.objects.get(pk=waiting.pk).state == "withdrawn"
    assert [client.session.exists(client.session.session_key) for client in (theirs, anothers)] == [
        False,
        True,
    ]
    assert not PersonalCalendar.objects.exists()
    assert not (User.objects.get(pk=person.user.pk).is_active)
    entries = AuditEntry.objects.filter(action="organiser.erase")
    assert {each.scope: each.details["bookings"] for each in entries} == {scope: 3, north: 1}


def test_a_namesake_and_another_account_with_the_address_are_left(rooms, person, office):
    twin = Person(rooms.scope, email=ADDRESS)
    person.book(rooms.A)
    twin.book(rooms.B, key="twins")
    rooms.book(rooms.C, key="by-name", organiser={"name": NAME})
    signed_in(office).post(erasure_of(account=person.user), {"reason": "Ticket 12"})
    assert set(Booking.objects.exclude(organiser=None).values_list("key", flat=True)) == {"twins", "by-name"}


def test_erasure_is_refused_where_it_would_overreach_or_leave_the_name(rooms, person, office, make_scope):
    person.book(rooms.A)
    address, client = erasure_of(account=person.user), signed_in(office)

    def refusal(client=client, reason="Ticket 12"):
        return str(client.post(address, {"reason": reason}).context["form"].errors)

    assert "leave out their name" in refusal(reason=f"Asked by {ADDRESS.upper()}.")
    upload = BookingUpload.objects.create(scope=rooms.scope, content=b"Booked by")
    assert "discard it first" in refusal()
    upload.delete()
    Organiser.objects.create(scope=make_scope(), email=ADDRESS)
    assert "a scope that is not yours" in refusal()
    User.objects.filter(pk=person.user.pk).update(is_staff=True, is_superuser=True)
    assert "only a superuser" in refusal()
    assert "your own account" in refusal(signed_in(person.user))
    assert Organiser.objects.count() == 2


def test_the_command_erases_by_address_even_somebody_who_never_booked(person):
    arguments = ("erase_organiser", ADDRESS.upper(), "--operator", "office", "--reason", "Ticket 12")
    counts = {"organisers": 0, "accounts": 1, "bookings": 0, "withdrawn": 0}
    assert manage(*arguments, "--dry-run") == counts
    assert columns_that_hold(ADDRESS)
    assert manage(*arguments) == counts
    assert not columns_that_hold(NAME, ADDRESS, LOGIN)
    with pytest.raises(CommandError, match="not_found"):
        manage(*arguments)
