from apps.timetable.models import Activity, Location
from tests.browser.tools import follow, submit
from tests.support import location, write


def test_a_picker_finds_one_of_many_rooms_by_what_is_typed(page, sign_in, scope):
    lab = location("lab", name="Physics <b>Lab</b>", aliases=["Old Forge"], building="Mill Hall", capacity=24)
    write(scope, lab, *(location(f"{n:03}") for n in range(200)))
    sign_in("timetable.view_activity", "timetable.create_activity", scopes=[scope])
    page.goto("/admin/timetable/activity/create/")
    assert page.locator("[name=locations] option").count() == 0

    page.locator("[name=locations] + .select2").click()
    found = page.locator(".select2-results__option--highlighted")
    found.filter(has_text="Physics").wait_for()
    page.keyboard.type("room 17")
    assert found.filter(has_text="Physics").count() == 0  # Enter cannot choose from the earlier answer.
    found.filter(has_text="Room 170").wait_for()
    page.keyboard.press("Enter")
    page.keyboard.type("FORGE")
    found.filter(has_text="Physics <b>Lab</b> (lab) · Mill Hall · 24 seats").wait_for()
    page.keyboard.press("Enter")
    submit(page, id="A", name="Algebra")

    assert Activity.objects.get().locations == ["170", "lab"]


def test_a_near_name_is_ticked_past_and_the_room_is_then_merged_and_closed(page, sign_in, scope):
    write(scope, location("1.10", name="1.10"))
    sign_in(is_superuser=True)
    page.get_by_role("link", name="meeting_room Rooms").click()
    follow(page, "Add a room")
    submit(page, name="1.1", capacity="30")
    page.get_by_role("checkbox", name="This is a different room from 1.10").check()
    submit(page)

    follow(page, "Merge")
    page.locator("[name=kept] + .select2").click()
    page.keyboard.type("1.10")
    page.locator(".select2-results__option--highlighted", has_text="1.10").click()
    submit(page)
    follow(page, "Close the room")
    submit(page, first_day="2027-05-03")

    page.get_by_text("1.10 is closed: Mon 3 May 2027, all day").wait_for()
    assert "/affected/" in page.url
    assert Location.objects.values_list("key", "capacity", "aliases").get() == ("1.10", 30, ["1.1"])
