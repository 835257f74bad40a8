"""A new user sets up a campus and books a room, in the browser alone."""

import uuid
from datetime import UTC, datetime, timedelta

from tests.browser.tools import PASSWORD, follow, log_in, reload_until, submit
from tests.imports.files import table

ROOM_LIST = """Teaching rooms
Room;Seats;Building;Equipment;Parts
Great Hall;120;Mill;Projector, stage;Hall East, Hall West
Hall East;60;Mill;Projector;
Hall West;60;Mill;;
Physics Lab;32;Mill;Projector, sink;
Seminar 1;12;Mill;Projector;
Seminar 2;30;Mill;projector;
Studio;40;Forge;Projector;
"""
DAY = datetime.now(UTC).date() + timedelta(days=30)  # What a closure affects is listed from now on.
TERM = table(f"Algebra,great hall,{DAY},9:00,11:00", f"Optics,PHYSICS LAB,{DAY},14:00,16:00")


def test_from_a_new_scope_to_a_booked_room(stack, open_tab, tmp_path):
    scope = f"campus-{uuid.uuid4().hex[:6]}"
    user = ("createsuperuser", "--no-input", "--username", scope, "--email", "nobody@example.org")
    stack.manage(*user, settings={"DJANGO_SUPERUSER_PASSWORD": PASSWORD})
    page = open_tab(stack.booking_url)
    page.goto("/admin/")
    log_in(page, scope)

    def open_screen(path, **query):
        page.goto(
            f"/admin/{path}/?"
            + "&".join(f"{name}={each}" for name, each in {"scope": scope, **query}.items())
        )

    def upload(button, name, content, shown):
        open_screen("timetable/upload")
        follow(page, button)
        (tmp_path / name).write_text(content)
        page.locator("input[name=file]").set_input_files(tmp_path / name)
        follow(page, "Preview", "button")
        follow(page, "Apply this import")
        submit(page)
        page.get_by_text(shown).wait_for()

    page.goto("/admin/core/scope/")
    follow(page, "Create a scope")
    page.get_by_label("Sandbox").check()
    submit(page, key=scope, timezone="Europe/London")
    upload("Upload a room list", "rooms.csv", ROOM_LIST, "7 created")
    upload("Upload a timetable", "spring.csv", TERM, "Imported: 2 created")
    open_screen("go-live")
    follow(page, "Cut over")
    submit(page)
    open_screen("free-rooms")
    reload_until(page, "Can be booked now")

    open_screen("timetable/location")
    follow(page, "Physics Lab")
    follow(page, "Close the room")
    submit(page, first_day=str(DAY), last_day=str(DAY + timedelta(days=13)))
    reload_until(page, "Optics")  # The page of what is affected.

    open_screen("free-rooms")
    for name, value in (("start", f"{DAY}T10:00"), ("end", f"{DAY}T11:00"), ("capacity", "30")):
        page.locator(f"[name={name}]").fill(value)
    page.get_by_label("Building").select_option("Mill")
    page.get_by_label("Projector").check()
    follow(page, "Search", "button")
    # The hall and its half have a class, the lab is closed, and the rest are too small, bare or elsewhere.
    assert page.locator(".rooms .text-link").all_text_contents() == ["Seminar 2"]

    follow(page, "Book Seminar 2")
    submit(page, title="Choir")
    reload_until(page, "confirmed")
    open_screen("day", day=str(DAY), building="Mill")
    assert "Choir" in page.get_by_role("row").filter(has_text="Seminar 2").inner_text()
