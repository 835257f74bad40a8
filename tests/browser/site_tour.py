"""Every page of the self-service site in its main states, reached with keys alone."""

from apps.booking.approvals.decisions import decline_request
from apps.booking.models import ApprovalRequest
from tests.browser.keyboard import Keyboard
from tests.browser.tools import PASSWORD
from tests.enforcing import enforce, pump
from tests.office.campus import closure, hall, on
from tests.rules.people import group
from tests.self_service.people import MONDAY, Person
from tests.support import activity, displace, location, term, write

LONG = "Introduction to Thermodynamics and Statistical Mechanics, with Laboratory Demonstrations"


def tour(page, scope):
    """Yield a name whenever the page shows something new."""
    rooms = [
        location("R", capacity=30, building="Annexe", features=["Piano", "Step-free access"]),
        location("S", capacity=40, building="Annexe", closures=[closure("02-01T07:00", "02-01T12:00")]),
    ]
    write(scope, *rooms, *hall(), term(name="Spring"))
    enforce(scope)
    write(
        scope,
        activity("A", "R", name=LONG),
        activity("B", "R", name="Optics", at=on("02-08", "18:00", "19:00")),
    )
    pump(scope)
    chess, choir = Person(scope, "Chess Society", password=PASSWORD), Person(scope, "Choir")
    group(scope, "location:hall", approvers=[chess, choir], notice_hours=48)
    choir.book("location:R", "12:00", "14:00")
    choir.book("location:east", "10:00", "12:00", title="Spring concert")
    keys = Keyboard(page)

    page.goto(f"/book/?day={MONDAY}&start=18:00&end=20:00")
    yield "sign-in"
    keys.type("Username", chess.user.username)
    keys.type("Password", PASSWORD)
    keys.follow("Sign in")
    keys.reach("Equipment and features").press("Enter")
    yield "find"

    keys.follow("Book Room R")
    keys.type(r"What is it for\?", "Chess night")
    keys.type("Repeat", "Weekly")
    keys.type("For how long", "A number")
    keys.type("Number of times", "3")
    keys.reach("More options").press("Enter")
    yield "new"
    keys.follow("Book the room")
    yield "preview"
    keys.follow("Book the other 2")
    yield "pending"
    with page.expect_navigation():
        pump(scope)
    displace(scope, activity("C", "R", name="Acoustics", at=on("02-15", "18:00", "19:00")))
    pump(scope)
    page.reload()
    yield "booking"
    series = page.url

    keys.follow("Find another room for .*")
    yield "another-room"
    page.goto(series)
    keys.follow("Change all dates")
    yield "change"
    page.goto(series)
    keys.follow("Cancel Mon 1 Feb.*")
    yield "cancel-date"
    keys.follow("All dates")
    yield "cancel"

    page.goto(f"/book/day/?day={MONDAY}")
    yield "day"
    keys.follow("14:00.18:00 Free: book Room R")
    keys.type(r"What is it for\?", "Committee")
    page.get_by_label("From", exact=True).fill(
        "13:00"
    )  # Which keys give a time depends on the browser's language.
    keys.follow("Book the room")
    yield "refusal"
    keys.follow("Request Room west instead")
    yield "request"
    decline_request(
        request=ApprovalRequest.objects.latest("pk"), user=choir.user, reason="It is kept for exams"
    )
    page.reload()
    yield "declined"

    keys.follow("Approvals.*")
    yield "approvals"
    keys.follow("Spring concert")
    yield "decide"
    keys.follow("My bookings")
    yield "bookings"
    keys.follow("Put your bookings in your own calendar")
    yield "calendar"
    keys.follow("Make a link")
    yield "calendar-link"

    page.goto("/book/bookings/0/")
    yield "missing"
    chess.user.groups.clear()
    page.goto("/book/")
    yield "no-access"
    keys.follow("Sign out")
