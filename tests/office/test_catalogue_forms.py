"""Rooms, people and Resource Booking's own resources, made, edited, archived and merged in the console."""

import pytest

from apps.booking.models import Booking, Resource
from apps.core.admin.catalogue.closure_forms import token_of
from apps.core.admin.display import page_of
from apps.core.models import AuditEntry
from apps.timetable.models import Activity, Location, Staff
from tests.admin.screens import words_of
from tests.enforcing import enforce
from tests.office.test_forms import ACTIVITIES, errors, opened
from tests.support import activity, booking, deliver, location, recorded_sql, write
from timetabler_bridge.states import Closure

ROOMS, PEOPLE, RESOURCES = "/admin/timetable/location", "/admin/timetable/staff", "/admin/booking/resource"
SHUT = {"start": "2127-05-03T00:00", "end": "2127-05-05T00:00", "reason": "Rewiring"}


class Side:
    """One side's rooms, so that a test runs on both."""

    def __init__(self, client, address):
        self.client, self.address = client, address
        self.model, self.prefix = (Location, "") if address == ROOMS else (Resource, "local:")

    def row(self, id):
        return self.model.objects.get(key=self.prefix + id)

    def form(self, action, id=None):
        return opened(self.client, f"{self.address}/{f'{self.row(id).pk}/' if id else ''}{action}/")

    def add(self, name, **typed):
        reply = self.form("create")(name=name, **typed)
        assert reply.status_code == 302, errors(reply)


@pytest.fixture(params=[ROOMS, RESOURCES])
def side(request, clerk):
    return Side(clerk, request.param)


def test_a_room_is_made_from_what_is_typed_and_an_edit_keeps_its_closures(side):
    side.add("North half")
    typed = {
        "capacity": 90,
        "building": "Mill",
        "features": "piano, Stage;stage,",
        "aliases": "GH\r\n\r\n Aula, old ",
    }
    side.add("Great <b>Hall</b> 1.10", parts=["NORTH HALF"], **typed)
    id = "great-b-hall-b-1.10"
    row = side.row(id)
    assert (row.features, row.aliases, row.parts) == (["piano", "stage"], ["Aula, old", "GH"], ["north-half"])
    assert (row.capacity, row.building, row.exclusive) == (90, "Mill", True)
    assert "<b>Hall" not in side.client.get(page_of(row)).text

    stale = side.form("edit", id)
    side.form("close", id)(first_day="2127-05-03")
    assert "changed since this form was opened" in errors(stale(capacity=5))["__all__"]
    side.form("edit", id)(capacity="", building="", exclusive="")
    after = side.row(id)
    assert (after.capacity, after.building, after.exclusive, len(after.closures)) == (None, "", False, 1)
    assert (after.aliases, after.parts) == (row.aliases, row.parts)


def test_an_edit_keeps_values_that_its_inputs_cannot_show(clerk, campus):
    write(campus, location("R", features=["tables, round"], aliases=[" two\nlines"]))
    rooms = Side(clerk, ROOMS)
    rooms.form("edit", "R")(capacity=7)
    row = rooms.row("R")
    assert (row.capacity, row.features, row.aliases) == (7, ["tables, round"], [" two\nlines"])


@pytest.mark.parametrize("field", ["id", "name", "aliases"])
def test_a_second_entry_for_a_room_is_refused_with_a_link_to_the_first(side, field):
    side.add("Physics Lab", id="lab", aliases="Old Forge")
    side.add("Chapel")
    forms = [side.form("create"), *([side.form("edit", "chapel")] if field != "id" else [])]
    for send in forms:
        for text in ("LAB", "physics  lab", "OLD FORGE"):
            reply = send(
                **{"name": "Chapel" if send is not forms[0] else "New", field: text}, confirmed=["lab"]
            )
            assert list(errors(reply)) == [field]
            assert f'<a href="{page_of(side.row("lab"))}"' in reply.text


def test_two_buildings_may_each_have_a_room_of_one_name_if_the_user_says_so(side):
    side.add("Seminar 1", building="Mill")
    send, first = side.form("create"), side.row("seminar-1").key
    assert list(errors(send(name="Seminar 1", building="MILL", confirmed=[first]))) == ["name"]
    assert list(errors(send(name="Seminar 1", building="Forge"))) == ["confirmed"]
    send(name="Seminar 1", building="Forge", confirmed=[first])
    assert side.row("forge-seminar-1").name == "Seminar 1"
    assert side.form("edit", "seminar-1")(capacity=9).status_code == 302


def test_a_room_and_its_name_in_full_are_one(side):
    side.add("Mill 12")
    side.add("14", building="Mill")
    for typed in ({"name": "12", "building": "mill"}, {"name": "Mill 14"}):
        assert "already means" in errors(side.form("create")(**typed))["name"]


def test_the_list_of_rooms_leads_to_its_forms_in_the_listed_scope(clerk, campus):
    buttons = dict(clerk.get(f"{ROOMS}/", {"scope": campus.key}).context["buttons"])
    assert list(buttons) == ["Add a room", "Close a building", "Upload a room list"]
    for address in buttons.values():
        assert address.endswith(f"?scope={campus.key}")
        assert clerk.get(address).status_code == 200


def test_a_near_match_needs_a_tick_of_its_own(side):
    side.add("1.10")
    side.add("B1.01")
    send, ticked = side.form("create"), [side.row("1.10").key]
    assert "from 1.10" in words_of(send(name="1.1"))
    assert list(errors(send(name="B1-01", confirmed=ticked))) == ["confirmed"]
    assert send(name="1.1", confirmed=ticked).status_code == 302


def test_an_own_resource_may_not_repeat_one_of_timetablers_rooms(clerk):
    assert "already means" in errors(opened(clerk, f"{RESOURCES}/create/")(name="room r"))["name"]


@pytest.mark.parametrize(
    "typed",
    [
        {"capacity": -1},
        {"features": "x" * 201},
        {"aliases": "a\0"},
        {"building": "a\tb"},
        {"id": "a\tb"},
        {"parts": ["no"]},
    ],
)
def test_bad_input_is_refused_at_its_field(side, typed):
    assert list(errors(side.form("create")(name="Chapel", **typed))) == list(typed)


def test_a_cycle_is_refused_in_names(side):
    side.add("North half", id="n 1")
    side.add("Great Hall", parts=["n 1"])
    reply = side.form("edit", "n 1")(parts=["Great Hall"])
    assert errors(reply) == {"parts": "North half would be a part of itself"}


def test_parts_or_a_merge_that_would_double_book_are_refused_in_names(clerk, campus):
    enforce(campus)
    write(campus, activity("A", "R"), activity("B", "S"))
    rooms = Side(clerk, ROOMS)
    for reply in (rooms.form("edit", "R")(parts=["S"]), rooms.form("merge", "R")(kept="S")):
        refusal = errors(reply)["__all__"]
        assert "would make a double booking" in refusal
        assert "has Room S, Mon 1 Feb 2027, 09:00 to 10:00" in refusal
        assert "activity:" not in refusal


def test_a_room_is_archived_and_brought_back(clerk, campus):
    rooms, use = Side(clerk, ROOMS), opened(clerk, f"{ACTIVITIES}/create/")
    rooms.form("archive", "R")()
    assert errors(use(id="A", name="Algebra", locations=["R"])) == {"locations": "Room R is archived"}
    rooms.form("unarchive", "R")()
    assert use(id="A", name="Algebra", locations=["R"]).status_code == 302
    audited = AuditEntry.objects.filter(action__startswith="location.").order_by("pk")
    assert [entry.action for entry in audited] == ["location.archive", "location.unarchive"]


def test_a_merged_rooms_classes_move_and_its_old_id_still_finds_it(clerk, campus):
    write(campus, activity("A", "R"))
    rooms = Side(clerk, ROOMS)
    assert "Room R is used by 1 activity" in clerk.get(f"{ROOMS}/{rooms.row('R').pk}/merge/").text
    assert list(errors(rooms.form("merge", "R")(kept="R"))) == ["kept"]
    assert rooms.form("merge", "R")(kept="S").url == page_of(rooms.row("S"))
    opened(clerk, f"{ACTIVITIES}/create/")(id="B", name="Botany", locations=["R"])
    assert [each.locations for each in Activity.objects.all()] == [["S"], ["S"]]


def test_own_resources_are_merged_unless_their_bookings_meet(clerk, api):
    own = Side(clerk, RESOURCES)
    for id in ("van", "minibus", "coach"):
        own.add(id.title())
    api.put("bookings/a", booking("local:van", title="Trip"))
    api.put("bookings/b", booking("local:coach", title="Trip"))
    assert "Trip has Coach" in errors(own.form("merge", "van")(kept="Coach"))["__all__"]
    assert list(errors(own.form("merge", "van")(kept="location:R"))) == ["kept"]
    own.form("merge", "van")(kept="Minibus")
    assert Booking.objects.get(key="a").resources == ["local:minibus"]


def test_a_person_is_made_once(clerk):
    send = opened(clerk, f"{PEOPLE}/create/")
    assert list(errors(send(name="TUTOR 1"))) == ["name"]
    send(name="Zoë Okafor", aliases="ZO")
    assert Staff.objects.get(key="zoë-okafor").aliases == ["ZO"]
    assert list(errors(opened(clerk, f"{PEOPLE}/create/")(name="Dr Zoe Okafor"))) == ["confirmed"]


def test_a_mirrored_room_says_where_it_is_edited(clerk):
    row = Resource.objects.get(key="location:R")
    page = clerk.get(page_of(row))
    assert "closed in Timetabler's console" in words_of(page)
    for action in ("edit", "archive", "unarchive", "merge", "close", "reopen"):
        address = f"{RESOURCES}/{row.pk}/{action}/"
        assert address not in page.text
        assert clerk.post(address, {"reason": "Asked", "name": "Mine"}).status_code == 403


@pytest.mark.parametrize("address", [ROOMS, RESOURCES])
def test_a_list_shows_and_finds_rooms_by_what_they_have(clerk, campus, address):
    def listed(**query):
        reply = clerk.get(f"{address}/", query)
        return sorted(row.name for row in reply.context["cl"].result_list), words_of(reply)

    with recorded_sql() as plain:
        listed()
    hall = location("R", building="Mill", parts=["S"], features=["piano"], aliases=["Aula"], closures=[SHUT])
    write(campus, hall, location("S", building="MILL "))
    deliver(campus)
    assert listed(building="Mill")[0] == ["Room R", "Room S"]
    names, words = listed(q="aula")
    assert names == ["Room R"]
    assert "piano Room S Sat 3 May 2127 to Sun 4 May 2127, all day" in words
    assert "4 May 2127, all day (Room R)" in listed(building="mill", q="S")[1]
    with recorded_sql() as furnished:
        listed()
    assert len(furnished) <= len(plain)


def test_a_room_that_has_changed_since_its_merge_form_was_opened_is_not_merged(side):
    side.add("Alpha"), side.add("Omega")
    merge = side.form("merge", "alpha")
    side.form("edit", "alpha")(capacity=9)
    assert "has changed since this form was opened" in errors(merge(kept="omega"))["__all__"]


@pytest.mark.parametrize("building", ["", "MILL"])
def test_two_rooms_of_one_name_cannot_lose_what_tells_them_apart(side, building):
    side.add("Seminar 1", building="Mill")
    side.form("create")(name="Seminar 1", building="Forge", confirmed=[side.row("seminar-1").key])
    assert "Only its building" in errors(side.form("edit", "forge-seminar-1")(building=building))["building"]


def test_a_closure_that_was_removed_is_made_again_by_its_old_form(side):
    side.add("Alpha")
    close = side.form("close", "alpha")
    close(first_day="2127-05-03"), close(first_day="2127-05-04")
    side.form("reopen", "alpha")(closure=token_of(Closure(**side.row("alpha").closures[0])))
    close(first_day="2127-05-03")
    assert len(side.row("alpha").closures) == 2
