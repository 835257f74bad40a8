from apps.booking.imports.models import BookingUpload
from tests.booking_imports.support import CHESS, as_file, booked
from tests.browser.tools import follow, submit
from tests.support import activity, deliver, location, write


def test_a_booker_previews_and_imports_bookings_and_withdraws_one_that_clashes(
    page, sign_in, scope, api, tmp_path
):
    write(scope, location("hall", name="Great Hall"), activity("A1", "hall", name="Algebra"))
    deliver(scope)
    api.put("resources/den", {"name": "Den"})
    file = tmp_path / "bookings.csv"
    debate = "<b>Debate</b>,great hall,2027-02-01;2027-02-08,9:30,11:00,Debating Society,debate@example.org"
    file.write_bytes(
        as_file(CHESS, debate, "Quiz,Grate Hall,2027-02-03,18:00,20:00", "Go,Den,2027-02-01,18:30,20:00")
    )
    views = (
        "booking.view_resource",
        "booking_imports.view_bookingupload",
        "booking_imports.view_importedbooking",
    )
    sign_in(
        *views,
        "booking_imports.apply_bookingupload",
        "booking_imports.withdraw_importedbooking",
        scopes=[scope],
    )

    def row(text):
        return " ".join(page.get_by_role("row").filter(has_text=text).last.text_content().split())

    page.get_by_role("link", name="Booking imports").first.click()
    follow(page, "Upload bookings")
    page.locator("input[name=file]").set_input_files(file)
    follow(page, "Preview", role="button")

    assert page.locator("#counts dd").all_text_contents() == ["1", "1", "0", "2"]
    assert "There is no room called 'Grate Hall'." in row("Quiz")
    assert "<b>Debate</b> Great Hall Mon 1 Feb 2027, 09:30 to 11:00, and 1 more date" in row("Debate")
    assert booked(scope) == []

    follow(page, "Import these bookings")
    submit(page)
    page.get_by_text("and the file has been deleted").wait_for()
    assert (booked(scope), bytes(BookingUpload.objects.get().content)) == (["den 02-01 18:00-19:00"], b"")
    follow(page, "See the waiting bookings.")
    assert "Great Hall Mon 1 Feb 2027, 09:30 to 11:00 2" in row("Debate")

    page.goto("/admin/clashes/")
    follow(page, "<b>Debate</b> (waiting)")
    follow(page, "Withdraw")
    page.get_by_label("Mon 1 Feb 2027").check()
    submit(page)
    page.goto("/admin/clashes/")
    page.get_by_role("heading", name="No clashes").wait_for()
    page.get_by_text("wait for their rooms to be opened: 1.").wait_for()
