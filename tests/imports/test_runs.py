"""Every run is recorded, and what it leaves undone is an alert until a later run cures it."""

import multiprocessing
import os
import signal
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db import connections
from django.utils import timezone

from apps.core.admin.display import page_of
from apps.core.errors import Paused
from apps.core.models import Alert
from apps.timetable.imports import loader
from apps.timetable.imports.jobs import MAX_ATTEMPTS
from apps.timetable.models import Activity, ImportRun, ImportSource, Upload
from apps.timetable.tasks import sweep_uploads, watch_imports
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.enforcing import enforce, pump
from tests.imports.files import slots, table
from tests.imports.test_import_api import send, status
from tests.imports.test_uploads import MATHS, apply, upload
from tests.support import booking, deleted, eventually, manage, write

CLASH = table(MATHS.replace("9:00,10:00", "11:00,12:00"))


def runs():
    return [(run.state, run.problem and run.problem["code"]) for run in ImportRun.objects.order_by("pk")]


def alerts():
    return sorted(Alert.objects.filter(resolved_at=None).values_list("name", "subject"))


def faults(api):
    return [fault["code"] for fault in api.get("health").json()["faults"]]


def test_each_way_of_ending_is_recorded_and_a_later_run_resolves_the_alert(
    scope, load_file, tmp_path, monkeypatch
):
    load_file(table(MATHS))
    for content in (table(MATHS.replace("9:00", "9:\x0075")), b"%PDF-1.7", ""):
        with pytest.raises(CommandError):
            load_file(content)
    with pytest.raises(CommandError):
        manage("import_timetable", tmp_path / "missing", "--scope", scope.key, "--source", "t")
    monkeypatch.setattr(loader, "apply_changes", None)
    with pytest.raises(TypeError):
        load_file(CLASH)
    monkeypatch.undo()
    assert alerts() == [("import_refused", "t")]
    assert Alert.objects.get().details.keys() == {"environment", "scope", "import_run", "code"}

    load_file(table(MATHS))

    assert alerts() == []
    assert runs() == [
        ("applied", None),
        *(("refused", code) for code in ("bad_file", "invalid", "removals_not_confirmed", "invalid")),
        ("failed", "internal_error"),
        ("applied", None),
    ]


def test_a_refusal_after_part_of_the_file_was_written_says_so(load_file, monkeypatch):
    def pausing(**arguments):
        if Activity.objects.exists():
            raise Paused()
        return real(**arguments)

    real = loader.apply_changes
    monkeypatch.setattr(loader, "apply_changes", pausing)
    monkeypatch.setattr(loader, "CHUNK_BUDGET", (2, 10**6, 10**6))
    with pytest.raises(CommandError, match="Part of the file was written, and then the rest was refused"):
        load_file(table(MATHS, "Art,A,2027-02-02,9:00,10:00"))
    assert (runs(), ImportRun.objects.get().problem["change_sets_written"]) == ([("failed", "paused")], 1)


def test_an_upload_is_recorded_and_a_refused_preview_is_only_a_trial(scope, office):
    upload(office, scope, table(MATHS.replace("9:00", "9:75")))
    assert alerts() == []
    upload(office, scope, table(MATHS))
    apply(office)
    assert list(ImportRun.objects.order_by("pk").values_list("origin", "dry_run", "state")) == [
        ("console", True, "refused"),
        ("console", False, "applied"),
    ]


def test_a_preview_says_that_displacing_will_be_remembered(scope):
    root = signed_in(make_user(is_superuser=True))
    for chosen, is_told in (("displace", True), ("", False)):
        preview = root.get(upload(root, scope, table(MATHS), on_clash=chosen)["Location"])
        assert ("later imports will displace bookings too" in preview.text) == is_told
        apply(root)


def test_a_run_that_undid_an_edit_says_so_in_the_history(scope, load_file):
    load_file(table(MATHS))
    write(scope, deleted("activity", "t/Maths"))
    load_file(table(MATHS))
    history = signed_in(make_user(is_superuser=True)).get(page_of(ImportSource.objects.get()))
    assert "1 created and 1 edit made here undone" in history.text


def test_a_skipped_row_is_on_the_first_page_until_a_run_applies_it(scope, api, load_file, well_site):
    enforce(scope)
    load_file(table(MATHS))
    pump(scope)
    api.put(
        "bookings/chess", booking("location:A", at=("2027-02-01T11:00", "2027-02-01T12:00"), title="Chess")
    )
    pump(scope)
    viewer = signed_in(make_user("timetable.view_importsource", "timetable.view_importrun", scopes=[scope]))
    with pytest.raises(CommandError, match="resource_conflict"):
        load_file(CLASH)
    assert faults(api) == ["import_refused"]
    told = words_of(viewer.get(page_of(ImportRun.objects.latest("pk"))))
    assert '"Skip the row"' in told
    assert [text for text in ("--on-clash", "location:", "booking:") if text in told] == []

    [skipped] = load_file(CLASH, "--on-clash", "skip")["skipped"]

    assert faults(api) == ["import_rows_skipped"]
    home = viewer.get("/admin/")
    assert "Chess" in skipped["reason"]
    assert f"Maths row 2 {skipped['reason']} It keeps its old time and room." in words_of(home)
    assert f'href="{page_of(ImportSource.objects.get())}"' in home.text
    assert "Maths" not in signed_in(make_user(scopes=[])).get("/admin/").text
    Alert.objects.update(resolved_at=timezone.now())
    watch_imports()
    assert alerts() == [("import_rows_skipped", "t")]

    assert load_file(CLASH, "--on-clash", "displace")["displaced"][0]["title"] == "Chess"
    assert faults(api) == []
    assert not viewer.get("/admin/").context["skipped_rows"]


def test_a_source_is_overdue_until_a_file_is_applied(api, load_file, well_site):
    def pass_hours(hours):
        then = timezone.now() - timedelta(hours=hours)
        ImportSource.objects.update(applied_at=then, expected_since=then)
        watch_imports()

    load_file(table(MATHS), "--expected-every", "day")
    pass_hours(25)
    assert alerts() == []
    pass_hours(27)
    load_file(table(MATHS), "--dry-run")
    assert faults(api) == ["import_overdue"]

    load_file(table(MATHS))

    assert alerts() == []
    load_file(table(MATHS), "--expected-every", "never")
    pass_hours(1000)
    assert alerts() == []


def killed(work):
    """Do some work in a process that is killed as it is about to write."""

    def child():
        loader.apply_changes = lambda **_: os.kill(os.getpid(), signal.SIGKILL)
        work()

    connections.close_all()
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_killed_command_is_noticed_and_a_killed_worker_is_made_up_for(
    transactional_db, scope, api, load_file
):
    killed(lambda: load_file(table(MATHS)))
    assert runs() == [("running", None)]
    eventually(lambda: watch_imports() or alerts())
    assert runs() == [("failed", "import_interrupted")]

    first, second = send(api, CLASH), send(api, table(MATHS))
    killed(sweep_uploads)
    watch_imports()
    assert [status(api, each)["state"] for each in (first, second)] == ["running", "queued"]
    sweep_uploads()
    assert "An earlier try was stopped" in status(api, first)["warnings"][0]
    assert (slots(scope), alerts()) == (["A 2027-02-01T09:00-10:00"], [])

    fatal = send(api, CLASH)
    for _ in range(MAX_ATTEMPTS):
        killed(sweep_uploads)
    sweep_uploads()
    assert status(api, fatal)["problem"]["code"] == "import_interrupted"
    assert alerts() == [("import_refused", "t")]
    assert not Upload.objects.exists()
