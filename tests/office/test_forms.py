from urllib.parse import urlencode

import pytest

from apps.booking.models import Booking
from apps.core.models import Alert, AuditEntry
from apps.timetable.models import Activity, Receipt
from tests.enforcing import enforce, pump
from tests.support import activity, booking, change_sets, deliver, location, write

ACTIVITIES, BOOKINGS = "/admin/timetable/activity", "/admin/booking/booking"
WEEKLY = {"term": "spring", "weeks": "1 - 3, 5,", "days": ["tue"], "start": "09:00", "minutes": 50}
NINE = {"title": "Choir", "resources": ["location:R"], "start": "2027-02-01T09:00", "end": "2027-02-01T10:00"}


def opened(client, address):
    """Open a form, and return a function that sends it as the browser would, with some values typed over."""
    shown = {field.name: field.value() for field in client.get(address).context["form"]}
    values = {name: value for name, value in shown.items() if value is not None} | {"reason": "Asked"}
    return lambda **typed: client.post(address, values | typed)


def errors(reply):
    return {name: " ".join(messages) for name, messages in reply.context["form"].errors.items()}


@pytest.mark.parametrize("enforcing", [False, True])
def test_an_activity_is_created_edited_and_deleted_once_however_often_each_is_sent(clerk, campus, enforcing):
    if enforcing:
        enforce(campus)

    def twice(address, **typed):
        send = opened(clerk, address)
        assert [send(**typed).status_code for _ in range(2)] == [302, 302]

    twice(f"{ACTIVITIES}/create/", id="A", name="Algebra", locations=["R"], **WEEKLY)
    row = Activity.objects.get()
    assert (row.pattern["weeks"], len(row.occurrences)) == ([1, 2, 3, 5], 4)
    twice(f"{ACTIVITIES}/{row.pk}/edit/", locations=["S"])
    assert Activity.objects.values_list("locations", "pattern").get() == (["S"], row.pattern)
    twice(f"{ACTIVITIES}/{row.pk}/remove/")

    assert not Activity.objects.exists()
    assert Receipt.objects.filter(origin="admin").count() == change_sets(campus).count() - 1 == 3
    assert AuditEntry.objects.filter(action__startswith="activity.").count() == 3


def test_an_untouched_form_keeps_awkward_times_exactly(clerk, campus, api):
    repeated_hour = ("2027-10-31T01:15:30+00:00", "2027-11-01T01:30")
    write(campus, activity("A", "R", at=repeated_hour))
    assert opened(clerk, f"{ACTIVITIES}/{Activity.objects.get().pk}/edit/")().status_code == 302
    assert Receipt.objects.get(origin="admin").outcome == "no_op"

    api.put("resources/van", {"name": "Van"})
    before = api.put("bookings/b", booking("local:van", at=repeated_hour)).json()
    opened(clerk, f"{BOOKINGS}/{Booking.objects.get().pk}/edit/")(title="Trip")
    after = api.get("bookings/b").json()
    assert (after["title"], after["start"]) == ("Trip", before["start"])


def test_a_stale_form_overwrites_nothing(clerk, campus):
    create = opened(clerk, f"{ACTIVITIES}/create/")
    write(campus, activity("A", "R"))
    edit, remove = (
        opened(clerk, f"{ACTIVITIES}/{Activity.objects.get().pk}/{a}/") for a in ("edit", "remove")
    )
    assert edit(name="First").status_code == 302

    for reply in (edit(name="Second"), remove()):
        assert "changed since this form was opened" in reply.text
    assert 'value="Second"' in edit(name="Second").text
    assert list(errors(create(id="A", name="Twin"))) == ["id"]
    assert Activity.objects.get().name == "First"
    assert not Alert.objects.exists()


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        (WEEKLY | {"weeks": "5-1"}, "weeks"),
        (WEEKLY | {"weeks": "13"}, "weeks"),
        (WEEKLY | {"weeks": "0"}, "weeks"),
        (WEEKLY | {"term": ""}, "term"),
        (WEEKLY | {"days": []}, "days"),
        (WEEKLY | {"start": "25:00"}, "start"),
        ({"occurrences": "1/2/27 9am"}, "occurrences"),
        ({"occurrences": "2027-02-30 09:00 to 10:00"}, "occurrences"),
        ({"locations": ["nowhere"]}, "locations"),
        ({"staff": ["\0"]}, "staff"),
        ({"id": "booking:b/2027-02-01"}, "id"),
    ],
)
def test_a_refusal_is_shown_at_its_field(clerk, typed, field):
    reply = opened(clerk, f"{ACTIVITIES}/create/")(**{"id": "A", "name": "Algebra"} | typed)
    assert list(errors(reply)) == [field]
    assert 'value="Algebra"' in reply.text


def test_a_conflicting_activity_is_told_who_is_in_the_way(clerk, campus):
    enforce(campus)
    write(campus, activity("A", "R"))
    typed = {"id": "B", "name": "Botany", "locations": ["R"], "occurrences": "2027-02-01 09:30 to 11:00"}
    reply = opened(clerk, f"{ACTIVITIES}/create/")(**typed)
    assert "Class A has Room R, Mon 1 Feb 2027, 09:00 to 10:00" in errors(reply)["__all__"]


def test_a_series_is_made_changed_and_cancelled_once_however_often_each_is_sent(clerk, campus, api):
    enforce(campus)

    def twice(action, **typed):
        row = Booking.objects.first()
        send = opened(clerk, f"{BOOKINGS}/{row.pk}/{action}/" if row else f"{BOOKINGS}/create/")
        assert [send(**typed).status_code for _ in range(2)] == [302, 302]
        pump(campus)
        return [(row["resource"][-1], row["start"][8:13]) for row in api.occupancy()]

    assert twice("create", **NINE, rrule="FREQ=DAILY;COUNT=2") == [("R", "01T09"), ("R", "02T09")]
    stale = opened(clerk, f"{BOOKINGS}/{Booking.objects.get().pk}/edit/")
    assert twice("edit_date", day="2027-02-02", resources=["location:S"]) == [("R", "01T09"), ("S", "02T09")]
    assert "changed since this form was opened" in stale(title="Unaware").text
    assert twice("cancel_date", day="2027-02-01") == [("S", "02T09")]
    assert twice("edit", start="2027-02-01T08:00") == [("S", "02T08")]  # It keeps its own room.
    assert twice("cancel") == []
    assert Booking.objects.get().version == 5


def test_a_refused_booking_keeps_its_values_and_can_take_an_offer(clerk, campus):
    send = opened(clerk, f"{BOOKINGS}/create/")
    assert "cannot be booked here" in errors(send(**NINE))["__all__"]
    enforce(campus)
    write(campus, activity("A", "R"))
    deliver(campus)
    assert list(errors(send(**NINE, rrule="FREQ=DAILY"))) == ["rrule"]
    typed = NINE | {"resources": ["location:R", "staff:1"]}

    refused = send(**typed)
    form = refused.context["form"]
    assert 'value="Choir"' in refused.text
    assert [room.name for room in form.offers] == ["Room S", "Room T"]
    assert send(**typed, taken=form.taken, instead=form.offers[0].key).status_code == 302
    assert Booking.objects.get().resources == ["location:S", "staff:1"]


def test_a_booking_in_a_closure_is_told_so_and_can_take_an_offer(clerk, campus):
    shut = {"start": "2027-02-01T00:00", "end": "2027-02-02T00:00"}
    write(campus, location("R", parts=["T"]), location("T", closures=[shut]))
    enforce(campus)
    send = opened(clerk, f"{BOOKINGS}/create/")
    typed = NINE | {"resources": ["location:R", "staff:1"]}

    form = send(**typed).context["form"]
    assert form.obstacles == ["Room T is closed, Mon 1 Feb 2027"]
    assert (form.taken, [room.name for room in form.offers]) == ("location:R", ["Room S"])
    send(**typed, taken=form.taken, instead="location:S")
    assert Booking.objects.get().resources == ["location:S", "staff:1"]


def test_an_offer_for_one_date_keeps_its_staff(clerk, campus, api):
    enforce(campus)
    write(campus, activity("A", "R", at=("2027-02-01T14:00", "2027-02-01T15:00")))
    api.put("bookings/b", booking("location:R", "staff:1", rrule="FREQ=DAILY;COUNT=2"))
    pump(campus)
    send = opened(clerk, f"{BOOKINGS}/{Booking.objects.get().pk}/edit_date/")
    later = {"day": "2027-02-01", "start": "2027-02-01T14:00", "end": "2027-02-01T15:00"}
    form = send(**later).context["form"]
    send(**later, taken=form.taken, asked=form.asked, instead="location:S")
    assert api.get("bookings/b").json()["occurrences"][0]["resources"] == ["location:S", "staff:1"]


def test_a_link_to_the_second_of_a_repeated_hour_books_that_hour(clerk, campus):
    enforce(campus)
    times = {"start": "2027-10-31T01:00+00:00", "end": "2027-10-31T02:00"}
    address = f"{BOOKINGS}/create/?{urlencode({'resource': 'location:R', **times})}"

    assert clerk.get(address).context["form"]["start"].value() == "2027-10-31T01:00"
    assert opened(clerk, address)(title="Vigil").status_code == 302
    assert f"{Booking.objects.get().start:%H:%M %Z}" == "01:00 UTC"
