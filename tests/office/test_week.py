import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.booking.models import Booking, Mirror
from apps.core.admin.display import page_of
from apps.timetable.models import Activity
from tests.admin.people import make_user, signed_in
from tests.enforcing import enforce, pump
from tests.office.campus import closure, hall, on
from tests.support import activity, booking, deliver, location, staff, write

MARKUP = "<img src=x onerror=alert(1)>"
PAGES = tuple(
    f"/admin/{name}/" for name in ("week", "free-rooms", "clashes", "day", "affected", "utilisation")
)
QUERY = {
    "resource": "location:R",
    "day": "2027-02-03",
    "start": "2027-02-06T09:00",
    "end": "2027-02-06T10:00",
}


def grid(client, **query):
    return client.get("/admin/week/", QUERY | query).context


def test_the_grid_tells_teaching_bookings_and_requests_apart_and_links_to_each(clerk, campus, api):
    enforce(campus)
    write(campus, activity("A", "R", name="101"))
    api.put("bookings/b", booking("location:R", at=on("02-02", "09:00", "10:00"), title="Choir"))
    pump(campus)
    api.put("bookings/c", booking("location:R", at=on("02-03", "09:00", "10:00"), title="Chess"))

    shown = [(block.kind, *owner) for _, blocks in grid(clerk)["days"] for block, owner in blocks]
    assert shown == [
        ("teaching", "101", page_of(Activity.objects.get(key="A"))),
        ("booking", "Choir", page_of(Booking.objects.get(key="b"))),
        ("pending", "Chess", page_of(Booking.objects.get(key="c"))),
    ]


def test_an_owner_links_to_its_mirror_on_a_split_site_and_nowhere_without_permission(clerk, campus, settings):
    write(campus, activity("A", "R"))
    deliver(campus)
    viewer = signed_in(make_user("booking.view_resource", scopes=[campus]))
    assert grid(viewer)["days"][0][1][0][1].page == ""
    settings.BRIDGE_SIDES = ("booking",)
    assert grid(clerk)["days"][0][1][0][1].page == page_of(Mirror.objects.get(aggregate_id="A"))
    settings.BRIDGE_SIDES = ("timetabler",)
    assert {clerk.get(page).status_code for page in PAGES} == {403}


def test_clashes_are_marked_and_listed_before_cutover_and_sharing_is_not_one(clerk, campus):
    noon = on("02-01", "12:00", "13:00")
    write(
        campus,
        activity("A", "R"),
        activity("B", "R", at=on("02-01", "09:30", "11:00"), name=MARKUP),
        activity("C", "R", at=on("02-01", "11:00", "12:00")),
        *(activity(id, "R", at=noon, share_key="exam") for id in "DE"),
    )
    deliver(campus)

    drawn = [(block.clashes, block.lane, block.lanes) for block in grid(clerk)["week"].blocks]
    assert drawn == [(True, 0, 2), (True, 1, 2), (False, 0, 1), (False, 0, 2), (False, 1, 2)]
    [row] = clerk.get("/admin/clashes/").context["table"].rows
    assert row["cols"][1] == "2027-02-01 09:30 to 10:00"
    for page in ("/admin/week/", "/admin/clashes/"):
        text = clerk.get(page, QUERY).text
        assert "&lt;img src=x" in text
        assert "<img src=x" not in text


@pytest.mark.parametrize(
    ("start", "end", "drawn"),
    [
        ("03-28T09:00", "03-28T10:00", [(6, 540, 600, "09:00 BST to 10:00 BST")]),
        ("03-28T00:30", "03-28T02:30", [(6, 30, 150, "00:30 GMT to 02:30 BST")]),
        ("03-29T00:00", "03-29T01:00", [(0, 0, 60, "00:00 to 01:00")]),
        ("10-31T01:45+01:00", "10-31T01:15+00:00", [(6, 105, 135, "01:45 BST to 01:15 GMT")]),
        ("10-31T23:00", "11-01T00:00", [(6, 1380, 1440, "23:00 GMT to 00:00 GMT")]),
        (
            "06-01T22:00",
            "06-02T02:00",
            [(1, 1320, 1440, "01 Jun 22:00 to 02 Jun 02:00"), (2, 0, 120, "01 Jun 22:00 to 02 Jun 02:00")],
        ),
    ],
)
def test_blocks_follow_the_wall_clock_across_midnight_and_clock_changes(clerk, campus, start, end, drawn):
    write(campus, activity("A", "R", at=(f"2027-{start}", f"2027-{end}")))
    deliver(campus)
    week = grid(clerk, day=f"2027-{start[:5]}")["week"]
    assert drawn == [
        (day.date.weekday(), block.top, block.bottom, block.times.replace("\N{EN DASH}", " to "))
        for day in week.days
        for block in day.blocks
    ]
    assert week.hours.start * 60 <= min(top for _, top, _, _ in drawn)
    assert week.hours.stop * 60 >= max(bottom for _, _, bottom, _ in drawn)


def test_pages_need_their_permission_and_show_no_other_scope(campus, make_scope):
    outsider = signed_in(make_user("booking.view_resource", scopes=[make_scope()]))
    stranger, newcomer = signed_in(make_user(scopes=[campus])), signed_in(make_user("booking.view_resource"))
    for page in PAGES:
        assert stranger.get(page).status_code == 403
        assert outsider.get(page, {"scope": campus.key}).status_code == 404
        assert "Room R" not in outsider.get(page, QUERY).text
        assert "no scope yet" in newcomer.get(page).text


@pytest.mark.parametrize(
    ("page", "field", "value"),
    [
        ("week", "day", "0001-01-01"),
        ("week", "day", "soon"),
        ("week", "resource", "location:\0"),
        ("free-rooms", "start", "\0"),
        ("free-rooms", "end", "2027-01-01T09:00"),
        ("free-rooms", "capacity", "9" * 30),
        ("free-rooms", "building", "Atlantis"),
        ("free-rooms", "feature", "\0"),
        ("day", "day", "9999-12-31"),
        ("day", "name", "\0"),
        ("affected", "last_day", "0001-01-01"),
        ("affected", "resource", "Atlantis"),
        ("utilisation", "last_day", "2099-01-01"),
        ("utilisation", "last_day", "2001-01-01"),
        ("utilisation", "closes", "08:00"),
        ("utilisation", "opens", "dawn"),
        ("utilisation", "weekdays", "someday"),
    ],
)
def test_a_bad_value_is_named_on_its_field(clerk, page, field, value):
    assert list(clerk.get(f"/admin/{page}/", QUERY | {field: value}).context["form"].errors) == [field]


def test_pages_take_a_fixed_number_of_queries(clerk, campus, api):
    def counts(numbers):
        for n in numbers:
            write(campus, location(f"L{n}"), activity(f"A{n}", "R"), activity(f"B{n}", "R"))
            api.put("resources/hut", {"name": "Hut", "capacity": 5})
            api.put(f"bookings/b{n}", booking("local:hut", at=on("02-02", f"1{n}:00", f"1{n}:30")))
        deliver(campus)
        forms = ("/admin/booking/booking/create/", "/admin/timetable/activity/create/")
        found = []
        for page, query in [
            *((each, QUERY) for each in PAGES + forms),
            (PAGES[0], QUERY | {"resource": "local:hut"}),
        ]:
            with CaptureQueriesContext(connection) as captured:
                assert clerk.get(page, query).status_code == 200
            found.append(len(captured))
        return found

    assert counts([0]) == counts(range(1, 5))


def test_a_hall_and_its_halves_show_each_other_and_two_halves_are_no_clash(clerk, campus):
    write(
        campus,
        *hall(),
        activity("A", "east"),
        activity("B", "west"),
        activity("C", "east", "west", at=on("02-02", "09:00", "10:00")),
        activity("D", "hall", at=on("02-03", "09:00", "10:00")),
        activity("E", "west", at=on("02-03", "09:30", "10:00")),
    )
    deliver(campus)

    def shown(room):
        blocks = grid(clerk, resource=f"location:{room}")["week"].blocks
        return [(block.owner[-1], block.entry.elsewhere, block.clashes) for block in blocks]

    assert shown("hall") == [
        ("A", "Room east", False),
        ("B", "Room west", False),
        ("C", "Room east, Room west", False),
        ("D", "", True),
        ("E", "Room west", True),
    ]
    assert [each[:2] for each in shown("east")] == [("A", ""), ("C", ""), ("D", "Room hall")]
    assert "In Room hall" in clerk.get(PAGES[0], QUERY | {"resource": "location:east"}).text


def test_closures_and_absences_are_drawn_and_widen_the_hours_only_to_show_their_ends(clerk, campus):
    shut = [closure("02-01T19:00", "02-03T00:00", MARKUP)]
    write(campus, *hall(hall={"closures": shut}), staff("1", closures=shut))
    deliver(campus)
    week = grid(clerk, resource="location:east")["week"]
    assert week.hours == range(8, 20)
    assert [(block.kind, block.top // 60, block.bottom // 60) for block in week.blocks] == [
        ("closed", 19, 20),
        ("closed", 8, 20),
    ]
    assert ": &lt;img" in clerk.get(PAGES[0], QUERY | {"resource": "location:hall"}).text
    [away, _] = grid(clerk, resource="Tutor 1")["week"].blocks
    assert away.kind == "away"
    assert "&lt;img" not in clerk.get(PAGES[0], QUERY | {"resource": "Tutor 1"}).text
