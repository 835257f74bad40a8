from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from apps.core.models import AuditEntry
from apps.timetable.models import Activity, Upload
from apps.timetable.tasks import sweep_uploads
from apps.timetable.write.changes import apply_changes
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.enforcing import enforce
from tests.imports.files import slots, table

SCREEN = "/admin/timetable/upload/"
PERMISSIONS = ("timetable.view_upload", "timetable.apply_upload")
MATHS = "Maths,A,2027-02-01,9:00,10:00"


@pytest.fixture
def office(scope):
    return signed_in(make_user(*PERMISSIONS, scopes=[scope]))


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

    assert "preview_outdated" in apply(office).text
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
    assert "resource_conflict" in apply(office).text


def test_an_oversize_upload_is_not_kept_and_nor_is_an_abandoned_one(scope, office, monkeypatch):
    upload(office, scope, table(MATHS), source="abandoned")
    Upload.objects.update(uploaded_at=timezone.now() - timedelta(days=8))
    monkeypatch.setattr("timetabler_bridge.files.content.MAX_FILE_BYTES", len(table(MATHS)))
    assert "too_large" in upload(office, scope, table(MATHS, MATHS)).text
    upload(office, scope, table(MATHS))
    assert Upload.objects.get().source == "t"


def test_a_worker_reads_and_applies_a_big_upload_and_its_page_follows(scope, office, monkeypatch):
    def write_and_look(**change):
        seen.append(words_of(office.get(page)))
        apply_changes(**change)

    monkeypatch.setattr("apps.timetable.imports.drafts.CHECKS_A_REPORT", 2)
    monkeypatch.setattr("apps.timetable.imports.jobs.PROGRESS_SECONDS", 0)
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
    monkeypatch.setattr("apps.timetable.imports.formats.BIG_BYTES", 0)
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

    monkeypatch.setattr("apps.timetable.imports.formats.BIG_BYTES", 0)
    assert list(upload(office, scope, table(MATHS), source="a\tb").context["form"].errors) == ["source"]
    told = after_the_worker(upload(office, scope, table(MATHS.replace("9:00", "9:75"))).url)
    assert "row 2, column 'Start'" in told
    assert not Upload.objects.get().content
    page = upload(office, scope, table(MATHS), map="locations=Sala", first_day="2027-02-01").url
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
    assert "preview_outdated" in after_the_worker(page)
    assert slots(scope) == ["B 2027-02-01T09:00-10:00"]
