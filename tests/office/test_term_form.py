from datetime import date

import pytest

from apps.core.admin.display import page_of
from apps.timetable.models import Activity, Receipt, Term
from tests.admin.screens import words_of
from tests.office.test_forms import errors, opened
from tests.support import activity, term, write

TERMS = "/admin/timetable/term"
LENT = {"name": "Lent 2027", "first_day": "11 January 2027", "weeks": 20}
MONDAYS = {"weeks": [1, 2, 3], "days": ["mon"], "start": "09:00", "minutes": 50}


def days(*texts):
    return [date.fromisoformat(f"2027-{text}") for text in texts]


@pytest.mark.parametrize(
    ("field", "typed", "stored"),
    [
        ("breaks", "29 March to 9 April 2027", days("03-29", "04-05")),
        ("breaks", "Sat 27 Mar 2027 \N{EN DASH} Sun 11 Apr 2027", days("03-29", "04-05")),
        ("breaks", "15-19 Feb 2027\r\n2027-03-31", days("02-15", "03-29")),
        ("closed", "May 3, 2027; 31st May 2027", days("05-03", "05-31")),
        ("closed", "3/5/2027, 31/5/2027", days("05-03", "05-31")),
        ("closed", "5/3/27,5/31/27", days("05-03", "05-31")),
        ("closed", "2027-03-26 - 2027-03-27, 3 to 4 May 2027", days("03-26", "03-27", "05-03", "05-04")),
        ("closed", "31 Dec to 1 Jan 2027", [date(2026, 12, 31), *days("01-01")]),
    ],
)
def test_days_are_read_as_people_type_them_and_shown_so_that_they_read_back(clerk, field, typed, stored):
    opened(clerk, f"{TERMS}/create/")(**LENT, **{field: typed})
    row = Term.objects.get(key="lent-2027")
    assert (row.first_day, getattr(row, field)) == (date(2027, 1, 11), stored)
    opened(clerk, f"{TERMS}/{row.pk}/edit/")()
    assert Receipt.objects.latest("pk").outcome == "no_op"


@pytest.mark.parametrize(
    ("field", "typed", "cause"),
    [
        ("first_day", "1/2/2027", "either way round"),
        ("first_day", "11 to 12 January 2027", "one day"),
        ("first_day", "9999-12-31", "not a date"),
        ("closed", "3 May", "with its year"),
        ("closed", "30 February 2027", "not a date"),
        ("closed", "7 to 3 May 2027", "forwards"),
        ("closed", "2027-01-01 to 2100-01-01", "104 weeks"),
        ("breaks", "17 to 23 February 2027", "only partly covered"),
        ("breaks", "12 January 2027", "first week"),
        ("id", "spring", "has this id already"),
    ],
)
def test_a_doubtful_value_is_refused_with_its_cause(clerk, field, typed, cause):
    assert cause in errors(opened(clerk, f"{TERMS}/create/")(**LENT | {field: typed}))[field]


def test_a_term_tells_its_last_day_and_a_day_that_lies_outside_it(clerk):
    made = opened(clerk, f"{TERMS}/create/")(**LENT, closed="3 May 2026")
    words = words_of(clerk.get(made.url))
    assert "It runs from Mon 11 January 2027 to Sun 30 May 2027" in words
    assert "Sun 3 May 2026 is outside the term" in words


def test_a_change_that_moves_classes_says_so_first(clerk, campus):
    write(campus, activity("A", "R", term="spring", pattern=MONDAYS))
    send = opened(clerk, f"{TERMS}/{Term.objects.get().pk}/edit/")
    assert errors(send(weeks=2)) == {"weeks": "Class A meets in week 3. Change its weeks first"}

    [(tick, effect)] = send(breaks="18 January 2027").context["form"].fields["confirmed"].choices
    assert effect == "This changes 1 weekly class (Class A): 1 meeting dropped, and 1 added."
    assert list(errors(send(closed="18 January 2027", confirmed=[tick]))) == ["confirmed"]
    send(breaks="18 January 2027", confirmed=[tick])
    assert [each["start"][5:10] for each in Activity.objects.get().occurrences] == ["01-11", "01-25", "02-01"]


def test_two_terms_are_merged_only_if_no_class_would_move(clerk, campus):
    write(campus, term("twin"), term("later", first_day="2027-04-05"))
    write(campus, activity("A", "R", term="spring", pattern=MONDAYS))
    send = opened(clerk, f"{TERMS}/{Term.objects.get(key='spring').pk}/merge/")
    assert "Class A would meet on other dates" in errors(send(kept="later"))["kept"]
    assert send(kept="twin").url == page_of(Term.objects.get(key="twin"))
    assert Activity.objects.get().term == "twin"
