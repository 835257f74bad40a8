from apps.core.models import AuditEntry
from apps.timetable.models import Location
from tests.imports.files import slots, table
from tests.support import manage


def test_a_timetabler_uploads_corrects_previews_and_applies_a_term(page, sign_in, scope, tmp_path):
    file = tmp_path / "spring.csv"
    file.write_text(table("Algebra,A,2027-02-01,9:00,10:00", "Drama,A,2027-02-02,9:00,10:00"))
    manage("import_timetable", file, "--scope", scope.key)
    stored = slots(scope)
    user = sign_in("timetable.view_upload", "timetable.apply_upload", scopes=[scope])

    def preview(start):
        file.write_text(table("Algebra,B,01/02/2027,9:00,10:00", f"<b>Art</b>,B,01/02/2027,{start},11:00"))
        page.locator("input[name=file]").set_input_files(file)
        page.get_by_role("button", name="Preview").click()

    def row(text):
        return " ".join(page.get_by_role("row").filter(has_text=text).last.text_content().split())

    page.get_by_role("link", name="Imports").click()
    page.get_by_role("link", name="Upload a timetable").click()
    preview("9:75")
    page.get_by_text("Is 01/02/2027 (row 2) day-first or month-first?").wait_for()
    page.get_by_label("Date order").select_option("day-first")
    preview("9:75")
    assert "Write a time such as" in row("row 3, column 'Start'")
    preview("9:30")

    page.get_by_text("Nothing has changed yet").wait_for()
    page.wait_for_load_state()
    assert page.locator("#counts dd").all_text_contents() == ["2", "2", "1", "1", "1", "1"]
    assert row("location:B") == "spring.csv/<b>Art</b> spring.csv/Algebra location:B Mon 2027-02-01 09:30"
    assert row("Algebra") == "Algebra A B spring.csv/Algebra"
    assert slots(scope) == stored

    page.get_by_role("link", name="Apply this import").click()
    page.get_by_label("Remove them").check()
    page.get_by_label("Reason").fill("The spring timetable")
    page.keyboard.press("Enter")
    page.get_by_text("Imported: 1 created, 1 changed and 1 removed.").wait_for()

    assert slots(scope) == ["B 2027-02-01T09:00-10:00", "B 2027-02-01T09:30-11:00"]
    entry = AuditEntry.objects.filter(action="import.start").latest("pk")
    assert (entry.actor, entry.reason) == (user.username, "The spring timetable")


def test_a_timetabler_loads_a_room_list_over_a_terms_rooms(page, sign_in, scope, tmp_path):
    file = tmp_path / "rooms.csv"
    file.write_text(table("Algebra,B1.01,2027-02-01,9:00,10:00"))
    manage("import_timetable", file, "--scope", scope.key)
    file.write_text('Room,Seats,Building,Equipment\nb1.01,30,Mill,"Projector, sink"\nB1-01,8,Mill,\n')
    sign_in("timetable.view_upload", "timetable.apply_upload", scopes=[scope])

    page.get_by_role("link", name="Imports").click()
    page.get_by_role("link", name="Upload a room list").click()
    page.locator("input[name=file]").set_input_files(file)
    page.get_by_role("button", name="Preview").click()
    page.get_by_text("is close to 'B1.01', which is known already").wait_for()
    page.get_by_text("30 seats; in Mill; features: Projector, sink").wait_for()
    page.get_by_role("link", name="Apply this import").click()
    page.get_by_label("Reason").fill("From the estates office")
    page.keyboard.press("Enter")
    page.get_by_text("1 created and 1 changed. New rooms: B1-01.").wait_for()

    assert dict(Location.objects.values_list("key", "capacity")) == {"B1.01": 30, "B1-01": 8}
