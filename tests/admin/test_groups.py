from django.contrib import admin
from django.contrib.auth.models import Group, Permission

from apps.core.access.groups import EVERYONE, install_permissions_and_groups
from tests.factories import GroupFactory


def permissions_of(name):
    held = Group.objects.get(name=name).permissions.values_list("content_type__app_label", "codename")
    return {".".join(each) for each in held}


def actions_of(name):
    return {each for each in permissions_of(name) if ".view_" not in each}


def test_a_viewer_sees_the_screens_and_has_no_action(db):
    assert actions_of("Viewer") == set()
    seen = permissions_of("Viewer")
    assert {"timetable.view_activity", "booking.view_booking", "cutover.view_evidence"} <= seen
    assert not seen & {"core.view_apikey", "auth.view_user"}
    assert [name for name in EVERYONE if not seen <= permissions_of(name)] == ["Booker"]


def test_self_service_opens_the_site_and_nothing_else(db):
    assert permissions_of("Self-service") == {"booking.use_self_service"}
    assert "booking.use_self_service" in permissions_of("Booker")


def test_each_owner_approves_for_one_side_and_an_operator_for_neither(db):
    approvals = {name: {each for each in actions_of(name) if "approve_for" in each} for name in EVERYONE}
    assert {name: held for name, held in approvals.items() if held} == {
        "Timetabler owner": {"cutover.approve_for_timetabler_evidence"},
        "Resource Booking owner": {"cutover.approve_for_booking_evidence"},
    }
    assert {"outbox.replay_changeset", "core.set_flags", "core.revoke_apikey"} <= actions_of("Operator")


def test_every_action_but_a_superusers_has_a_group(db):
    actions = {
        f"{model._meta.app_label}.{action.codename(model)}"
        for model, screen in admin.site._registry.items()
        for action in getattr(screen, "operations", ())
    }
    kept = {"core.create_scope", "booking.create_webhook", "booking.revoke_webhook"}
    assert actions - set().union(*map(actions_of, EVERYONE)) == kept


def test_migrating_resets_the_ready_made_groups_and_no_other(db):
    replay = Permission.objects.get(codename="replay_changeset")
    for group in (Group.objects.get(name="Viewer"), GroupFactory(name="Night shift")):
        group.permissions.add(replay)
    install_permissions_and_groups()
    assert (actions_of("Viewer"), actions_of("Night shift")) == (set(), {"outbox.replay_changeset"})
