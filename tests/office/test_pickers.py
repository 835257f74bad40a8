import re

import pytest

from apps.booking.models import Booking
from apps.core.admin.pickers import RESULTS_PER_PAGE
from apps.timetable.models import Activity
from tests.admin.people import make_user, signed_in
from tests.enforcing import enforce, pump
from tests.office.test_forms import ACTIVITIES, BOOKINGS, NINE, errors, opened
from tests.support import activity, booking, deliver, location, write

SEARCHES = {"/admin/timetable/location/search/": "", "/admin/booking/resource/search/": "location:"}
LAB = location("lab", name="Physics Lab", aliases=["Old Straße", "p1"], building="Mill Hall", capacity=24)


@pytest.fixture
def lab(campus):
    write(campus, LAB, location("gone", name="Physics Annexe", archived=True))
    deliver(campus)


def options(reply, field):
    select = re.search(rf'<select name="{field}".*?</select>', reply.text, re.DOTALL)[0]
    return re.findall(r'<option value="([^"]*)" selected', select), select.count("<option")


@pytest.mark.parametrize(("address", "prefix"), SEARCHES.items())
def test_a_search_compares_ids_names_aliases_and_buildings_as_the_resolver_does(
    clerk, campus, lab, address, prefix
):
    for typed in ("LAB", " physics   lab", "old STRASSE", "mill", "hall phys", "\uff30\uff11", "Physics"):
        found = clerk.get(address, {"scope": campus.key, "term": typed}).json()["results"]
        assert found == [{"id": f"{prefix}lab", "text": "Physics Lab (lab) · Mill Hall · 24 seats"}], typed
    for typed in ("%", "\0", "chemistry", "location"):
        assert clerk.get(address, {"scope": campus.key, "term": typed}).json()["results"] == []
    assert clerk.get(address, {"scope": campus.key, "term": "x" * 501}).status_code == 400


@pytest.mark.parametrize(("address", "prefix"), SEARCHES.items())
def test_a_search_comes_in_pages_with_the_exact_name_first(clerk, campus, address, prefix):
    write(campus, *(location(f"n{n}", name=f"A hall {n}") for n in range(40)), location("z", name="Hall"))
    deliver(campus)
    first, second = (
        clerk.get(address, {"scope": campus.key, "term": "hall", "page": n}).json() for n in "12"
    )
    assert first["results"][0]["id"] == f"{prefix}z"
    assert (len(first["results"]), first["pagination"]["more"]) == (RESULTS_PER_PAGE, True)
    assert (len(second["results"]), second["pagination"]["more"]) == (41 - RESULTS_PER_PAGE, False)


@pytest.mark.parametrize(
    ("address", "permission"),
    list(
        zip(
            [*SEARCHES] * 2,
            [
                "timetable.view_location",
                "booking.view_resource",
                "timetable.edit_activity",
                "booking.create_booking",
            ],
            strict=True,
        )
    ),
)
def test_a_search_needs_a_permission_the_scope_and_the_side(campus, settings, address, permission):
    def status(user):
        return signed_in(user).get(address, {"scope": campus.key}).status_code

    allowed = make_user(permission, scopes=[campus])
    assert [status(allowed), status(make_user(permission)), status(make_user(scopes=[campus]))] == [
        200,
        404,
        403,
    ]
    settings.BRIDGE_SIDES = ("booking",) if "timetable" in address else ("timetabler",)
    assert status(allowed) == 403


@pytest.mark.parametrize(
    "typed", ["location:lab", "location:p1", "PHYSICS  LAB", "lab", "location:Physics lab", "mill hall P1"]
)
def test_a_booking_form_holds_only_what_is_chosen_and_resolves_it(clerk, campus, lab, typed):
    enforce(campus)
    assert options(clerk.get(f"{BOOKINGS}/create/"), "resources") == ([], 0)
    assert options(clerk.get(f"{BOOKINGS}/create/", {"resource": typed}), "resources") == (
        ["location:lab"],
        1,
    )
    opened(clerk, f"{BOOKINGS}/create/")(**NINE | {"resources": [typed, "location:lab"]})
    assert Booking.objects.get().resources == ["location:lab"]


def test_a_name_that_means_two_rooms_or_none_is_refused_in_words(clerk, campus, lab):
    write(campus, location("lab2", name="Physics lab"))
    send = opened(clerk, f"{ACTIVITIES}/create/")

    def refusal(room):
        return errors(send(id="A", name="Algebra", locations=[room]))["locations"]

    assert "could be Physics Lab (lab) or Physics lab (lab2)" in refusal("physics lab")
    assert refusal("P-1") == "This scope has no room called “P-1”. Did you mean Physics Lab?"
    send(id="A", name="Algebra", locations=["P1"], staff=["tutor 1"])
    assert Activity.objects.values_list("locations", "staff").get() == (["lab"], ["1"])


def test_a_booking_of_an_archived_room_is_refused_by_its_name(clerk, campus, lab):
    enforce(campus)
    reply = opened(clerk, f"{BOOKINGS}/create/")(**NINE | {"resources": ["physics annexe"]})
    assert errors(reply)["resources"].startswith("Physics Annexe is archived")


def test_a_link_opens_a_form_with_one_room_swapped(clerk, campus, api):
    enforce(campus)
    write(campus, activity("A", "R", "T", at=("2027-03-01T09:00", "2027-03-01T10:00")))
    api.put("bookings/b", booking("location:R", "staff:1", rrule="FREQ=DAILY;COUNT=2"))
    pump(campus)

    opened(clerk, f"{ACTIVITIES}/{Activity.objects.get(key='A').pk}/edit/?room=S&taken=R")()
    assert Activity.objects.get(key="A").locations == ["S", "T"]
    query = "day=2027-02-02&resource=location:S&taken=location:R"
    opened(clerk, f"{BOOKINGS}/{Booking.objects.get().pk}/edit_date/?{query}")()
    dates = api.get("bookings/b").json()["occurrences"]
    assert [each["resources"] for each in dates] == [["location:R", "staff:1"], ["location:S", "staff:1"]]
