from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from apps.booking.imports import uploads
from apps.booking.imports.models import BookingUpload, ImportedBooking
from apps.booking.imports.tasks import sweep_booking_uploads
from apps.booking.models import Organiser
from apps.core.admin.display import page_of
from apps.cutover.models import StepRecord
from apps.cutover.tasks import perform_queued_step
from tests.admin.people import make_user, signed_in
from tests.booking_imports.support import CHESS, as_file, booked
from tests.booking_imports.test_waiting import TALK, TO_CANARY
from tests.cutover.support import perform
from tests.support import booking, stored_rows

UPLOADS = "/admin/booking_imports/bookingupload"


@pytest.fixture
def office(campus):
    return signed_in(make_user(is_superuser=True))


@pytest.fixture
def upload(campus, office):
    def upload(*rows, **table):
        file = SimpleUploadedFile("bookings.csv", as_file(*rows, **table))
        return office.post(f"{UPLOADS}/upload/", {"scope": campus.key, "file": file}, follow=True)

    return upload


def act(office, action):
    return office.post(
        f"{UPLOADS}/{BookingUpload.objects.latest('pk').pk}/{action}/", {"reason": "Move"}, follow=True
    )


def names_people():
    rows = str([row for row in stored_rows() if row[0] != Organiser._meta.db_table])
    return "Chess Society" in rows or b"Chess Society".hex() in rows


def test_an_upload_says_what_it_did_if_that_is_not_what_it_previewed(campus, api, office, upload):
    assert [count for _, count in upload(CHESS, TALK).context["counts"]] == [1, 1, 0, 0]
    assert (booked(campus), names_people()) == ([], True)
    api.put("bookings/b", booking("local:den", at=("2027-02-01T18:00", "2027-02-01T19:00")))
    page = act(office, "apply")
    assert [count for _, count in page.context["counts"]] == [0, 1, 0, 1]
    assert "not quite what the preview showed" in page.text
    assert " UTC." not in page.text
    assert not names_people()
    assert "has been applied or discarded" in act(office, "apply").text


def test_a_worker_reads_and_applies_a_big_file(campus, office, upload, monkeypatch):
    monkeypatch.setattr("apps.core.imports.drafts.CHECKS_A_REPORT", 2)
    monkeypatch.setattr(uploads, "MOST_IN_A_REQUEST", 1)
    page = upload(CHESS, TALK)
    assert ("Reading the file: waiting for a worker" in page.text, page["Refresh"]) == (True, "2")
    sweep_booking_uploads()
    assert "waiting for a worker" in act(office, "apply").text
    assert booked(campus) == []
    sweep_booking_uploads()
    assert (BookingUpload.objects.get().state, booked(campus)) == ("applied", ["den 02-01 18:00-19:00"])
    assert not names_people()


@pytest.mark.parametrize("fate", ["discarded", "abandoned", "unreadable", "killed its worker"])
def test_a_file_that_is_not_applied_is_deleted(campus, office, upload, fate):
    upload(CHESS)
    if fate == "discarded":
        act(office, "discard")
    elif fate == "abandoned":
        BookingUpload.objects.update(uploaded_at=timezone.now() - timedelta(days=2))
    elif fate == "unreadable":
        BookingUpload.objects.update(state="reading", content=CHESS.encode())
    else:
        BookingUpload.objects.update(state="applying", progress="Opening the file", applied_by="operator")
    sweep_booking_uploads()
    assert (names_people(), booked(campus)) == (False, [])
    assert "To book" not in office.get(page_of(BookingUpload.objects.get())).text


def test_a_file_that_cannot_be_read_is_refused_in_the_forms_own_words(upload):
    page = upload("Chess,Den,01/02/2027,18:00,19:00")
    assert "day-first or month-first" in page.context["form"].errors["date_order"][0]
    assert not BookingUpload.objects.exists()


def test_the_office_pages_name_a_waiting_booking_and_say_that_it_waits(campus, office, load):
    load("Talk,Hall,2027-02-01,09:00,10:00")
    for address in ("clashes/", "free-rooms/", "day/", "go-live/", f"cutover/cutover/{campus.pk}/change/"):
        assert "wait for their rooms to be opened: 1." in office.get(f"/admin/{address}").text, address
    assert (
        f'{page_of(ImportedBooking.objects.get())}" class="text-link">Talk'
        in office.get("/admin/clashes/").text
    )


def test_opening_rooms_in_the_console_leaves_the_placing_to_a_worker(carried, office, load):
    load(TALK)
    perform(carried, "cutover", TO_CANARY)
    office.post(f"/admin/cutover/cutover/{carried.pk}/open/", {"groups": ["*"], "reason": "Term"})
    assert (StepRecord.objects.latest("pk").outcome, booked(carried)) == ("queued", [])
    perform_queued_step(carried.pk)
    assert (StepRecord.objects.latest("pk").outcome, booked(carried)) == ("done", ["hall 02-02 18:00-19:00"])
