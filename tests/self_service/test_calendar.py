"""The calendar of a person's own bookings."""

from django.test import Client
from icalendar import Calendar

from apps.core.access.models import ScopeGrant
from tests.enforcing import pump
from tests.support import stored_rows

R, S = "location:R", "location:S"


def link_of(person, button="Make a link"):
    [address] = person.open("/book/calendar/").press(button).values[None]
    return address


def events(address):
    return Calendar.from_ical(Client().get(address).content).walk("VEVENT")


def test_the_calendar_has_ones_own_dates_and_follows_each_as_one_event(campus, chess, choir):
    choir.book(S, title="Rehearsal")
    chess.book(R, setup_minutes=30)
    address = link_of(chess)
    [asked] = events(address)
    pump(campus)
    [confirmed] = events(address)
    page = f"/book/bookings/{chess.bookings.get().pk}/"
    chess.open(f"{page}change/").press("Save the change", on="2027-02-03")
    pump(campus)
    [moved] = events(address)
    chess.open(f"{page}cancel/").press("Cancel the booking")

    assert [each["status"] for each in (asked, confirmed)] == ["TENTATIVE", "CONFIRMED"]
    assert asked["uid"] == confirmed["uid"] == moved["uid"]
    assert asked["sequence"] < confirmed["sequence"] < moved["sequence"]
    assert (moved["summary"], moved["location"], f"{moved.start:%d %H:%M}") == (
        "Chess night",
        "Room R",
        "03 18:00",
    )
    assert events(address) == []


def test_mail_and_the_calendar_describe_the_same_event(campus, chess, mailbox):
    chess.book(R)
    pump(campus)
    [mail], [listed] = mailbox.collect(), events(link_of(chess))

    part = next(part for part in mail.walk() if part.get_content_type() == "text/calendar")
    [mailed] = Calendar.from_ical(part.get_content()).walk("VEVENT")
    assert (mailed["uid"], mailed["sequence"]) == (listed["uid"], listed["sequence"])


def test_a_title_stays_text_on_every_page_and_in_the_calendar(campus, chess, api):
    title = "<script>=1+1</script>;,C:\\Notes\r\nEND:VEVENT"
    chess.book(R)
    made = chess.bookings.get()
    assert api.patch(f"bookings/{made.key}", {"version": 2, "title": title}).status_code == 202
    pump(campus)

    [event] = events(link_of(chess))
    assert event["summary"] == title.replace("\r", "")
    for page in (
        "day/?day=2027-02-01",
        "bookings/",
        *(f"bookings/{made.pk}/{end}" for end in ("", "change/", "cancel/")),
    ):
        html = chess.open(f"/book/{page}").html
        assert "&lt;script&gt;=1+1" in html
        assert "<script>=" not in html


def test_a_link_is_not_stored_and_stops_when_it_is_replaced_turned_off_or_its_holder_leaves(chess):
    chess.book(R)
    first = link_of(chess)
    second = link_of(chess, "Make a new link")
    assert second.rpartition("/")[2].removesuffix(".ics") not in str(stored_rows())
    assert (Client().get(first).status_code, len(events(second))) == (404, 1)

    chess.open("/book/calendar/").press("Turn the link off")
    assert Client().get(second).status_code == 404

    third = link_of(chess)
    ScopeGrant.objects.all().delete()
    assert events(third) == []
    chess.user.is_active = False
    chess.user.save()
    assert Client().get(third).status_code == 404
