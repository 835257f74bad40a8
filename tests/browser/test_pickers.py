from apps.timetable.models import Activity
from tests.browser.tools import submit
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
