import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from apps.booking.catalogue.own_resources import save_resource
from apps.booking.imports.models import BookingUpload, ImportedBooking
from apps.booking.models import (
    ApprovalRequest,
    Booking,
    Feed,
    Notice,
    Occurrence,
    Organiser,
    Resource,
    RoomGroup,
)
from apps.booking.notices.models import Message, Webhook
from apps.core.admin.catalogue.closure_forms import token_of
from apps.core.admin.catalogue.forms import OpenedForm
from apps.core.keys import create_key, find_key
from apps.core.models import Alert, ApiKey, AuditEntry, Flags, HeldRecord, Scope
from apps.cutover.models import Approval, Cutover, Evidence
from apps.ledger.closure import AUTHORITY
from apps.ledger.models import Reservation
from apps.reconciliation.models import Run
from apps.timetable.models import Activity, ImportSource, Location, Staff, Term
from tests.admin.people import make_user, signed_in
from tests.admin.screens import SCREENS, hidden_inputs, name_of, rows_of
from tests.factories import furnish
from tests.gate.reports import sealed
from tests.reconciliation.tools import lose_an_activity
from tests.support import OPERATOR, activity, change_sets, location, staff, stored_rows, term, write
from timetabler_bridge.states import Closure, LocationState, as_json

ACTIONS = {
    f"{screen.opts.app_label}.{action.codename(screen.model)}": (screen, action)
    for screen in SCREENS
    for action in screen.operations
    # A cutover's steps need their turn, and a webhook a superuser, so each has tests of its own.
    if screen.model not in (Cutover, Webhook)
}


def address_of(screen, action, scope):
    rows = rows_of(screen, scope)
    if action.name == "publish":
        rows = rows.filter(side="timetabler")
        rows.update(publication=False)
    return screen.url(action.name, *([] if action.on_list else [rows.last().pk]))


def secret_in(response):
    return re.search(r"tb_[\w-]{43}", response.text)[0]


def queued(action):
    return lambda response: Run.objects.get(state="queued").action == action


def held_is(state):
    return lambda response: HeldRecord.objects.get(consumer="adapter").state == state


LATER = {"title": "Later", "resources": ["local:van"], "start": "2027-02-01T14:00", "end": "2027-02-01T15:00"}
THE_DAY = {"day": "2027-02-01"}

# For each action's permission: what its form needs besides a scope and a reason, and what must follow.
CASES = {
    "core.resolve_alert": ({}, lambda _: Alert.objects.latest("pk").resolved_at),
    "core.retry_heldrecord": ({}, held_is("parked")),
    "core.dismiss_heldrecord": ({}, held_is("dismissed")),
    "core.download_heldrecord": ({}, lambda response: response.content == b"\xff not an envelope"),
    "core.set_flags": (
        {"switch": "application", "value": "off"},
        lambda _: not Flags.objects.get(side="booking").application,
    ),
    "core.publish_flags": ({}, lambda _: Flags.objects.get(side="timetabler").publication),
    "core.create_scope": (
        {"key": "north", "timezone": "Europe/Oslo"},
        lambda response: find_key(secret_in(response)).scope == Scope.objects.get(timezone="Europe/Oslo"),
    ),
    "core.create_apikey": (
        {"name": "portal", "rights": ["bookings.read"]},
        lambda response: find_key(secret_in(response)).rights == ["bookings.read"],
    ),
    "core.revoke_apikey": ({}, lambda _: ApiKey.objects.get(name="client").revoked_at),
    "timetable.apply_upload": ({}, lambda _: Activity.objects.get(source="Algebra").name == "'Algebra"),
    "timetable.edit_importsource": (
        {"expected_every": 24},
        lambda _: ImportSource.objects.get(expected_hours=24),
    ),
    "outbox.replay_changeset": ({}, lambda _: change_sets(Scope.objects.get()).get().status == "retrying"),
    "ledger.look_up_reservation": ({}, lambda _: Reservation.objects.get().state == "released"),
    "ledger.void_reservation": ({}, lambda _: Reservation.objects.get().state == "released"),
    "timetable.create_activity": ({"id": "B", "name": "Botany"}, lambda _: Activity.objects.get(key="B")),
    "timetable.edit_activity": ({"name": "Botany"}, lambda _: Activity.objects.get().name == "Botany"),
    "timetable.remove_activity": ({}, lambda _: not Activity.objects.exists()),
    "timetable.change_date_activity": (
        {"on": "2027-02-02", "start": "09:00", "end": "10:00"},
        lambda _: Activity.objects.get(replaces__isnull=False),
    ),
    "timetable.cancel_date_activity": ({}, lambda _: not Activity.objects.get().occurrences),
    "timetable.restore_date_activity": ({}, lambda _: Activity.objects.get().occurrences),
    "booking.create_booking": (LATER, lambda _: Booking.objects.get(title="Later").version == 1),
    "booking.edit_booking": (LATER, lambda _: Booking.objects.get().start.hour == 14),
    "booking.cancel_booking": ({}, lambda _: Booking.objects.get().status == "cancelled"),
    "booking.edit_date_booking": (LATER | THE_DAY, lambda _: Occurrence.objects.get().start.hour == 14),
    "booking.cancel_date_booking": (THE_DAY, lambda _: Occurrence.objects.get().status == "cancelled"),
    "booking.create_feed_resource": ({"name": "Door"}, lambda response: "/feeds/" in response.text),
    "booking.tell_notice": ({}, lambda _: Notice.objects.get().told_at),
    "booking.replay_message": ({}, lambda _: Message.objects.get().state == "waiting"),
    "booking.retry_message": ({}, lambda _: Message.objects.get().state == "waiting"),
    "booking.create_roomgroup": (
        {"name": "Halls", "rooms": ["location:Algebra"]},
        lambda _: RoomGroup.objects.get(name="Halls"),
    ),
    "booking.edit_roomgroup": (
        {"name": "Halls", "rooms": ["location:Algebra"], "needs_approval": "on"},
        lambda _: RoomGroup.objects.get().name == "Halls",
    ),
    "booking.remove_roomgroup": ({}, lambda _: not RoomGroup.objects.exists()),
    "booking.approve_approvalrequest": ({}, lambda _: ApprovalRequest.objects.get().booking),
    "booking.decline_approvalrequest": (
        {"message": "No"},
        lambda _: ApprovalRequest.objects.get(reason="No"),
    ),
    "booking.erase_organiser": ({}, lambda _: not Organiser.objects.exists()),
    "booking.revoke_feed": ({}, lambda _: Feed.objects.get().revoked_at),
    "booking_imports.apply_bookingupload": ({}, lambda _: ImportedBooking.objects.count() == 2),
    "booking_imports.discard_bookingupload": ({}, lambda _: not BookingUpload.objects.get().content),
    "booking_imports.withdraw_importedbooking": (
        {},
        lambda _: ImportedBooking.objects.get(state="withdrawn"),
    ),
    "booking_imports.try_again_importedbooking": ({}, lambda _: ImportedBooking.objects.get(state="waiting")),
    "reconciliation.start_run": ({}, queued("report")),
    "reconciliation.repair_run": ({}, queued("repair")),
    "reconciliation.restore_finding": ({}, lambda _: Activity.objects.filter(key="lost").exists()),
    "reconciliation.seed_run": ({}, queued("seed")),
    "reconciliation.undo_seed_run": ({}, queued("undo_seed")),
    "reconciliation.export_run": ({}, lambda response: '"no_mirror","staff","Algebra"' in response.text),
    "cutover.upload_evidence": ({"file": sealed("run-2")}, lambda _: Evidence.objects.get(run_id="run-2")),
    "cutover.download_evidence": ({}, lambda response: response.content == sealed(hardware="Algebra")),
    "cutover.approve_for_timetabler_evidence": ({}, lambda _: Approval.objects.get().side == "timetabler"),
    "cutover.approve_for_booking_evidence": ({}, lambda _: Approval.objects.get().side == "booking"),
}

SHUT = Closure("2027-05-02T23:00:00Z", "2027-05-03T23:00:00Z")
HOLIDAY = {"first_day": "2027-05-03", "building": "Mill Hall"}


def catalogue_cases(model):
    """The same for a catalogue's actions. `furnish_for` gives them the rows `kept` and `last`."""

    def last():
        return model.objects.get(name="Last")

    named = {"name": "Botany", "first_day": "2027-01-11", "weeks": 10}
    cases = {
        "create": (named, lambda _: model.objects.get(name="Botany")),
        "edit": (named, lambda _: model.objects.get(name="Botany")),
        "archive": ({}, lambda _: last().archived),
        "unarchive": ({}, lambda _: not last().archived),
        "merge": ({"kept": "kept"}, lambda _: not model.objects.filter(name="Last")),
        "close": (HOLIDAY, lambda _: len(last().closures) == 1),
        "close_building": (HOLIDAY, lambda _: len(last().closures) == 1),
        "reopen": ({"closure": token_of(SHUT)}, lambda _: not last().closures),
    }
    return {f"{model._meta.app_label}.{name}_{model._meta.model_name}": case for name, case in cases.items()}


for model in (Term, Staff, Location, Resource):
    CASES |= catalogue_cases(model)


def furnish_for(permission, scope):
    screen, action = ACTIONS[permission]
    (lose_an_activity if permission == "reconciliation.restore_finding" else furnish)(scope)
    if permission == "timetable.restore_date_activity":
        write(scope, activity("Algebra", skip=[THE_DAY["day"]]))
    if permission == "booking_imports.try_again_importedbooking":
        ImportedBooking.objects.update(state="withdrawn")
    if permission == "booking.remove_roomgroup":
        ApprovalRequest.objects.update(state="withdrawn")
    if permission == "booking.erase_organiser":
        BookingUpload.objects.update(content=b"")
    if not issubclass(action.form, OpenedForm) or screen.model is Activity:
        return
    last = {"name": "Last", "archived": action.name == "unarchive"}
    last |= {"closures": [SHUT]} if action.name == "reopen" else {}
    last |= {"building": "Mill Hall"} if action.name == "close_building" else {}
    if screen.model is Resource:
        for id, state in (("kept", {"name": "Kept"}), ("last", last)):
            save_resource(scope=scope, id=id, state=LocationState(**state), by=OPERATOR)
    else:
        make = {Term: term, Staff: staff, Location: location}[screen.model]
        write(scope, make("kept"))
        write(scope, make("last", **as_json(last)))


@pytest.mark.parametrize("permission", ACTIONS)
def test_an_action_needs_a_post_its_permission_the_scope_and_a_reason(scope, permission):
    screen, action = ACTIONS[permission]
    values, has_happened = CASES[permission]
    furnish_for(permission, scope)
    view = name_of(screen).replace(".", ".view_")
    address = address_of(screen, action, scope)
    user = make_user(view, permission, scopes=[scope])
    client, entries = signed_in(user), AuditEntry.objects.count()

    hidden = {field.name: field.value() for field in client.get(address).context["form"].hidden_fields()}

    def post(client, reason="Ticket 12"):
        files = {"file": SimpleUploadedFile("report.json", values["file"])} if "file" in values else {}
        return client.post(address, {**hidden, "scope": scope.key, "reason": reason, **values, **files})

    assert client.get(address, {"scope": scope.key, "reason": "Ticket 12"}).status_code == 200
    assert list(post(client, reason=" ").context["form"].errors) == ["reason"]
    assert post(signed_in(make_user(view, *ACTIONS.keys() - {permission}, scopes=[scope]))).status_code == 403
    without_token = Client(enforce_csrf_checks=True)
    without_token.force_login(user)
    assert post(without_token).status_code == 403
    if permission != "core.create_scope":
        outside = post(signed_in(make_user(view, permission)))
        assert (
            list(outside.context["form"].errors) == ["scope"]
            if action.on_list
            else outside.status_code == 404
        )
    assert AuditEntry.objects.count() == entries

    assert has_happened(post(client))
    audited = [each for each in AuditEntry.objects.order_by("pk")[entries:] if each.actor != AUTHORITY]
    assert {(entry.actor, entry.reason) for entry in audited} == {(user.username, "Ticket 12")}


def test_a_refusal_is_shown_with_what_was_typed(root, scope):
    flags = Flags.objects.get(scope=scope, side="timetabler")
    refused = root.post(
        f"/admin/core/flags/{flags.pk}/set/", {"switch": "capture", "value": "off", "reason": "Why"}
    )
    assert "Publication needs capture" in refused.text
    assert 'value="Why"' in refused.text
    misspelt = root.post("/admin/core/scope/create/", {"key": "north", "timezone": "London", "reason": "New"})
    assert "IANA" in misspelt.context["form"].errors["timezone"][0]


def test_a_new_key_is_shown_once_and_kept_nowhere(root, scope):
    form = {"scope": scope.key, "name": "portal", "rights": ["all"], "reason": "New"}
    made = root.post("/admin/core/apikey/create/", form)
    assert "no-store" in made["Cache-Control"]
    key = find_key(secret_in(made))
    later = [root.post("/admin/core/apikey/create/", form), root.get(f"/admin/core/apikey/{key.pk}/change/")]
    for kept in [str(made.cookies), str(dict(root.session)), *(response.text for response in later)]:
        assert secret_in(made) not in kept
        assert key.secret_hash not in kept


def test_revoking_a_key_twice_spares_its_successor(root, scope):
    address = f"/admin/core/apikey/{ApiKey.objects.get(name='initial').pk}/revoke/"
    root.post(address, {"reason": "Leaked"})
    successor = create_key(scope=scope, name="initial", rights=["all"], by=OPERATOR)
    assert "revoked already" in root.post(address, {"reason": "Leaked"}).text
    assert find_key(successor)


@pytest.mark.parametrize("permission", ACTIONS)
def test_an_action_that_is_sent_twice_acts_once_and_answers_the_same(root, scope, permission):
    screen, action = ACTIONS[permission]
    values, has_happened = CASES[permission]
    furnish_for(permission, scope)
    address = address_of(screen, action, scope)
    form = hidden_inputs(root.get(address)) | {"scope": scope.key, "reason": "Ticket 12", **values}

    def post():
        files = {"file": SimpleUploadedFile("report.json", values["file"])} if "file" in values else {}
        return root.post(address, form | files)

    first, stored = post(), stored_rows()
    second = post()
    assert stored_rows() == stored
    assert has_happened(second)
    assert (second.status_code, second.get("Location")) == (first.status_code, first.get("Location"))
    assert second.content == first.content
