from datetime import date

import pytest

from apps.timetable.imports.resemblance import resembled_source
from tests.imports.files import draft_of, table

WEEKLY = "Name,Room,Day,Weeks,Start,End"


def file(size=12, name="Class", room="Room", day="Mon", start=9, changed=0):
    rows = [
        f"{name} {n},{room} {n},{'Fri' if n < changed else day},1-3,{start}:00,18:00" for n in range(size)
    ]
    return table(*reversed(rows), headings=WEEKLY)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (file(), {}, "t"),
        (file(size=14, changed=3), {}, "t"),
        (file(), {"mapping": {"locations": ""}}, "t"),
        (file(start=10, room="ROOM"), {}, "t"),
        (file(name="Unit"), {}, "t"),
        (file(day="Tue"), {}, None),
        (file(name="Exam", room="Hall"), {}, None),
        (file(size=3), {}, None),
        (file(size=0), {}, None),
    ],
    ids=["same", "changed", "no rooms", "times", "names", "next term", "other", "extract", "empty"],
)
def test_a_file_resembles_the_source_that_has_most_of_its_classes(
    load_file, scope, content, options, expected
):
    load_file(file(), "--first-day", "2027-02-01")
    load_file(file(changed=6, name="Lab", room="Annexe"), "--first-day", "2027-02-01", "--source", "labs")
    assert resembled_source(scope, draft_of(content, first_day=date(2027, 9, 6), **options)) == expected


def test_dated_rows_are_compared_in_the_scopes_zone_and_within_the_scope(load_file, scope, make_scope):
    content = table("Art,A,2027-06-01,00:30,01:30", "Maths,B,2027-06-02,09:00,10:00")
    load_file(content)
    assert resembled_source(scope, draft_of(content)) == "t"
    assert resembled_source(scope, draft_of(content.replace("2027", "2028"))) is None
    assert resembled_source(make_scope(), draft_of(content)) is None
