from apps.booking.models import Booking
from tests.browser.tools import submit
from tests.enforcing import enforce
from tests.office.campus import hall
from tests.support import activity, write


def test_a_booker_reaches_a_free_hour_by_the_arrow_keys_and_books_it(page, sign_in, scope):
    write(scope, *hall(), activity("A", "east", at=("2027-02-01T09:30", "2027-02-01T11:00")))
    enforce(scope)
    sign_in("booking.view_resource", "booking.view_booking", "booking.create_booking", scopes=[scope])
    page.goto("/admin/day/?day=2027-01-31&building=Main")
    with page.expect_navigation():
        page.get_by_role("link", name="Next day").click()

    entry = page.get_by_role("listitem").filter(has_text="In Room east").bounding_box()
    nine, eleven = (
        page.get_by_role("columnheader", name=f"{hour}:00").bounding_box() for hour in ("09", "11")
    )
    assert abs(entry["x"] - (nine["x"] + nine["width"] / 2)) < 5
    assert abs(entry["x"] + entry["width"] - eleven["x"]) < 5

    page.get_by_role("link", name="Room east", exact=True).focus()
    for key in ("Right", "Right", "Down", "Down", "Right"):
        page.keyboard.press(f"Arrow{key}")
    assert page.locator(":focus").get_attribute("aria-label") == "Book Room west at 10:00"
    with page.expect_navigation():
        page.keyboard.press("Enter")
    submit(page, title="Choir")
    made = Booking.objects.get()
    assert (made.resources, made.start.hour, made.end.hour) == (["location:west"], 10, 11)
