from datetime import date

import pytest

from apps.core.imports.clocks import read_clocks
from apps.core.imports.lines import Line
from timetabler_bridge.files import cells
from timetabler_bridge.files.dates import read_date
from timetabler_bridge.files.headings import Column
from timetabler_bridge.files.worksheets import Row


def clock_range(text):
    line = Line(Row(1, [text]), {"start": [Column(0, "Time")]})
    return read_clocks(line, text, "", within_a_day=True)[:2]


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
    (clock_range, (780, 900), ["13:00-15:00", "1-3 pm", "1pm to 3pm"]),
    (clock_range, (660, 780), ["11-1pm"]),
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
    (day_first, date(2027, 5, 17), ["46524", "46524.0", "46524,00", "46524.375"]),
    (cells.read_clock, 570, ["0.3958333333", "0,395833", "9.30"]),
    (clock_range, (780, 900), ["1 pm-3", "01:00-03:00 PM", "1p-3:00"]),
    (clock_range, (660, 780), ["11 am-1"]),
    (clock_range, (23 * 60, 0), ["11-12 am", "11 to midnight"]),
    (minutes, 90, ["90.00", "1:30 AM"]),
    (rooms, [], ["ARRANGED", "Room TBA", "t.b.c.", "n.a.", "No room", "?", "\u2014"]),
    (rooms, ["Staff Room"], ["Staff Room", "Staff Room, To be confirmed"]),
    (staff, [], ["Staff", "STAFF", "To Be Announced", "T.B.A.", "Staff, TBD", "Instructor TBA", "N.N."]),
    (staff, [], ["The Staff", "TBA (P)", "Staff - TBC", "Not assigned", "Vacant", "Staff; To be arranged"]),
    (staff, ["Stafford"], ["Stafford", "Stafford; Staff", "TBA, Stafford"]),
    (staff, ["Staff A"], ["Staff A"]),
]
REFUSALS = [
    (cells.read_weeks, ["5-3", "0", "1-999", "2027-12-01 00:00", "1-", "odd"]),
    (cells.read_days, ["1", "TT", "Funday", "Mon-"]),
    (cells.read_clock, ["25:00", "9:60", "13pm", "9.5", "14.3", "0.50", "0.3333333x", "0.3", "09:00:30"]),
    (lambda text: cells.read_minutes(text, "Hours"), ["1.30", "1,45"]),
    (rooms, ["2027-01-02 00:00"]),
    (minutes, ["2", "1.5", "0:00", "long", "25h"]),
    (day_first, ["31/02/2027", "10227", "1 Feb", "01/02", "0001-01-01 x", "2500-01-01"]),
]


@pytest.mark.parametrize(("read", "value", "spellings"), READINGS)
def test_every_spelling_gives_the_same_value(read, value, spellings):
    assert {text: read(text) for text in spellings} == dict.fromkeys(spellings, value)


@pytest.mark.parametrize(("read", "text"), [(read, text) for read, texts in REFUSALS for text in texts])
def test_what_is_wrong_or_ambiguous_is_not_guessed_at(read, text):
    with pytest.raises(cells.Unreadable):
        read(text)
