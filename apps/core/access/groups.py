"""A permission for each console action, and the ready-made groups that hold them."""

from fnmatch import fnmatch

from django.contrib import admin
from django.contrib.auth.models import Group, Permission
from django.contrib.contenttypes.models import ContentType

VIEWER, TIMETABLER, BOOKER, OPERATOR = "Viewer", "Timetabler", "Booker", "Operator"
# Migrated sites store the approvers' groups under these names.
TIMETABLER_APPROVER, BOOKING_APPROVER = "Timetabler owner", "Resource Booking owner"
SELF_SERVICE = "Self-service"
EVERYONE = (VIEWER, TIMETABLER, BOOKER, OPERATOR, TIMETABLER_APPROVER, BOOKING_APPROVER)  # In the console.
ALL_BUT_BOOKERS = tuple(name for name in EVERYONE if name != BOOKER)
READY_MADE = (*EVERYONE, SELF_SERVICE)

DISPLACE = "timetable.displace_booking"  # It widens what the other actions may do.
USE_SELF_SERVICE = "booking.use_self_service"
# The permissions that have no button, each with its model and its name.
WITHOUT_A_BUTTON = {
    DISPLACE: ("activity", "Can displace a booking with teaching"),
    USE_SELF_SERVICE: ("booking", "Can book for themselves on the self-service site"),
}

# The first pattern that matches a screen's permission says which groups have it.
HOLDERS: tuple[tuple[str, tuple[str, ...]], ...] = (
    ("auth.*", ()),
    (USE_SELF_SERVICE, (SELF_SERVICE, BOOKER)),
    ("core.create_scope", ()),
    ("core.*_apikey", (OPERATOR,)),
    ("booking.*_webhook", ()),
    ("booking.re*_message", (BOOKER, OPERATOR)),
    ("booking.view_mirror", ALL_BUT_BOOKERS),
    ("booking*.view_*", EVERYONE),
    ("*.view_*", ALL_BUT_BOOKERS),
    # Whoever runs a cutover does not also approve it.
    ("cutover.approve_for_timetabler_*", (TIMETABLER_APPROVER,)),
    ("cutover.approve_for_booking_*", (BOOKING_APPROVER,)),
    ("cutover.download_evidence", (OPERATOR, TIMETABLER_APPROVER, BOOKING_APPROVER)),
    ("timetable.*", (TIMETABLER,)),
    ("booking.*", (BOOKER,)),
    ("booking_imports.*", (BOOKER,)),
    ("*", (OPERATOR,)),
)


def holders_of(permission: str) -> tuple[str, ...]:
    return next(groups for pattern, groups in HOLDERS if fnmatch(permission, pattern))


def install_permissions_and_groups() -> None:
    """Give each action a permission, as Django does for viewing, and reset the ready-made groups."""
    admin.autodiscover()
    screens = admin.site._registry
    types = ContentType.objects.get_for_models(*screens, for_concrete_models=False)
    labels = {
        (types[model], action.codename(model)): f"Can {action.label[0].lower()}{action.label[1:]}"
        for model, screen in screens.items()
        for action in getattr(screen, "operations", ())
    }
    by_name = {kind.natural_key(): kind for kind in types.values()}
    for permission, (model, name) in WITHOUT_A_BUTTON.items():
        app, codename = permission.split(".")
        if kind := by_name.get((app, model)):
            labels[kind, codename] = name
    rows = [Permission(content_type=kind, codename=code, name=name) for (kind, code), name in labels.items()]
    Permission.objects.bulk_create(rows, ignore_conflicts=True)
    holders = {
        permission: holders_of(f"{permission.content_type.app_label}.{permission.codename}")
        for permission in Permission.objects.filter(content_type__in=types.values()).select_related()
        if permission.codename.startswith("view_") or (permission.content_type, permission.codename) in labels
    }
    for name in READY_MADE:
        group, _ = Group.objects.get_or_create(name=name)
        group.permissions.set([permission for permission, groups in holders.items() if name in groups])
