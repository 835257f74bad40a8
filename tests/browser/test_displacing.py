from playwright.sync_api import expect

from apps.booking.models import Booking, Organiser
from apps.core.admin.display import page_of
from apps.timetable.models import Activity
from tests.browser.tools import follow, submit
from tests.browser.views import Views, coming_monday
from tests.enforcing import enforce, pump
from tests.support import activity, booking, location, write

R, S = "location:R", "location:S"


def test_a_class_displaces_a_booking_and_the_office_finds_it_another_room(page, sign_in, scope, api):
    day = coming_monday()
    write(scope, location("R", capacity=30), location("S", capacity=40), location("T", capacity=12))
    enforce(scope)
    write(scope, activity("A", "R", name="Optics", at=(f"{day}T09:00", f"{day}T10:00")))
    api.put("bookings/b", booking(R, title="Chess night", at=(f"{day}T18:00", f"{day}T20:00")))
    Booking.objects.update(
        organiser=Organiser.objects.create(scope=scope, name="Chess Society", email="chess@example.org")
    )
    pump(scope)
    timetabler = ("view_activity", "edit_activity", "displace_booking")
    booker = ("view_notice", "tell_notice", "view_resource", "view_booking", "edit_date_booking")
    sign_in(
        *(f"timetable.{each}" for each in timetabler), *(f"booking.{each}" for each in booker), scopes=[scope]
    )

    page.goto(page_of(Activity.objects.get(key="A")))
    follow(page, "Edit the activity")
    submit(page, occurrences=f"{day} 17:00 to 19:00")
    expect(page.get_by_role("list", name="Bookings in the way")).to_contain_text(
        "Chess night would lose Room R"
    )
    follow(page, "Displace 1 booked date and save", "button")
    pump(scope)

    page.goto("/admin/")
    page.locator(".queues").get_by_role("link", name="Organisers to tell 1").click()
    follow(page, "Chess night")
    expect(page.locator("#content")).to_contain_text("Lost Room R to Optics")
    follow(page, "Book Room S")
    submit(page)
    pump(scope)
    page.reload()
    expect(page.locator("#content")).to_contain_text("Booked: Room S")
    follow(page, "Mark as told")
    submit(page)
    page.goto("/admin/")
    expect(page.locator(".queues").get_by_role("link", name="Organisers to tell 0")).to_be_visible()
    held = (R, "Optics", day, "17:00", "19:00"), (S, "Chess night", day, "18:00", "20:00")
    Views(page, scope, R, S).check(day, *held)
