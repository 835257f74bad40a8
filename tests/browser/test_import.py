from apps.core.models import AuditEntry
from apps.timetable.models import Location
from tests.enforcing import enforce, pump
from tests.imports.files import slots, table
from tests.support import booking, manage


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
    assert row("in row 3") == "'<b>Art</b>' in row 3 'Algebra' in row 2 B Mon 1 Feb 2027, 09:30"
    assert row("Algebra") == "Algebra A B row 2"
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


def test_a_source_is_edited_replaced_by_a_renamed_file_and_its_skipped_row_found(
    page, sign_in, scope, api, tmp_path, well_site
):
    def export(name, algebra, drama):
        rows = (f"Algebra,{algebra},Mon,1-2,9:00-10:00", f"Drama,{drama},Tue,1-2,9:00-10:00")
        (file := tmp_path / name).write_text(table(*rows, headings="Name,Sala,Day,Weeks,Time"))
        return file

    def submit(reason):
        page.get_by_label("Reason").fill(reason)
        page.keyboard.press("Enter")

    enforce(scope)
    options = ("--scope", scope.key, "--first-day", "2027-02-01", "--map", "locations=Sala")
    manage("import_timetable", export("term.csv", "Lab", "Hall"), *options)
    pump(scope)
    api.put("bookings/chess", booking("location:Hall", title="Chess Society"))
    pump(scope)
    screens = [f"timetable.view_{name}" for name in ("upload", "importsource", "importrun")]
    sign_in(*screens, "timetable.apply_upload", "timetable.edit_importsource", scopes=[scope])

    page.get_by_role("link", name="Sources").click()
    page.get_by_role("link", name="term.csv").click()
    page.get_by_role("link", name="Edit the options").click()
    page.get_by_label("Expected").select_option(label="Every day")
    page.get_by_label("On a clash").select_option(label="Skip the row")
    submit("The export is nightly now")
    page.get_by_text("(every day)").wait_for()

    page.get_by_role("link", name="Imports").click()
    page.get_by_role("link", name="Upload a timetable").click()
    page.locator("input[name=file]").set_input_files(export("term (1).csv", "Hall", "Lab"))
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Replace term.csv").click()
    page.get_by_text("Rows that are skipped: 1").wait_for()
    page.get_by_role("link", name="Apply this import").click()
    submit("Rooms swapped")
    page.get_by_text("1 changed and 0 removed. Skipped: 1 row.").wait_for()

    page.get_by_role("link", name="Home", exact=True).click()
    skipped = page.locator("#skipped-rows")
    assert "Chess Society" in skipped.get_by_role("row").filter(has_text="row 2").text_content()
    skipped.get_by_role("link", name="Algebra").click()
    page.get_by_text("Rows that are skipped now").wait_for()
    assert [slot for slot in slots(scope) if "Hall" in slot] == [
        "Hall 2027-02-01T09:00-10:00"
    ]  # The booking.
