"""The ordinary ways in which a file could book a booked room again, each refused while the scope enforces."""

import io

import openpyxl
import pytest
from django.core.management import CommandError

from apps.timetable.models import Location
from tests.enforcing import enforce, pump
from tests.imports.files import DATED, slots, table
from tests.support import booking, location, write

ROOMS = {"Great Hall", "lab", "1.10", "half"}


@pytest.fixture
def book(api, scope):
    write(
        scope,
        location("Great Hall", name="Great Hall", parts=["half"]),
        location("half", name="East Half"),
        location("lab", name="Physics Lab"),
        location("1.10", name="1.10"),
    )
    enforce(scope)

    def run(room, *, confirmed=True):
        assert api.put("bookings/b", booking(f"location:{room}")).status_code == 202
        if confirmed:
            pump(scope)

    return run


@pytest.fixture
def is_refused_only_at_nine(load_file, scope):
    """The same file at a free hour loads, and into a known room: so the booking is what refused it."""

    def check(file_at, room):
        before = slots(scope)
        with pytest.raises(CommandError, match=r"booking:b/2027-02-01.*resource_conflict"):
            load_file(file_at(9))
        assert slots(scope) == before
        assert load_file(file_at(14))["new_rooms"] == []
        assert f"{room} 2027-02-01T14:00-15:00" in slots(scope)
        assert set(Location.objects.values_list("key", flat=True)) == ROOMS

    return check


@pytest.mark.parametrize("confirmed", [True, False])
@pytest.mark.parametrize(
    ("booked", "written", "room"),
    [
        pytest.param("Great Hall", "Great hall", "Great Hall", id="another case"),
        pytest.param("Great Hall", "Great  Hall", "Great Hall", id="two spaces"),
        pytest.param("lab", "Physics Lab", "lab", id="the name and not the id"),
        pytest.param("Great Hall", "East Half", "half", id="the half of a booked hall"),
        pytest.param("half", "great hall", "Great Hall", id="the hall over a booked half"),
    ],
)
def test_a_booked_room_under_another_name(book, is_refused_only_at_nine, booked, written, room, confirmed):
    book(booked, confirmed=confirmed)
    is_refused_only_at_nine(lambda hour: table(f"Maths,{written},2027-02-01,{hour}:00,{hour + 1}:00"), room)


def sheet_of(*rows, adjust):
    workbook, output = openpyxl.Workbook(), io.BytesIO()
    for row in (DATED.split(","), *rows):
        workbook.active.append(row)
    adjust(workbook.active)
    workbook.save(output)
    return output.getvalue()


def test_a_booked_room_that_excel_shows_as_1_10_and_stores_as_1_1(book, is_refused_only_at_nine):
    def two_decimals(sheet):
        sheet["B2"].number_format = "0.00"

    def file_at(hour):
        return sheet_of(["Maths", 1.1, "2027-02-01", f"{hour}:00", f"{hour + 1}:00"], adjust=two_decimals)

    book("1.10")
    is_refused_only_at_nine(file_at, "1.10")


def test_a_booked_room_in_the_lower_row_of_merged_cells(book, is_refused_only_at_nine):
    def merge(sheet):
        sheet.merge_cells("B2:B3")
        sheet.merge_cells("C2:C3")

    def file_at(hour):
        first = ["Art", "lab", "2027-02-01", "8:00", "9:00"]
        return sheet_of(first, ["Maths", None, None, f"{hour}:00", f"{hour + 1}:00"], adjust=merge)

    book("lab")
    is_refused_only_at_nine(file_at, "lab")
