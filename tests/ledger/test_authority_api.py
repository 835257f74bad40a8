"""The reservation authority, as an API key sees it."""

import pytest
from hypothesis import given, settings

from apps.adapter.port import LocalAuthority
from apps.core.models import Side
from apps.ledger.models import Reservation
from apps.timetable.port import LocalTimetabler
from tests.enforcing import enforce, pump, send
from tests.shared_bookings.tools import claims, pause, silent
from tests.support import activity, booking, damaged, location, refusal, rolled_back, stored_rows, write


@pytest.fixture(autouse=True)
def _enforcing(scope):
    write(scope, location("R"), location("S"), location("Online", exclusive=False))
    enforce(scope)


def wish(room="R", start="09:00", end="10:00", **more):
    period = {"start": f"2027-02-01T{start}:00Z", "end": f"2027-02-01T{end}:00Z"}
    return {"resources": [f"location:{room}"], "periods": [period], **more}


def hold(api, id, **wishes):
    return api.put(f"reservations/{id}", {"wishes": {f"activity:{k}": each for k, each in wishes.items()}})


def act(api, reservation, action, **body):
    body = {"fencing_token": reservation["fencing_token"], **body}
    return api.post(f"reservations/{reservation['id']}/{action}", body)


def test_a_reservation_is_made_once_with_a_rising_token(api, scope):
    first, again = (hold(api, "r1", A=wish()).json() for _ in range(2))
    later = hold(api, "r2", B=wish(start="10:00", end="11:00")).json()

    assert (first["state"], first["owners"]) == ("held", ["activity:A"])
    assert first["fencing_token"] == again["fencing_token"] < later["fencing_token"]
    assert 0 < again["margin_ms"] <= first["margin_ms"] <= 30_000
    assert refusal(hold(api, "r1", A=wish("S")))[:2] == (409, "request_id_reused")
    pause(scope, Side.BOOKING)
    assert refusal(hold(api, "r3", C=wish("S")))[:2] == (503, "paused")
    assert hold(api, "r1", A=wish()).status_code == 200


def test_a_refusal_takes_nothing_and_names_the_holder_but_no_title(api, scope):
    write(scope, activity("A", "R", name="Disciplinary hearing"))

    refused = hold(api, "r1", B=wish("S"), C=wish(start="09:30", end="11:00"))

    assert refused.json()["conflicts"] == [
        {"resource": "location:R", **wish()["periods"][0], "owner": "activity:A", "status": "confirmed"}
    ]
    assert b"Disciplinary" not in refused.content
    assert refusal(hold(api, "r1", B=wish("S"), C=wish("S")))[1] == "resource_conflict"
    assert (api.get("reservations/r1").status_code, len(claims(scope))) == (404, 1)


def test_only_one_share_key_or_a_shared_place_lets_claims_overlap(api):
    assert hold(api, "r1", A=wish(share_key="k"), B=wish("Online")).status_code == 200
    assert hold(api, "r2", C=wish(share_key="k"), D=wish("Online"), E=wish("Online")).status_code == 200
    for key in ("other", None, "activity:A"):
        assert refusal(hold(api, "r3", F=wish(share_key=key)))[1] == "resource_conflict"
    assert refusal(hold(api, "r3", F=wish(non_exclusive=["location:R"])))[1] == "invalid"


def test_a_lease_is_renewed_and_a_hold_released_only_with_its_token(api, scope):
    held = hold(api, "r1", A=wish()).json()
    for action in ("renew", "confirm", "release"):
        stale = act(api, held, action, fencing_token=held["fencing_token"] + 1)
        assert refusal(stale)[:2] == (409, "stale_fencing_token")
    assert act(api, held, "renew", lease_seconds=3600).json()["margin_ms"] > 3_000_000
    assert act(api, held, "renew", lease_seconds=1).json()["margin_ms"] > 3_000_000
    assert refusal(act(api, held, "confirm"))[1] == "not_allowed_now"
    with silent(LocalTimetabler, "void"):
        assert refusal(act(api, held, "release"))[:2] == (503, "port_unavailable")
    assert len(claims(scope)) == 1

    assert [act(api, held, "release").json()["state"] for _ in range(2)] == ["released"] * 2
    assert (refusal(act(api, held, "renew"))[1], claims(scope)) == ("not_allowed_now", [])


@pytest.mark.parametrize("owner", ["activity:A", "booking:b/2027-02-01"])
def test_a_hold_is_never_confirmed_but_its_owner_can_take_the_slot_with_no_gap(api, scope, owner):
    held = api.put("reservations/r1", {"wishes": {owner: wish()}}).json()
    assert refusal(api.put("bookings/rival", booking("location:R")))[1] == "resource_conflict"

    if owner == "activity:A":
        assert api.change(activity("A", "R"), request_id="w1").status_code == 200
    else:
        assert api.put("bookings/b", booking("location:R")).status_code == 202
    pump(scope)

    assert "It never will" in act(api, held, "confirm").json()["detail"]
    assert act(api, held, "release").json()["state"] == "released"
    assert [claim[3] for claim in claims(scope)] == ["confirmed"]
    assert refusal(api.put("bookings/rival", booking("location:R")))[1] == "resource_conflict"


@pytest.mark.parametrize(("action", "status"), [("confirm", 200), ("release", 409)])
def test_what_timetabler_has_committed_is_confirmed_whatever_is_asked(api, scope, action, status):
    api.put("bookings/b", booking("location:R"))
    with silent(LocalAuthority, "confirm"):
        send(scope)
    held = api.get(f"reservations/{Reservation.objects.get().key}").json()

    assert (held["state"], act(api, held, action).status_code) == ("held", status)
    assert [claim[3] for claim in claims(scope)] == ["confirmed"]


def test_a_key_needs_the_right_and_sees_only_its_scope(api, api_for, make_scope, scope):
    held = hold(api, "r1", A=wish()).json()
    other = make_scope()
    reader, stranger = api_for(scope, ["reservations.read"]), api_for(other)

    for action in ("renew", "confirm", "release"):
        assert (act(reader, held, action).status_code, act(stranger, held, action).status_code) == (403, 404)
    callers = (reader, stranger, api_for(scope, ["bookings.write"]))
    assert [each.get("reservations/r1").status_code for each in callers] == [200, 404, 403]
    assert hold(reader, "r2", A=wish()).status_code == 403
    assert refusal(hold(stranger, "r1", B=wish()))[1] == "mirror_only"
    enforce(other)
    assert hold(stranger, "r1", B=wish()).status_code == 200


def test_bad_input_is_refused_by_name(api, settings):
    settings.BRIDGE_MAX_ALLOCATIONS = 1
    before = stored_rows()
    for reply, status in [
        (hold(api, "r"), 400),
        (hold(api, "r", A=wish(end="09:00")), 400),
        (hold(api, "r", A=wish() | {"resources": ["local:hall"]}), 400),
        (hold(api, "r", A=wish() | {"periods": [{"start": "monday", "end": "tuesday"}]}), 400),
        (api.put("reservations/r", {"wishes": {"A": wish()}}), 400),
        (hold(api, "x" * 201, A=wish()), 400),
        (hold(api, "r", A=wish(), B=wish("S")), 413),
    ]:
        assert refusal(reply)[0] == status
        assert reply.json()["field"]
    assert stored_rows() == before


@settings(max_examples=120)
@given(damaged({"wishes": {"activity:A": wish(share_key="k", non_exclusive=[])}, "lease_seconds": 5}))
def test_no_damaged_request_is_a_server_error(api, body):
    with rolled_back():
        assert api.put("reservations/r", body).status_code in (200, 400)
