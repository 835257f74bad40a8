from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from apps.core.models import AuditEntry
from apps.timetable.models import Activity, Location, Upload
from apps.timetable.tasks import sweep_uploads
from apps.timetable.write.changes import apply_changes
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.enforcing import enforce
from tests.imports.files import slots, table
from tests.support import location, write

SCREEN = "/admin/timetable/upload/"
PERMISSIONS = ("timetable.view_upload", "timetable.apply_upload")
OUTDATED = "The timetable has changed since the preview"
MATHS = "Maths,A,2027-02-01,9:00,10:00"


def upload(client, scope, content, **values):
    file = SimpleUploadedFile("t", content.encode())
    return client.post(f"{SCREEN}upload/", {"scope": scope.key, "file": file, **values})


def apply(client, **values):
    return client.post(f"{SCREEN}{Upload.objects.latest('pk').pk}/apply/", {"reason": "Spring", **values})


def test_uploading_needs_the_permission_and_the_scope(scope, make_scope, office):
    viewer = signed_in(make_user(PERMISSIONS[0], scopes=[scope]))
    assert upload(viewer, scope, table(MATHS)).status_code == 403
    assert "Upload a timetable" not in viewer.get(SCREEN).text
    assert list(upload(office, make_scope(), table(MATHS)).context["form"].errors) == ["scope"]
    assert not Upload.objects.exists()


def test_an_upload_is_applied_once_with_its_options_and_its_file_is_dropped(scope, office):
    content = table("Maths,A,Mon,2,9:00-10:00", headings="Name,Sala,Day,Weeks,Time")
    assert list(upload(office, scope, content).context["form"].errors) == ["first_day"]
    upload(office, scope, content, first_day="2027-02-01", map="locations=Sala\r\n")
    assert not Activity.objects.exists()

    assert apply(office).status_code == 302

    assert slots(scope) == ["A 2027-02-08T09:00-10:00"]
    assert not Upload.objects.get().content
    assert "applied already" in apply(office).text


@pytest.mark.parametrize(
    ("meanwhile", "source"), [(MATHS.replace(",A,", ",C,"), "t"), (MATHS.replace(",A,", ",B,"), "other")]
)
def test_a_difference_or_clash_that_was_not_previewed_is_not_applied(
    scope, office, load_file, meanwhile, source
):
    load_file(table(MATHS, "Art,B,,,"))
    upload(office, scope, table(MATHS.replace(",A,", ",B,"), "Art,B,,,"))
    load_file(table(meanwhile, "Art,B,,,"), "--source", source)
    before = slots(scope)

    assert OUTDATED in apply(office).text
    assert slots(scope) == before


def test_what_an_upload_could_not_keep_is_refused_or_made_printable(scope, office):
    page = upload(office, scope, table(MATHS), slot_minutes=10**30)
    assert list(page.context["form"].errors) == ["slot_minutes"]
    upload(office, scope, table(MATHS, headings="Name\0,Room,Date,Start,End"))
    assert Upload.objects.get().preview["headings"][0] == ["name", "Name?"]


def test_an_empty_upload_needs_its_removals_ticked(scope, office, load_file):
    load_file(table(MATHS))
    upload(office, scope, "")
    assert list(apply(office).context["form"].errors) == ["confirm_removals"]
    apply(office, confirm_removals="on")
    assert not Activity.objects.exists()


def test_under_enforcement_a_preview_with_clashes_cannot_be_applied(scope, office):
    enforce(scope)
    page = office.get(upload(office, scope, table(MATHS, MATHS.replace("Maths", "Art"))).url)
    assert page.context["buttons"] == []
    assert "cannot be applied" in page.text
    assert apply(office).context["form"].has_error("__all__", "resource_conflict")


def test_an_oversize_upload_is_not_kept_and_nor_is_an_abandoned_one(scope, office, monkeypatch):
    upload(office, scope, table(MATHS), source="abandoned")
    Upload.objects.update(uploaded_at=timezone.now() - timedelta(days=8))
    monkeypatch.setattr("timetabler_bridge.files.content.MAX_FILE_BYTES", len(table(MATHS)))
    assert "Must be at most" in upload(office, scope, table(MATHS, MATHS)).text
    upload(office, scope, table(MATHS))
    assert Upload.objects.get().source == "t"


def test_a_worker_reads_and_applies_a_big_upload_and_its_page_follows(scope, office, monkeypatch):
    def write_and_look(**change):
        seen.append(words_of(office.get(page)))
        return apply_changes(**change)

    monkeypatch.setattr("apps.core.imports.drafts.CHECKS_A_REPORT", 2)
    monkeypatch.setattr("apps.core.imports.progress.PROGRESS_SECONDS", 0)
    monkeypatch.setattr("apps.timetable.imports.loader.apply_changes", write_and_look)
    page, seen = upload(office, scope, table(MATHS, "Art,B,,,")).url, []
    assert "Refresh" in office.get(page)
    assert "Reading the file: waiting for a worker" in words_of(office.get(page))
    assert "has no preview" in apply(office).text
    Upload.objects.update(progressed_at=timezone.now() - timedelta(minutes=1))
    assert "no worker has taken it" in office.get(page).text
    sweep_uploads()
    assert office.get(page).context["counts"][0] == ("Activities", 2)

    assert apply(office).status_code == 302
    assert "is under way" in apply(office).text
    assert not Activity.objects.exists()
    sweep_uploads()
    assert "Applying the import Looking for clashes" in seen[0]
    assert slots(scope) == ["A 2027-02-01T09:00-10:00"]
    assert AuditEntry.objects.get(action="import.start").reason == "Spring"
    assert "Refresh" not in office.get(page)
    assert not Upload.objects.get().content


def test_an_unread_upload_keeps_a_preview_that_release_1_can_show_and_will_not_apply(
    scope, office, monkeypatch
):
    monkeypatch.setattr("apps.core.imports.formats.BIG_BYTES", 0)
    upload(office, scope, table(MATHS))
    preview = Upload.objects.get(job=Upload.Job.READ).preview
    summary = preview["summary"]  # That release's screen needs every one of these keys.
    assert summary.keys() >= {"activities", "occurrences", "created", "updated", "removed", "warnings"}
    assert preview.keys() >= {
        *("fingerprint", "headings", "changes", "clashes", "clash_count"),
        *("removes_much", "needs_chunks", "refused"),
    }
    assert (preview["refused"], summary["warnings"]) == (True, ["The file has not been read."])


def test_a_big_upload_that_fails_or_loses_its_worker_says_so(scope, office, load_file, monkeypatch):
    def after_the_worker(page):
        sweep_uploads()
        assert not Upload.objects.exclude(job="").exists()
        return words_of(office.get(page))

    monkeypatch.setattr("apps.core.imports.formats.BIG_BYTES", 0)
    assert list(upload(office, scope, table(MATHS), source="a\tb").context["form"].errors) == ["source"]
    told = after_the_worker(upload(office, scope, table(MATHS.replace("9:00", "9:75"))).url)
    assert "row 2, column 'Start'" in told
    assert not Upload.objects.get().content
    page = upload(office, scope, table(MATHS), source="t", map="locations=Sala", first_day="2027-02-01").url
    assert 'could not be read "Headings": ' in after_the_worker(page)
    [(_, again)] = office.get(page).context["buttons"]
    typed = office.get(again).context["form"]
    assert [typed[name].value() for name in ("source", "map", "first_day")] == [
        "t",
        "locations=Sala",
        "2027-02-01",
    ]

    page = upload(office, scope, table(MATHS)).url
    Upload.objects.exclude(job="").update(progress="Opening the file")
    assert "The worker stopped before it had finished." in after_the_worker(page)

    after_the_worker(page := upload(office, scope, table(MATHS)).url)
    apply(office)
    load_file(table(MATHS.replace(",A,", ",B,")))
    assert OUTDATED in after_the_worker(page)
    assert slots(scope) == ["B 2027-02-01T09:00-10:00"]


def upload_rooms(client, scope, *lines, **values):
    file = SimpleUploadedFile("rooms.csv", "\n".join(lines).encode())
    return client.post(f"{SCREEN}rooms/", {"scope": scope.key, "file": file, **values})


def tables_of(page):
    return {each.title: [tuple(row["cols"]) for row in each.rows] for each in page.context["tables"]}


def test_a_preview_and_its_result_list_what_is_new_with_near_matches(scope, office):
    write(scope, location("B1.01", name="B1.01"), location("hall", name="Hall, Main"))
    rows = [f"Maths,{room},2027-02-01,9:00,10:00,Tutor 1" for room in ("B1-01", '"hall, main"')]
    address = upload(office, scope, table(*rows, headings="Name,Room,Date,Start,End,Staff")).url

    assert "New rooms: B1-01. New staff: Tutor 1." in office.get(apply(office).url).text

    tables = tables_of(office.get(address))
    assert tables["New rooms: 1"] == [("B1-01", "B1.01", "row 2")]
    assert tables["New staff: 1"] == [("Tutor 1", "-", "row 2")]
    assert tables["Names that were matched"] == [("hall, main", "Hall, Main (hall)")]


@pytest.mark.parametrize("big_bytes", [0, 10**6])
def test_an_upload_with_no_new_rooms_ticked_cannot_create_one(scope, office, monkeypatch, big_bytes):
    monkeypatch.setattr("apps.core.imports.formats.BIG_BYTES", big_bytes)
    address = upload(office, scope, table(MATHS), no_new_rooms="on").url
    sweep_uploads()
    page = office.get(address)
    assert 'do without "No new rooms". row 2: A' in words_of(page)
    assert page.context["buttons"] == []
    apply(office)
    sweep_uploads()
    assert not Location.objects.exists()


def test_a_room_made_since_the_preview_gets_no_twin(scope, office):
    upload(office, scope, table(MATHS))
    write(scope, location("first", name="a"))
    assert OUTDATED in apply(office).text
    assert Location.objects.get().key == "first"


def test_a_preview_names_the_rows_that_enter_a_closure(scope, office):
    write(scope, location("A", name="A", closures=[{"start": "2027-02-01T00:00", "end": "2027-02-02T00:00"}]))
    page = office.get(upload(office, scope, table(MATHS)).url)
    assert "row 2: A is closed, Mon 1 Feb 2027" in words_of(page)
    assert page.context["buttons"] == []


def test_a_room_list_is_previewed_applied_and_audited(scope, office):
    write(scope, location("1.10", name="1.10", capacity=20))
    address = upload_rooms(office, scope, "Sala,Seats", "1.10,30", "1.1,8", map="name=Sala").url

    tables = tables_of(office.get(address))
    assert tables["New rooms: 1"] == [("1.1", "1.10", "8 seats", "1.1")]
    assert tables["Changed: 1"] == [("1.10", "20 seats", "30 seats", "1.10")]
    assert Location.objects.get().capacity == 20

    assert "1 created and 1 changed" in office.get(apply(office).url).text
    assert dict(Location.objects.values_list("key", "capacity")) == {"1.10": 30, "1.1": 8}
    entry = AuditEntry.objects.get(action="import.rooms")
    assert (entry.subject, entry.reason, entry.details["updated"]) == ("rooms.csv", "Spring", 1)


def test_a_room_list_needs_the_permission_and_shows_its_errors(scope, office):
    viewer = signed_in(make_user(PERMISSIONS[0], scopes=[scope]))
    assert upload_rooms(viewer, scope, "Room", "A").status_code == 403
    assert "row 2, column 'Seats'" in words_of(upload_rooms(office, scope, "Room,Seats", "A,many"))
    assert not Upload.objects.exists()


def test_a_room_list_does_not_overwrite_an_edit_made_since_its_preview(scope, office):
    write(scope, location("A", capacity=20))
    upload_rooms(office, scope, "Room,Seats", "A,30", "B,10")
    write(scope, location("A", capacity=25))
    assert OUTDATED in apply(office).text
    assert Location.objects.get().capacity == 25


def test_a_worker_reads_and_applies_a_big_room_list(scope, office, monkeypatch):
    monkeypatch.setattr("apps.core.imports.drafts.CHECKS_A_REPORT", 1)
    failed = upload_rooms(office, scope, "Room,Seats", "A,many").url
    upload_rooms(office, scope, "Room,Seats", "A,30")
    sweep_uploads()
    assert office.get(failed).context["buttons"][0][1].startswith(f"{SCREEN}rooms/?")
    apply(office)
    assert not Location.objects.exists()
    sweep_uploads()
    assert Location.objects.get().capacity == 30
