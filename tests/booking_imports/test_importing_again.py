import pytest

from apps.booking.imports import placing
from apps.booking.imports.tasks import sweep_waiting_bookings
from apps.booking.models import Booking
from tests.booking_imports.support import CHESS, WEEKLY, booked, calendar, causes, counts, warned
from tests.protocol.network import Crash
from tests.support import booking, recorded_sql, stored_rows

GO = "Go,Loft,2027-02-01,18:00,19:00"
MOVED = calendar(
    "UID:u SUMMARY:Chess LOCATION:Den DTSTART:20270201T180000 DURATION:PT1H RRULE:FREQ=WEEKLY;COUNT=2",
    "UID:u SUMMARY:Chess LOCATION:Den RECURRENCE-ID:20270208T180000 DTSTART:20270209T180000 DURATION:PT1H",
    "UID:v SUMMARY:Go LOCATION:Loft DTSTART:20270201T180000 DURATION:PT1H",
)


def path_of(title):
    return f"bookings/{Booking.objects.get(title=title).key}"


def test_a_file_in_another_order_under_another_name_changes_nothing(load):
    load(CHESS, GO)
    before = stored_rows()
    assert counts(load(GO.upper(), CHESS, name="copy (1).csv")) == (0, 0, 2, 0)
    assert stored_rows() == before


def test_a_series_is_known_when_it_is_listed_date_by_date(load):
    load(MOVED)
    assert counts(load(GO, "Chess,Den,2027-02-09,18:00,19:00", CHESS)) == (0, 0, 3, 0)


def test_what_was_cancelled_or_changed_here_stays_so(campus, api, load):
    load(CHESS, GO)
    api.delete(path_of("Chess"), version=2)
    api.put(path_of("Go"), booking("local:loft", title="Go", version=2))
    report = load(CHESS, GO)
    assert (counts(report), booked(campus)) == ((0, 0, 2, 0), ["loft 02-01 09:00-10:00"])
    assert warned(report, "changed here", "row 2, row 3")


def test_a_cancelled_series_gets_no_new_dates(campus, api, load):
    load("Chess,Den,Mon,2027-02-01,2027-02-08,18:00,19:00", headings=WEEKLY)
    api.delete(path_of("Chess"), version=2)
    [refusal] = load("Chess,Den,Mon,2027-02-01,2027-02-15,18:00,19:00", headings=WEEKLY)["refused"]
    assert (refusal["code"], refusal["dates"], booked(campus)) == ("changed_here", ["2027-02-15"], [])


def test_an_event_that_has_moved_in_the_file_is_not_booked_twice(campus, api, load):
    first, second = (
        calendar(f"UID:u SUMMARY:Chess LOCATION:Den DTSTART:2120020{n}T180000 DURATION:PT1H") for n in "12"
    )
    load(first)
    assert "imported before with another time" in causes(load(second))["event 1 (Chess)"]
    api.delete(path_of("Chess"), version=2)
    assert (counts(load(second)), booked(campus)) == ((1, 0, 0, 0), ["den 02-02 18:00-19:00"])


def test_a_row_that_has_grown_or_been_renamed_is_pointed_out(campus, load):
    def series(title, count):
        times = f"DTSTART:20270201T180000 DURATION:PT1H RRULE:FREQ=WEEKLY;COUNT={count}"
        return load(calendar(f"UID:u SUMMARY:{title} LOCATION:Den {times}"))

    assert series("Chess", 2)["warnings"] == series("Chess", 2)["warnings"] == []
    renamed, grown = series("Draughts", 2), series("Chess", 3)
    assert (counts(renamed), warned(renamed, "another title or organiser", "event 1")) == ((0, 0, 1, 0), True)
    assert (counts(grown), warned(grown, "a booking of their own", "event 1")) == ((1, 0, 0, 0), True)


def test_a_refused_row_is_tried_again(api, load):
    rows = CHESS, "Art,Studio,2027-02-01,18:00,19:00"
    assert counts(load(*rows)) == (1, 0, 0, 1)
    api.put("resources/studio", {"name": "Studio"})
    assert counts(load(*rows)) == (1, 0, 1, 0)


@pytest.mark.parametrize("dies_after", ["place_booking", "place_occurrence"])
@pytest.mark.parametrize("finished_by", ["the command", "the sweep"])
def test_an_import_that_dies_half_way_is_finished(campus, load, monkeypatch, dies_after, finished_by):
    real = getattr(placing, dies_after)

    def dying(**arguments):
        real(**arguments)
        raise Crash

    with monkeypatch.context() as patch:
        patch.setattr(placing, dies_after, dying)
        with pytest.raises(Crash):
            load(MOVED)
    load(MOVED) if finished_by == "the command" else sweep_waiting_bookings()

    assert booked(campus) == ["den 02-01 18:00-19:00", "den 02-09 18:00-19:00", "loft 02-01 18:00-19:00"]
    assert dict(Booking.objects.values_list("title", "version")) == {"Chess": 2, "Go": 1}
    again = load(MOVED)
    assert (counts(again), warned(again, "changed here")) == ((0, 0, 2, 0), False)


def test_a_room_that_is_taken_during_the_import_is_reported(campus, api, load, monkeypatch):
    real = placing.define

    def overtaken(*arguments):
        api.put(
            "bookings/b", booking("local:den", title="Choir", at=("2027-02-01T18:00", "2027-02-01T19:00"))
        )
        return real(*arguments)

    monkeypatch.setattr(placing, "define", overtaken)
    report = load(CHESS, GO)
    assert counts(report) == (1, 0, 0, 1)
    assert "the booking “Choir”" in causes(report)["row 2"]


def test_judging_a_file_takes_the_same_queries_however_long_it_is(load):
    def queries(count):
        rows = (
            f"Club {n},{('Den', 'Hall')[n % 2]},2027-02-{n % 28 + 1:02},18:00,19:00" for n in range(count)
        )
        with recorded_sql() as statements:
            assert load(*rows, options=["--dry-run"])["created"] == 28
        return len(statements)

    assert queries(30) == queries(600)
