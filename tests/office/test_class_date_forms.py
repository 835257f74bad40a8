from datetime import date

import pytest

from apps.core.admin.display import page_of
from apps.core.models import AuditEntry
from apps.timetable.models import Activity, Location, Staff, Term
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.enforcing import enforce, pump
from tests.office.campus import closure
from tests.office.test_forms import ACTIVITIES, errors, opened
from tests.support import activity, booking, deliver, location, staff, term, write
from tests.timetable.test_class_dates import FIRST, SECOND, THIRD, dated, moved, weekly


def row(id="A"):
    return Activity.objects.get(key=id)


def form_of(action, day=SECOND):
    return f"{ACTIVITIES}/{row().pk}/{action}/?day={day}"


def held(api, scope):
    deliver(scope)
    return sorted((each["start"][5:16], each["resource"].partition(":")[2]) for each in api.occupancy())


def then(client, reply):
    assert reply.status_code == 302, errors(reply)
    return words_of(client.get(reply.url))


def tick_all(reply):
    return {"confirmed": [key for key, _ in reply.context["form"].fields["confirmed"].choices]}


@pytest.mark.parametrize("lecture", [weekly, dated])
def test_each_change_to_a_date_is_made_once_and_audited(clerk, campus, api, lecture):
    enforce(campus)
    write(campus, lecture(staff=["1"]))
    usual = held(api, campus)

    def twice(action, **typed):
        send = opened(clerk, form_of(action))
        # Without the id of its submission, only the write path can tell that a form is a repeat.
        assert [send(**typed, submission=str(number)).status_code for number in range(2)] == [302, 302]
        return [each for each in held(api, campus) if each[0][:5] not in (FIRST[5:], THIRD[5:])]

    assert twice("change_date", locations=["S"]) == [("01-18T09:00", "1"), ("01-18T09:00", "S")]
    assert twice("change_date", on="2027-01-19", end="00:00") == [("01-19T09:00", "1"), ("01-19T09:00", "S")]
    assert twice("cancel_date") == []
    assert twice("change_date", staff=[]) == [("01-18T09:00", "R")]
    twice("restore_date")

    assert (held(api, campus), Activity.objects.count()) == (usual, 1)
    audited = AuditEntry.objects.filter(action__startswith="activity.").values_list(
        "subject", "details__date"
    )
    assert list(audited) == [("A", SECOND)] * 5


def test_a_date_that_is_changed_to_what_is_usual_is_no_exception(clerk, campus):
    write(campus, weekly(SECOND), moved())

    opened(clerk, form_of("change_date"))(locations=["R"])

    assert Activity.objects.get().skip == []


def test_a_form_is_stale_once_any_date_of_its_class_has_changed(clerk, campus):
    write(campus, weekly(SECOND), moved())
    forms = [
        opened(clerk, form_of(name))
        for name in ("change_date", "cancel_date", "restore_date", "edit", "remove")
    ]
    write(campus, moved(room="T"))

    for send in forms:
        assert "changed since this form was opened" in send().text
    assert row("A2").locations == ["T"]


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"end": "08:00"}, "end"),
        ({"start": "25:00"}, "start"),
        ({"on": "0001-01-01"}, "on"),
        ({"on": "2027-03-28", "start": "01:30"}, "start"),
        ({"locations": ["nowhere"]}, "locations"),
        ({"day": "2027-01-19"}, "__all__"),
    ],
)
def test_a_bad_date_is_refused_at_its_field(clerk, campus, typed, field):
    write(campus, weekly())

    assert list(errors(opened(clerk, form_of("change_date"))(**typed))) == [field]
    assert "does not meet on that date" in clerk.get(form_of("cancel_date", "never")).text


def test_a_day_with_two_meetings_keeps_both_exactly(clerk, campus):
    times = [
        {"start": f"{SECOND}T09:00:30", "end": f"{SECOND}T10:00"},
        {"start": f"{SECOND}T22:00", "end": "2027-01-20T02:00"},
    ]
    write(campus, activity("A", "R", occurrences=times), activity(f"A@{SECOND}", at=None))
    usual, send = row().occurrences, opened(clerk, form_of("change_date"))

    assert "overlap" in errors(send(start_2="09:30"))["__all__"]
    send(locations=["S"])

    assert Activity.objects.values_list("key", "occurrences").get(locations=["S"]) == (f"A@{SECOND}-2", usual)


@pytest.mark.parametrize("lecture", [weekly, dated])
def test_an_edit_of_the_class_keeps_what_each_date_changed(clerk, campus, api, lecture):
    write(campus, lecture(SECOND, THIRD), moved())
    assert "Mon 18 Jan 2027, Mon 25 Jan 2027" in clerk.get(form_of("edit")).text

    then(clerk, opened(clerk, form_of("edit"))(name="Algebra", locations=["T"], staff=["1"]))

    assert held(api, campus) == [
        ("01-11T09:00", "1"),
        ("01-11T09:00", "T"),
        ("01-18T09:00", "1"),
        ("01-18T09:00", "S"),
    ]
    assert row("A2").name == "Algebra"


def test_an_edit_asks_before_it_drops_an_exception(clerk, campus, api):
    write(campus, weekly(SECOND, THIRD), moved())
    send = opened(clerk, form_of("edit"))
    assert list(errors(send(weeks="13"))) == ["weeks"]

    asked = send(days=["wed"])

    assert (
        "The change of Mon 18 Jan 2027 to Mon 18 Jan 2027, 09:00 to 10:00, in Room S is dropped" in asked.text
    )
    assert "of Mon 25 Jan 2027 is dropped. That week the class meets on Wed 27 Jan 2027" in asked.text
    then(clerk, send(days=["wed"], **tick_all(asked)))
    assert held(api, campus) == [(f"01-{day}T09:00", "R") for day in (13, 20, 27)]


def test_a_term_edit_asks_before_it_drops_a_changed_date(clerk, campus):
    write(campus, weekly(SECOND), moved())
    send = opened(clerk, f"/admin/timetable/term/{Term.objects.get().pk}/edit/")
    assert send(name="Lent").status_code == 302
    send = opened(clerk, f"/admin/timetable/term/{Term.objects.get().pk}/edit/")

    asked = send(closed=SECOND)

    assert "dropped, wherever they moved to: Class A of Mon 18 Jan 2027" in asked.text
    then(clerk, send(closed=SECOND, **tick_all(asked)))
    assert Activity.objects.count() == 1


def test_a_class_and_its_dates_are_one_page_in_words(clerk, campus):
    write(campus, weekly(SECOND, THIRD, staff=["1"]), moved())

    page = clerk.get(page_of(row("A2")), follow=True)

    assert page.redirect_chain == [(f"{page_of(row())}?day={SECOND}", 302)]
    words = words_of(page)
    assert "Mondays, 09:00 to 10:00, in weeks 1-3 of spring" in words
    assert "Room S - Changed. Usually in Room R, with Tutor 1 Change Cancel Put back" in words
    assert "Cancelled Change Bring back" in words
    assert ("Change Mon 18 Jan 2027", form_of("change_date")) in page.context["buttons"]
    assert clerk.get(f"{ACTIVITIES}/{row('A2').pk}/edit/").url == form_of("change_date")
    viewer = signed_in(make_user("timetable.view_activity", scopes=[campus]))
    assert "row-button" not in viewer.get(page_of(row())).text
    then(clerk, opened(clerk, form_of("remove"))())
    assert not Activity.objects.exists()


def test_a_changed_date_whose_class_the_first_release_deleted_is_listed_and_can_be_deleted(clerk, campus):
    write(campus, weekly(SECOND), moved())
    row().delete()

    assert page_of(row("A2")) in clerk.get(f"{ACTIVITIES}/", follow=True).text
    assert clerk.get(page_of(row("A2"))).status_code == 200
    then(clerk, opened(clerk, f"{ACTIVITIES}/{row('A2').pk}/remove/")())
    assert not Activity.objects.exists()


def test_a_bookings_activity_has_no_dates_to_change(clerk, campus, api):
    enforce(campus)
    api.put("bookings/talk", booking("location:R"))
    pump(campus)
    talk = Activity.objects.get()

    page = clerk.get(page_of(talk)).text
    assert ("row-button" in page, "one date of a booking" in page) == (False, True)
    assert "1 (a booking)" in clerk.get(f"{ACTIVITIES}/", follow=True).text
    assert "one date already" in opened(clerk, f"{ACTIVITIES}/{talk.pk}/cancel_date/")().text


def test_the_grids_and_the_affected_page_lead_to_the_date(clerk, campus):
    write(campus, weekly())
    write(campus, location("R", closures=[closure("01-18T00:00", "01-19T00:00")]))
    deliver(campus)
    query = {"scope": campus.key, "resource": "location:R", "day": SECOND}

    for grid in ("week", "day"):
        assert f'href="{page_of(row())}?day={SECOND}"' in clerk.get(f"/admin/{grid}/", query).text
    affected = clerk.get("/admin/affected/", {"scope": campus.key, "first_day": FIRST})
    [shown] = affected.context["uses"][0]["dates"]
    assert "Nothing is affected" not in affected.text
    assert opened(clerk, shown["change"])(locations=["S"]).url.startswith("/admin/affected/")
    assert row().skip == [date.fromisoformat(SECOND)]


BOTANY = activity("B", "S", name="Botany", at=(f"{SECOND}T09:30", f"{SECOND}T11:00"))
CLASH = "Class A clashes with Botany: both have Room S on Mon 18 Jan 2027, 09:30 to 10:00."


@pytest.mark.parametrize("action", ["edit", "change_date"])
@pytest.mark.parametrize("onward", ["", "&next=/admin/"])
def test_a_clash_that_a_save_makes_is_pointed_out_once(clerk, campus, action, onward):
    write(campus, weekly(), BOTANY)

    assert then(clerk, opened(clerk, form_of(action) + onward)(locations=["S"])).count(CLASH) == 1


def test_a_clash_that_a_new_class_or_a_returning_date_makes_is_pointed_out(clerk, campus):
    write(campus, BOTANY)
    typed = {"id": "A", "name": "Class A", "locations": ["S"], "occurrences": f"{SECOND} 09:00 to 10:00"}

    assert CLASH in then(clerk, opened(clerk, f"{ACTIVITIES}/create/")(**typed))
    assert "clashes" not in then(clerk, opened(clerk, form_of("cancel_date"))())
    assert CLASH in then(clerk, opened(clerk, form_of("restore_date"))())


@pytest.mark.parametrize(
    ("model", "key", "action", "typed", "shared"),
    [
        (Location, "R", "merge", {"kept": "S"}, "Room S"),
        (Location, "R", "edit", {"parts": ["S"]}, "Room S"),
        (Staff, "1", "merge", {"kept": "2"}, "Tutor 2"),
    ],
)
def test_a_clash_that_the_catalogue_makes_is_pointed_out(clerk, campus, model, key, action, typed, shared):
    botany = activity("B", **BOTANY["state"] | {"staff": ["2"]})
    write(campus, staff("2"), weekly(staff=["1"]), botany, activity("C", "S"), activity("D", "S"))
    address = f"/admin/timetable/{model._meta.model_name}/{model.objects.get(key=key).pk}/{action}/"

    words = then(clerk, opened(clerk, address)(**typed))

    assert CLASH.replace("Room S", shared) in words
    assert "Class C" not in words


def test_a_clash_that_a_term_edit_makes_is_pointed_out(clerk, campus):
    write(campus, term(closed=[SECOND]), weekly(locations=["S"]), BOTANY)
    send = opened(clerk, f"/admin/timetable/term/{Term.objects.get().pk}/edit/")

    assert CLASH in then(clerk, send(closed="", **tick_all(send(closed=""))))
