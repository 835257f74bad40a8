"""A series through each kind of change, as the grid, the free-room search and the feeds show it."""

from datetime import timedelta

from apps.booking.models import Booking
from apps.core.admin.display import page_of
from tests.admin.people import make_user
from tests.browser.tools import PASSWORD, follow, log_in, submit
from tests.browser.views import Views, coming_monday
from tests.enforcing import enforce, pump
from tests.support import activity, deliver, location, staff, write
from timetabler_bridge.dates_in_words import day_in_words

R, S, TUTOR = "location:R", "location:S", "staff:1"
ACTIONS = ("view", "create", "edit", "cancel", "edit_date", "cancel_date")
BOOKER = ("booking.view_resource", *(f"booking.{action}_booking" for action in ACTIONS))


def pick(page, name):
    page.locator(".select2-search__field").press_sequentially(name)
    page.locator(".select2-results__option--highlighted", has_text=name).wait_for()
    page.keyboard.press("Enter")


def test_a_series_goes_through_each_kind_of_change(page, sign_in, scope, monkeypatch):
    monkeypatch.setattr("apps.booking.admin.bookings.REFRESH_SECONDS", 0.25)
    mondays = [coming_monday() + timedelta(weeks=n) for n in range(12)]
    first, second, third, fourth = mondays[:4]
    lecture = activity("A", "R", at=(f"{third}T19:00", f"{third}T21:00"))
    write(scope, location("R", capacity=30), location("S", capacity=30), staff("1"))
    enforce(scope)
    write(scope, lecture)
    deliver(scope)
    sign_in(*BOOKER, scopes=[scope])
    views = Views(page, scope, R, S, TUTOR)

    def settle():
        page.get_by_text("This page updates itself").wait_for()
        pump(scope)
        page.get_by_text("This page updates itself").wait_for(state="detached")

    def open_date(verb, day):
        page.goto(page_of(Booking.objects.get()))
        follow(page, f"{verb} {day_in_words(day)}")

    def holds(day, room, times=("18:00", "20:00")):
        views.check(day, *((key, "Choir", day, *times) for key in (room, TUTOR)))

    def holds_with_set_up(day, room, start="18:00", held_from="17:30"):
        assert views.grid(room, day) == [("Singers", day, start, "20:00")]
        assert views.feed(room, day) == [("Singers", day, held_from, "20:00")]
        assert views.free_rooms(day, held_from, start) == {"Room S" if room == R else "Room R"}
        assert views.free_rooms(day, "16:00", held_from) == {"Room R", "Room S"}

    def is_free(day):
        views.check(day, free_at=[(day, "17:00", "20:00")])

    page.goto(f"/admin/booking/booking/create/?resource={R}&start={first}T18:00&end={first}T20:00")
    pick(page, "Tutor 1")
    assert not any(page.get_by_text(label).is_visible() for label in ("On these days", "For how long"))
    page.get_by_label("Repeat", exact=True).select_option("Weekly")
    page.get_by_label("For how long").select_option("A number of times")
    submit(page, title="Choir", count="12", organiser="Choral Society")
    assert "Class A has Room R" in page.get_by_role("list", name="Dates").inner_text()
    follow(page, "Book the other 11", "button")
    settle()
    holds(first, R)
    views.check(third, (R, "Class A", third, "19:00", "21:00"), free_at=[(third, "18:00", "19:00")])

    views.grid(R, second)
    with page.expect_navigation():
        page.get_by_role("link", name="Choir").click()
    follow(page, "Change this date")
    page.locator(".select2-selection__choice", has_text="Room R").locator("span").first.click()
    pick(page, "Room S")
    submit(page)
    settle()
    holds(second, S)

    open_date("Change", fourth)
    follow(page, "From this date on")
    submit(page, start=f"{fourth}T17:00")
    settle()
    holds(first, R)
    holds(fourth, R, times=("17:00", "20:00"))

    open_date("Change", first)
    follow(page, "All dates")
    submit(page, title="Singers", setup_minutes="30")
    settle()
    assert "Held from 17:30 to 20:00" in page.locator("#content").inner_text()
    holds_with_set_up(second, S)
    holds_with_set_up(fourth, R, "17:00", "16:30")

    open_date("Cancel", first)
    submit(page)
    settle()
    is_free(first)

    open_date("Bring back", first)
    submit(page)
    settle()
    holds_with_set_up(first, R)

    open_date("Cancel", fourth)
    follow(page, "From this date on")
    page.get_by_text("It frees 9 dates").wait_for()
    submit(page)
    settle()
    is_free(fourth)
    holds_with_set_up(second, S)

    page.goto(page_of(Booking.objects.get()))
    follow(page, "Cancel the booking")
    submit(page)
    settle()
    is_free(second)


def test_a_series_is_booked_without_scripts(live_server, open_tab, scope):
    write(scope, location("R"))
    enforce(scope)
    page = open_tab(live_server.url, java_script_enabled=False)
    page.goto("/admin/login/")
    log_in(page, make_user(*BOOKER, password=PASSWORD, scopes=[scope]).username)
    page.goto("/admin/booking/booking/create/")
    page.get_by_label("Add one by name").first.fill("room r")
    page.get_by_label("Repeat", exact=True).select_option("Daily")
    submit(page, title="Choir", start="2027-02-01T18:00", end="2027-02-01T20:00", until="2027-02-03")
    follow(page, "Book these 3 dates", "button")
    pump(scope)
    page.get_by_text("confirmed", exact=True).first.wait_for()
    assert Booking.objects.get().resources == [R]
