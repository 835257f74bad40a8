from apps.booking.models import Booking
from tests.enforcing import enforce, pump
from tests.support import activity, deliver, location, staff, write

SEEING = ("booking.view_resource", "booking.view_booking", "timetable.view_activity")


def press(page, role, name):
    """Reach a control by the Tab key alone, and use it."""
    control = page.get_by_role(role, name=name)
    control.evaluate("control => window.wanted = control")
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement === window.wanted"):
            with page.expect_navigation():
                return page.keyboard.press("Enter")
    raise AssertionError(f"Tab never reaches {name}")


def test_a_booker_goes_from_search_to_booking_to_grid_by_keyboard(page, sign_in, scope):
    write(scope, *(location(id, capacity=size) for id, size in [("R", 30), ("S", 40), ("T", 5)]), staff("1"))
    enforce(scope)
    sign_in(*SEEING, "booking.create_booking", scopes=[scope])

    press(page, "link", "Free rooms")
    page.get_by_label("From").fill("2027-02-01T09:00")
    page.get_by_label("To*").fill("2027-02-01T10:00")
    page.get_by_label("Seats").fill("20")
    press(page, "button", "Search")
    assert page.get_by_role("list", name="Free rooms").get_by_role("listitem").count() == 2
    press(page, "link", "Book Room R")
    page.get_by_label("Title").fill("Choir <b>practice</b>")
    page.keyboard.press("Tab")
    page.keyboard.type("Tutor")
    page.locator(".select2-results__option--highlighted", has_text="Tutor 1").wait_for()
    page.keyboard.press("Enter")
    page.get_by_label("Reason").fill("Asked by email")
    write(scope, activity("A", "R"))  # Teaching takes the room while the form is open.
    deliver(scope)
    press(page, "button", "Make a booking")
    page.get_by_text("Class A has Room R").wait_for()
    press(page, "button", "Book Room S instead")
    assert Booking.objects.get().resources == ["location:S", "staff:1"]

    press(page, "link", "Room S")
    monday = page.get_by_role("region", name="Monday 1 February").get_by_role("link")
    assert monday.inner_text().split("\n") == ["Choir <b>practice</b>", "09:00\N{EN DASH}10:00 Pending"]
    pump(scope)
    press(page, "link", "Next week")
    page.get_by_text("Nothing this week").wait_for()
    press(page, "link", "Previous week")
    assert monday.inner_text().endswith("Booking")


def test_a_viewer_follows_a_clash_to_the_grid_and_is_offered_no_write(page, sign_in, scope):
    write(
        scope,
        location("R"),
        activity("A", "R"),
        activity("B", "R", at=("2027-02-01T09:30", "2027-02-01T11:30")),
    )
    deliver(scope)
    sign_in(*SEEING, scopes=[scope])
    page.get_by_role("link", name="Clashes").click()
    page.get_by_role("link", name="Room R").click()
    page.wait_for_load_state()

    entries = page.get_by_role("listitem").filter(has_text="Teaching").filter(has_text="Clash")
    first, second = (entries.nth(n).bounding_box() for n in range(2))
    assert first["x"] + first["width"] <= second["x"]
    assert first["y"] < second["y"] < first["y"] + first["height"] < second["y"] + second["height"]
    assert page.get_by_role("link", name="Book", exact=True).count() == 0
    entries.get_by_role("link", name="Class A").click()
    page.get_by_role("cell", name="Mon 1 Feb 2027, 09:00 to 10:00").wait_for()
    page.wait_for_load_state()
    assert page.get_by_role("link", name="Edit the activity").count() == 0
    assert page.goto("/admin/booking/booking/create/").status == 403
