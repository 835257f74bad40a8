from datetime import timedelta

from tests.browser.tools import follow, submit
from tests.browser.views import Views, coming_monday
from tests.enforcing import enforce, pump
from tests.support import activity, booking, location, staff, term, write
from timetabler_bridge.dates_in_words import day_in_words

R, S, ONE, TWO = "location:R", "location:S", "staff:1", "staff:2"
NINE, TWO_PM = ("09:00", "10:00"), ("14:00", "15:30")


def pick(page, field, name):
    """Choose one room or person in place of the one that is chosen."""
    picker = page.locator(f"select[name={field}] + .select2")
    picker.locator(".select2-selection__choice__remove").click()
    picker.get_by_role("searchbox").press_sequentially(name)
    page.locator(".select2-results__option--highlighted", has_text=name).click()


def test_a_class_goes_through_each_kind_of_change(page, sign_in, scope, api):
    first = coming_monday()
    monday, tuesday = first + timedelta(7), first + timedelta(8)
    write(scope, location("R"), location("S"), staff("1"), staff("2"), term(first_day=str(first)))
    enforce(scope)
    pattern = {"weeks": [1, 2, 3], "days": ["mon"], "start": "09:00", "minutes": 60}
    write(scope, activity("A", "R", name="Algebra", term="spring", staff=["1"], pattern=pattern))
    pump(scope)
    sign_in(is_superuser=True)
    views, the_date = Views(page, scope, R, S, ONE, TWO), day_in_words(monday)

    def meets(day, hours, *keys):
        pump(scope)
        views.check(day, *((key, "Algebra", day, *hours) for key in keys), free_at=[(monday, *NINE)])

    def open_from_grid(key, button):
        views.grid(key, monday)
        with page.expect_navigation():
            page.get_by_role("link", name="Algebra").click()
        follow(page, button)

    open_from_grid(R, f"Change {the_date}")
    submit(page, on=str(tuesday), start=TWO_PM[0], end=TWO_PM[1])
    meets(tuesday, TWO_PM, R, ONE)

    open_from_grid(R, f"Change {the_date}")
    pick(page, "locations", "Room S")
    pick(page, "staff", "Tutor 2")
    submit(page)
    meets(tuesday, TWO_PM, S, TWO)

    open_from_grid(TWO, f"Cancel {the_date}")
    submit(page)
    its_page = page.url
    meets(tuesday, TWO_PM)

    api.put("bookings/chess", booking(R, at=[f"{monday}T{at}" for at in NINE], title="Chess Society"))
    pump(scope)
    page.goto(its_page)
    follow(page, f"Bring back {the_date}")
    submit(page)
    assert f"Chess Society would lose Room R on {the_date}" in page.locator("#content").inner_text()
    follow(page, "Displace 1 booked date and save", role="button")
    meets(monday, NINE, R, ONE)

    open_from_grid(R, f"Change {the_date}")
    pick(page, "staff", "Tutor 2")
    submit(page)
    meets(monday, NINE, R, TWO)

    open_from_grid(R, "Edit the activity")
    pick(page, "locations", "Room S")
    submit(page, start=TWO_PM[0], minutes="90")
    meets(monday, TWO_PM, S, TWO)
    meets(first, TWO_PM, S, ONE)

    open_from_grid(S, f"Put back {the_date}")
    submit(page)
    meets(monday, TWO_PM, S, ONE)
