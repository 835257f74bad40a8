"""What a source remembers, and how a file finds its source."""

from io import StringIO

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from apps.core.access.groups import DISPLACE
from apps.core.admin.display import page_of
from apps.core.models import Alert, AuditEntry
from apps.timetable.imports.sources.options import SourceOptions, read_interval, write_interval
from apps.timetable.models import Activity, ImportRun, ImportSource, Location, Upload
from apps.timetable.tasks import sweep_uploads
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.imports.files import counts, slots, table, workbook
from tests.imports.test_itc import documents, placed
from tests.imports.test_uploads import PERMISSIONS, SCREEN, apply, upload
from tests.support import manage, stored_rows

SOURCES = "/admin/timetable/importsource/"
EDITING = (*PERMISSIONS, "timetable.view_importsource", "timetable.edit_importsource")
WEEKLY = table("Maths,A,Mon,2,9:00-10:00", headings="Name,Sala,Day,Weeks,Time")
TERM = f"{WEEKLY}Art,A,Tue,2,9:00-10:00\n"
OPTIONS = ("--first-day", "2027-02-01", "--map", "locations=Sala")
REMEMBERED = {"first-day": "2027-02-01", "map": "locations=Sala"}
CALENDAR = (
    "BEGIN:VCALENDAR\nBEGIN:VEVENT\nUID:Maths\nSUMMARY:Maths\nLOCATION:Café\\, B\n"
    "DTSTART:20270208T090000\nDTEND:20270208T100000\nEND:VEVENT\nEND:VCALENDAR\n"
)


def remembered():
    return SourceOptions.unpacked(ImportSource.objects.get().options).as_text()


def test_a_run_uses_what_is_remembered_and_overrides_what_it_gives(scope, load_file):
    assert load_file(WEEKLY, *OPTIONS)["remembered"] == {}
    again = load_file(WEEKLY)
    assert (counts(again), again["remembered"]) == ((0, 0, 0), REMEMBERED)

    later = load_file(WEEKLY, "--first-day", "2027-02-08", "--map", "staff=")

    assert later["remembered"] == {"map": "locations=Sala"}
    assert slots(scope) == ["A 2027-02-15T09:00-10:00"]
    assert remembered() == {"first-day": "2027-02-08", "map": "locations=Sala, staff="}


def test_an_option_can_be_forgotten_and_a_one_off_is_never_remembered(load_file):
    load_file(WEEKLY, *OPTIONS)
    load_file(WEEKLY, "--no-new-rooms", "--confirm-removals", "--on-clash", "skip")
    assert remembered() == REMEMBERED | {"on-clash": "skip", "no-new-rooms": "yes"}
    with pytest.raises(CommandError, match="unknown_rooms"):
        load_file(WEEKLY.replace(",A,", ",B,"))
    with pytest.raises(CommandError, match="removals_not_confirmed"):
        load_file("")
    with pytest.raises(CommandError, match="--forget: Name one of"):
        load_file(WEEKLY, "--forget", "chunks")

    load_file(WEEKLY.replace(",A,", ",B,"), "--forget", "no-new-rooms", "--on-clash", "refuse")

    assert remembered() == REMEMBERED
    load_file(table("Maths,B,2027-02-08,9:00,10:00"), "--forget", "all")
    assert remembered() == {}


def test_a_dry_or_refused_run_changes_no_option(load_file):
    load_file(WEEKLY, *OPTIONS)
    before = stored_rows()
    load_file(WEEKLY, "--first-day", "2027-03-01", "--dry-run")
    assert stored_rows() == before
    with pytest.raises(CommandError):
        load_file(WEEKLY.replace("9:00", "9:75"), "--first-day", "2027-03-01", "--expected-every", "day")
    assert remembered() == REMEMBERED


def test_an_itc_solution_is_remembered_and_does_not_disturb_a_table(scope, load_file, tmp_path):
    problem, solution = documents([placed("c1", start=1, length=1)], slots=10)
    (path := tmp_path / "solution").write_text(solution)
    grid = ("--day-start", "08:00", "--slot-minutes", "60")
    load_file(problem, "--solution", path, "--first-day", "2027-03-22", *grid)
    path.unlink()
    assert counts(load_file(problem)) == (0, 0, 0)

    assert load_file(table("Art,B,2027-02-08,9:00,10:00"), "--confirm-removals")["remembered"].keys() == {
        "first-day"
    }

    load_file(problem, "--confirm-removals")
    assert slots(scope)[0] == "1 2027-03-24T09:00-10:00"
    problem, solution = documents([placed("c1")])
    path.write_text(solution)
    load_file(problem, "--solution", path)
    assert slots(scope)[0] == "1 2027-03-24T10:00-11:50"


@pytest.mark.parametrize(
    ("content", "rooms"),
    [
        (CALENDAR, "B+Café"),
        (workbook(["Name", "Room", "Date", "Time"], ["Maths", "Café", "2027-02-08", "9:00-10:00"]), "Café"),
        (table("Maths,Café,2027-02-08,9:00,10:00"), "Café"),
        (table("Maths,Café,2027-02-08,9:00,10:00").encode("utf-16"), "Café"),
    ],
    ids=["calendar", "workbook", "utf-8", "utf-16"],
)
def test_what_was_remembered_for_one_format_does_not_break_another(scope, load_file, content, rooms):
    first = WEEKLY.replace(",A,", ",Café,").encode("cp1252")
    load_file(first, *OPTIONS, "--encoding", "cp1252", "--separator", ";")
    assert counts(load_file(first)) == (0, 0, 0)
    load_file(content, "--confirm-removals")
    assert slots(scope) == [f"{rooms} 2027-02-08T09:00-10:00"]


def test_a_remembered_heading_that_has_vanished_does_not_take_every_room(scope, load_file):
    load_file(WEEKLY, *OPTIONS)
    with pytest.raises(CommandError, match=r"No column is headed 'Sala'.* remembers this option"):
        load_file(WEEKLY.replace("Sala", "Aula"))
    assert slots(scope) == ["A 2027-02-08T09:00-10:00"]


@pytest.mark.parametrize(("text", "hours"), [("day", 24), ("36 hours", 36), ("2 weeks", 336), ("never", 0)])
def test_an_interval_reads_back(text, hours):
    assert (read_interval(text), write_interval(hours)) == (hours, text)


@pytest.mark.parametrize("text", ["0h", "often", "-1d", "400 days", "1.5d", "24"])
def test_an_interval_that_is_not_one_is_refused(load_file, text):
    with pytest.raises(CommandError, match="--expected-every: Write a time"):
        load_file(WEEKLY, *OPTIONS, f"--expected-every={text}")


@pytest.mark.parametrize("options", [OPTIONS, ()], ids=["with its options", "unreadable alone"])
def test_the_command_asks_whether_a_renamed_file_replaces_its_source(scope, load_file, tmp_path, options):
    load_file(TERM, *OPTIONS)
    (copy := tmp_path / "t (1)").write_text(TERM)
    line = ("import_timetable", copy, "--scope", scope.key, *options)

    with pytest.raises(CommandError, match=r"add --source t\. To keep both, add --source 't \(1\)'"):
        manage(*line)

    assert (Activity.objects.count(), ImportSource.objects.count()) == (2, 1)
    assert Alert.objects.get(resolved_at=None).name == "import_refused"
    assert counts(manage(*line, "--source", "t")) == (0, 0, 0)
    assert not Alert.objects.filter(resolved_at=None).exists()
    assert "looks like a new version" in manage(*line, *OPTIONS, "--dry-run")["warnings"][-1]
    assert counts(manage(*line, *OPTIONS, "--source", "t (1)")) == (2, 0, 0)


@pytest.mark.parametrize(("answer", "activities", "big_bytes"), [("yes", 2, 0), ("no", 4, 10**6)])
def test_the_console_asks_it_too(scope, load_file, office, monkeypatch, answer, activities, big_bytes):
    load_file(TERM, *OPTIONS, "--source", "term")
    monkeypatch.setattr("apps.core.imports.formats.BIG_BYTES", big_bytes)
    address = upload(office, scope, TERM, first_day="2027-02-01").url
    sweep_uploads()
    assert "Replace term Keep it as a new source" in words_of(office.get(address))
    assert "has no preview" in apply(office).text

    office.post(answer_at := f"{SCREEN}{Upload.objects.get().pk}/answer/", {"replaces": answer})
    sweep_uploads()
    apply(office)
    sweep_uploads()

    assert Upload.objects.get().applied_at
    assert Activity.objects.count() == activities
    assert "chosen already" in office.post(answer_at, {"replaces": "yes"}, follow=True).text


def test_an_upload_that_chooses_a_source_has_its_options(scope, make_scope, load_file, office):
    load_file(WEEKLY, *OPTIONS, "--source", "term")
    assert list(upload(office, scope, WEEKLY, replaces="term", source="other").context["form"].errors) == [
        "source"
    ]

    page = office.get(
        upload(office, scope, WEEKLY.replace(",A,", ",B,"), replaces="term", on_clash="skip").url
    )

    assert "First day Mon 1 Feb 2027 Remembered" in words_of(page)
    assert remembered() == REMEMBERED
    apply(office)
    assert slots(scope) == ["B 2027-02-08T09:00-10:00"]
    assert remembered() == REMEMBERED | {"on-clash": "skip"}


def test_a_source_that_has_only_activities_is_listed_with_the_options_that_show(scope, office, load_file):
    upload(office, scope, WEEKLY, first_day="2027-02-01", map="locations=Sala")
    apply(office)
    ImportSource.objects.all().delete()
    ImportRun.objects.all().delete()
    assert load_file(WEEKLY, "--dry-run")["remembered"] == REMEMBERED

    listed = signed_in(make_user(*EDITING, scopes=[scope])).get(SOURCES, follow=True)

    assert [source.name for source in listed.context["cl"].result_list] == ["t"]
    assert remembered() == REMEMBERED


def test_the_form_edits_and_clears_options(scope, load_file):
    load_file(WEEKLY, *OPTIONS, "--encoding", "latin-1", "--expected-every", "5h")
    editor, address = (
        signed_in(make_user(*EDITING, scopes=[scope])),
        f"{SOURCES}{ImportSource.objects.get().pk}/edit/",
    )
    typed = {field.name: field.value() or "" for field in editor.get(address).context["form"]} | {
        "reason": "Term"
    }
    before = remembered()
    editor.post(address, typed | {"submission": "1"})
    assert remembered() == before
    for name, value in (("map", "floor=Sala"), ("on_clash", "displace")):
        assert list(editor.post(address, typed | {name: value}).context["form"].errors) == [name]

    solution = SimpleUploadedFile("s", b"<solution/>")
    editor.post(address, typed | {"map": "", "encoding": "", "expected_every": 24, "solution": solution})

    assert remembered() == {
        "first-day": "2027-02-01",
        "solution": "a file of 11 bytes",
        "expected-every": "day",
    }
    assert "Expected Every day First day Mon 1 Feb 2027" in words_of(
        editor.get(page_of(ImportSource.objects.get()))
    )
    assert "Activities 1 " in words_of(editor.get(page_of(ImportSource.objects.get())))
    assert AuditEntry.objects.filter(action="source.edit", reason="Term").count() == 2


@pytest.mark.parametrize("big_bytes", [0, 10**6])
def test_a_remembered_choice_to_displace_needs_the_permission(
    scope, load_file, office, monkeypatch, big_bytes
):
    load_file(WEEKLY, *OPTIONS, "--on-clash", "displace")
    monkeypatch.setattr("apps.core.imports.formats.BIG_BYTES", big_bytes)
    upload(office, scope, WEEKLY.replace(",A,", ",B,"))
    sweep_uploads()

    assert 'may not do. Choose "Skip the row" instead' in words_of(apply(office))

    sweep_uploads()
    assert Location.objects.count() == 1
    assert not Alert.objects.exists()
    apply(signed_in(make_user(*PERMISSIONS, DISPLACE, scopes=[scope])))
    sweep_uploads()
    assert slots(scope) == ["B 2027-02-08T09:00-10:00"]


def test_a_person_reads_what_is_undone_first_and_what_was_remembered(scope, load_file, tmp_path):
    load_file(WEEKLY, *OPTIONS)
    call_command("import_timetable", tmp_path / "t", "--scope", scope.key, stdout=(output := StringIO()))
    assert output.getvalue().startswith("undone:")
    assert "remembered:\n  --first-day: 2027-02-01\n" in output.getvalue()
