"""The list of bookings, and a booking's page."""

import re
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from apps.booking.history_words import REASONS
from apps.booking.models import Booking, BookingRequest
from tests.admin.people import make_user, signed_in
from tests.enforcing import enforce, pump
from tests.office.series import BOOKINGS, THURSDAYS, Page, visit
from tests.support import booking, deliver, location, recorded_sql, write

CHESS = {"name": "Chess Society", "email": "chess@example.org"}


def listing(client, **query):
    return Page(client, "", client.get(f"{BOOKINGS}/", query))


def test_the_list_and_the_page_are_in_words_and_the_list_is_searched_by_names(clerk, campus, api):
    def found(words):
        return [row.title for row in listing(clerk, q=words).reply.context["cl"].result_list]

    def queries():
        with recorded_sql() as captured:
            found("room")
        return len(captured)

    enforce(campus)
    api.put(
        "bookings/b-17", booking("location:R", "staff:1", title="Talk", **THURSDAYS) | {"organiser": CHESS}
    )
    api.put("bookings/b-17/occurrences/2027-03-25", {"version": 2, "resources": ["location:T"]})
    pump(campus)
    page, few = visit(clerk, "change").words, queries()
    for words in (page, listing(clerk).words):
        for said in (
            "Room R, Tutor 1",
            "Thu 18 Mar 2027, 18:00",
            "Weekly on Thursdays, 4 times",
            "Chess Society",
        ):
            assert said in words
        assert not re.search("location:|staff:|FREQ|[Rr]rule|b-17|change_date", words)
    assert "Thu 25 Mar 2027 was changed." in page

    api.put("bookings/other", booking("location:S", title="Choir"))
    assert found("tutor") == found("chess") == found("room tutor") == found("location:T") == ["Talk"]
    assert (found("room"), found("choir chess")) == (["Choir", "Talk"], [])
    assert queries() == few


def test_a_booking_that_has_lost_its_room_says_so_and_can_be_given_another(clerk, campus, api):
    enforce(campus)
    api.put("bookings/b", booking("location:R", **THURSDAYS))
    pump(campus)
    write(campus, location("R") | {"state": None})
    deliver(campus)
    assert "lost its room" in listing(clerk).words
    assert "It has lost its room on Thu 18 Mar 2027" in visit(clerk, "change").words

    assert visit(clerk, "edit").press(resources=["location:S"]).is_done
    pump(campus)
    assert [row["resource"] for row in api.occupancy()] == ["location:S"] * 4
    assert "lost its room" not in listing(clerk).words


def test_a_pending_page_watches_for_news_and_explains_a_rejection(clerk, campus, api):
    def progress():
        return clerk.get(f"{BOOKINGS}/{Booking.objects.get().pk}/progress/").text

    enforce(campus)
    api.put("bookings/b", booking("location:R"))
    page, seen = visit(clerk, "change"), progress()
    assert f'data-seen="{seen}"' in page.reply.text
    assert "unusually long" not in page.words
    BookingRequest.objects.update(created_at=timezone.now() - timedelta(minutes=1))
    assert progress() != seen
    assert "unusually long" in visit(clerk, "change").words

    write(campus, location("R", archived=True))
    pump(campus)
    page = visit(clerk, "change")
    assert "The booking could not be made. A room or person was deleted, merged or archived" in page.words
    assert "refresh" not in page.reply.text
    outsider = signed_in(make_user("booking.view_booking"))
    assert outsider.get(f"{BOOKINGS}/{Booking.objects.get().pk}/progress/").status_code == 404


def test_a_viewer_gets_no_buttons_on_the_dates(campus, api):
    enforce(campus)
    api.put("bookings/b", booking("location:R", **THURSDAYS))
    viewer = signed_in(make_user("booking.view_booking", scopes=[campus]))
    assert "_date/" not in visit(viewer, "change", day="2027-03-25").reply.text


def test_every_documented_reason_has_a_sentence():
    manual = (Path(__file__).parents[2] / "docs/reference/errors.md").read_text()
    table = manual.partition("## Why a request was turned down")[2].partition("The reservations that")[0]
    cells = re.findall(r"^\| (`.*?`) \|", table, re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(cells))) == REASONS.keys()
