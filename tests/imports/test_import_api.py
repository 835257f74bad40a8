"""Importing over HTTP. No worker runs, so each file is found by the sweep, as when Redis is lost."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from apps.core.admin.display import page_of
from apps.core.errors import NotAllowedNow
from apps.core.flags import set_mode
from apps.core.models import Alert, Mode, Right, Side
from apps.timetable.imports import jobs
from apps.timetable.models import Activity, ImportRun, ImportSource, Upload
from apps.timetable.tasks import sweep_uploads
from tests.admin.people import make_user, signed_in
from tests.imports.files import counts, slots, table, workbook
from tests.imports.test_itc import documents, placed
from tests.imports.test_sources import OPTIONS, REMEMBERED, WEEKLY
from tests.imports.test_uploads import MATHS
from tests.support import OPERATOR, refusal

ROUTE = "/api/v1/timetable/imports"


def send(api, content, query="", content_type="application/x-www-form-urlencoded"):
    return api.client.generic("POST", f"{ROUTE}?source=t&{query}", content, content_type)


def status(api, accepted):
    assert accepted.status_code == 202, accepted.json()
    return api.client.get(accepted["Location"]).json()


def imported(api, *sent):
    accepted = send(api, *sent)
    sweep_uploads()
    return status(api, accepted)


def test_a_file_is_queued_applied_and_reported_as_the_command_would(
    scope, api, api_for, make_scope, load_file
):
    expected = load_file(WEEKLY, *OPTIONS, "--dry-run", "--list")
    accepted = send(api, WEEKLY, "first-day=2027-02-01&map=locations%3DSala&list")
    assert status(api, accepted)["state"] == "queued"
    assert not Activity.objects.exists()

    sweep_uploads()

    assert status(api, accepted).items() >= (expected | {"state": "applied", "problem": None}).items()
    assert not Upload.objects.exists()
    assert api_for(make_scope()).get(f"timetable/imports/{accepted.json()['id']}").status_code == 404
    assert api.get(f"timetable/imports/{10**30}").status_code == 404
    assert load_file(WEEKLY)["remembered"] == imported(api, WEEKLY)["remembered"] == REMEMBERED


@pytest.mark.parametrize("content_type", ["", "application/json", "text/csv; charset=latin-1", "what"])
def test_the_body_is_the_file_whatever_its_type(api, content_type):
    content = workbook(["Name", "Room", "Date", "Start", "End"], MATHS.split(","))
    assert counts(imported(api, content, "", content_type)) == (1, 0, 0)


def test_a_form_carries_an_itc_problem_with_its_solution(api):
    def post(**parts):
        files = {name: SimpleUploadedFile(name, text.encode()) for name, text in parts.items()}
        return api.client.post(f"{ROUTE}?source=t&first_day=2027-03-22", files)

    problem, solution = documents([placed("c1")])
    assert refusal(post(problem=problem))[:2] == (400, "invalid")
    assert refusal(send(api, "nonsense", "", "multipart/form-data"))[:2] == (400, "invalid")
    accepted = post(file=problem, solution=solution)
    sweep_uploads()
    assert counts(status(api, accepted)) == (1, 0, 0)


@pytest.mark.parametrize(
    "query",
    ["colour=red", "on_clash=win", "first_day=soon", "source=u", "sheet=%00", "map=x", "chunks=perhaps"],
)
def test_a_bad_parameter_is_refused_at_once(api, query):
    assert refusal(send(api, WEEKLY, query))[:2] == (400, "invalid")
    assert not Upload.objects.exists()


def test_a_refusal_is_the_runs_problem_and_a_dry_run_leaves_no_trace(api):
    assert imported(api, table(MATHS), "dry_run=true&on_clash=skip")["state"] == "checked"
    assert imported(api, WEEKLY, "dry_run=true")["state"] == "refused"
    assert [model.objects.count() for model in (Activity, ImportSource, Alert)] == [0, 0, 0]

    refused = imported(api, table(MATHS.replace("9:00", "9:75")))

    assert (refused["state"], refused["problem"]["code"]) == ("refused", "bad_file")
    assert "row 2, column 'Start'" in refused["problem"]["detail"]
    assert Alert.objects.get().name == "import_refused"


def test_the_size_and_the_queue_are_bounded(api, monkeypatch, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 10
    monkeypatch.setattr("timetabler_bridge.files.content.MAX_FILE_BYTES", len(table(MATHS)))
    monkeypatch.setattr("apps.timetable.imports.job_requests.MAX_QUEUED_RUNS", 1)
    assert refusal(send(api, table(MATHS, "")))[:2] == (413, "too_large")
    assert send(api, table(MATHS)).status_code == 202
    assert refusal(send(api, table(MATHS)))[:2] == (503, "queue_full")

    sweep_uploads()

    assert Alert.objects.get(resolved_at=None).details["code"] == "queue_full"  # The newest file was lost.


def test_displacing_needs_its_right_even_when_it_is_remembered(scope, api, api_for, load_file):
    writer = api_for(scope, [Right.TIMETABLE_WRITE, Right.TIMETABLE_READ])
    assert send(api_for(scope, [Right.TIMETABLE_READ]), table(MATHS)).status_code == 403
    assert refusal(send(writer, table(MATHS), "on_clash=displace"))[:2] == (403, "forbidden")
    send(api, table(MATHS), "on_clash=displace")
    assert imported(writer, table(MATHS))["problem"]["code"] == "forbidden"
    assert refusal(send(writer, table(MATHS)))[:2] == (403, "forbidden")
    assert imported(writer, table(MATHS), "on_clash=skip")["state"] == "applied"


def test_a_file_never_overtakes_an_earlier_one_or_undoes_a_later_one(scope, api, load_file, monkeypatch):
    @contextmanager
    def busy_once(*_):
        monkeypatch.undo()
        raise NotAllowedNow()
        yield

    sent = [send(api, table(MATHS.replace(",A,", f",{room},"))) for room in "AB"]
    monkeypatch.setattr(jobs, "import_lock", busy_once)
    sweep_uploads()
    assert [status(api, each)["state"] for each in sent] == ["queued", "queued"]
    sweep_uploads()
    assert slots(scope) == ["B 2027-02-01T09:00-10:00"]

    stale = send(api, table(MATHS))
    load_file(table(MATHS.replace(",A,", ",C,")))
    sweep_uploads()

    assert "A newer file" in status(api, stale)["problem"]["detail"]
    assert slots(scope) == ["C 2027-02-01T09:00-10:00"]
    assert not Alert.objects.exists()


def test_a_file_that_no_worker_takes_is_a_fault(api, well_site):
    send(api, table(MATHS))
    ImportRun.objects.update(started_at=timezone.now() - timedelta(hours=2))
    assert [fault["code"] for fault in api.get("health").json()["faults"]] == ["work_not_taken"]


def test_a_file_waits_for_a_pause_to_end_but_not_for_ever(scope, api, well_site, monkeypatch):
    def sweep():
        sweep_uploads()
        return [(found := status(api, each))["state"] for each in sent] + [found["problem"]]

    set_mode(scope=scope, side=Side.TIMETABLER, mode=Mode.PAUSED, by=OPERATOR)
    sent = [send(api, table(MATHS.replace(",A,", f",{room},"))) for room in "AB"]
    ImportRun.objects.update(started_at=timezone.now() - timedelta(minutes=50))
    monkeypatch.setattr(jobs, "BETWEEN_TRIES", timedelta())
    for _ in range(jobs.MAX_ATTEMPTS + 1):
        assert sweep() == ["queued", "queued", None]
    assert status(api, sent[0])["problem"]["code"] == "paused"
    viewer = signed_in(make_user("timetable.view_importrun", scopes=[scope]))
    assert "tried again by itself" in viewer.get(page_of(ImportRun.objects.earliest("pk"))).text
    assert "work_not_taken" not in [fault["code"] for fault in api.get("health").json()["faults"]]

    set_mode(scope=scope, side=Side.TIMETABLER, mode=Mode.MIRROR_ONLY, by=OPERATOR)

    monkeypatch.setattr(jobs, "BETWEEN_TRIES", timedelta(hours=1))
    assert sweep() == ["queued", "queued", None]
    monkeypatch.setattr(jobs, "BETWEEN_TRIES", timedelta())
    assert sweep() == ["applied", "applied", None]
    assert (slots(scope), status(api, sent[0])["warnings"]) == (["B 2027-02-01T09:00-10:00"], [])
    assert not Alert.objects.exists()

    set_mode(scope=scope, side=Side.TIMETABLER, mode=Mode.PAUSED, by=OPERATOR)
    sent = [send(api, table(MATHS))]
    ImportRun.objects.update(started_at=timezone.now() - timedelta(minutes=61))
    assert sweep()[0] == "refused"
    assert (Alert.objects.get().details["code"], Upload.objects.exists()) == ("paused", False)
