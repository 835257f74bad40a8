from datetime import date

import pytest

from timetabler_bridge.files import cells
from timetabler_bridge.files.dates import read_date


def minutes(text):
    return cells.read_minutes(text, "Duration")


def rooms(text):
    return cells.read_rooms(text, None)


def staff(text):
    return cells.read_staff(text, None)


def day_first(text):
    return read_date(text, "day-first")


READINGS = [
    (
        cells.read_weeks,
        [26, 27, 28, 32],
        ["26-28, 32", "26 \u2013 28;32", "Weeks 32, 26 to 28", "w26-w28 w32"],
    ),
    (cells.read_weeks, [3], ["3", "3.0"]),
    (cells.read_weeks, [2, 3, 6], ["011001"]),
    (
        cells.read_days,
        [0, 1, 2, 3],
        ["MTWR", "MTWTh", "Mon-Thu", "monday to Thursday", "Mo, Tu, We, Th", "M T W R"],
    ),
    (cells.read_days, [1, 3], ["TR", "TTh", "TuTh", "Tues. & Thurs.", "Tuesdays and Thursdays"]),
    (cells.read_days, [0, 1, 2, 3, 4], ["M-F", "MTWTF", "MTWRF"]),
    (cells.read_days, [4], ["F", "FR", "Fri"]),
    (cells.read_days, [5, 6], ["SaSu", "Sat/Sun"]),
    (
        cells.read_days,
        [0, 1, 2, 3, 4, 5, 6],
        ["MTWRFSU", "mtwrfsu", "MTWTFSS", "MTWThFSaSu", "MOTUWETHFRSASU"],
    ),
    (cells.read_days, [4, 5, 6], ["FSU", "F S U", "FSaSu"]),
    (cells.read_days, [4, 6], ["FU", "FSu", "FR,SU", "FRSU"]),
    (
        cells.read_clock,
        14 * 60 + 30,
        ["14:30", "14:30:00", "14.30", "1430", "14h30", "2:30 PM", "2:30p", "2.30 p.m."],
    ),
    (cells.read_clock, 720, ["12pm", "noon", "12:00"]),
    (cells.read_clock, 0, ["12 am", "midnight", "0:00"]),
    (cells.read_clock_range, (780, 900), ["13:00-15:00", "1-3 pm", "1pm to 3pm"]),
    (cells.read_clock_range, (660, 780), ["11-1pm"]),
    (minutes, 90, ["01:30", "1:30:00", "90", "90 min", "1.5h", "1,5 hours", "1h30", "1 hr 30 mins"]),
    (rooms, ["A 1", "B"], ["B,A 1", "A 1; B", "A 1\nB\nB", "A 1 | B | TBA"]),
    (staff, ["Tutor, A", "Tutor, B"], ["Tutor, A; Tutor, B", "Tutor, A, Tutor, B"]),
    (staff, ["Tutor 1", "Tutor 2"], ["Tutor 1, Tutor 2"]),
    (
        day_first,
        date(2027, 2, 1),
        ["2027-02-01", "1/2/27", "01.02.2027", "Mon 1 Feb 2027", "February 1st, 2027"],
    ),
    (day_first, date(2027, 2, 1), ["01-Feb-27", "20270201", "2027-02-01 00:00", "2027/2/1"]),
]
REFUSALS = [
    (cells.read_weeks, ["5-3", "0", "1-999", "2027-12-01 00:00", "1-", "odd"]),
    (cells.read_days, ["1", "TT", "Funday", "Mon-"]),
    (cells.read_clock, ["25:00", "9:60", "13pm", "9.5", "0.375", "09:00:30"]),
    (minutes, ["2", "1.5", "0:00", "long", "25h"]),
    (day_first, ["31/02/2027", "46419", "1 Feb", "01/02", "0001-01-01 x", "2500-01-01"]),
]


@pytest.mark.parametrize(("read", "value", "spellings"), READINGS)
def test_every_spelling_gives_the_same_value(read, value, spellings):
    assert {text: read(text) for text in spellings} == dict.fromkeys(spellings, value)


@pytest.mark.parametrize(("read", "text"), [(read, text) for read, texts in REFUSALS for text in texts])
def test_what_is_wrong_or_ambiguous_is_not_guessed_at(read, text):
    with pytest.raises(cells.Unreadable):
        read(text)


def test_a_date_that_a_spreadsheet_left_as_a_number_is_named_as_such():
    with pytest.raises(cells.Unreadable, match="Format the column as dates"):
        day_first("46419")
