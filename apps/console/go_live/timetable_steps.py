"""The first steps: a whole copy of the scope's own timetable, with no clash in it."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.urls import reverse

from apps.booking.admin.pages import may_open
from apps.booking.imports.waiting import waiting_bookings
from apps.booking.models import Mirror
from apps.booking.occupancy.clashes import find_clashes
from apps.booking.occupancy.mirror_gaps import EMPTY, SILENT, mirror_gap, uncaptured_gap
from apps.console.go_live.steps import BLOCKED, DONE, RUNNING, TO_DO, WAITING, Button, Step, Visit
from apps.console.health import faults
from apps.console.health.survey import take_survey
from apps.console.health.verdicts import judge
from apps.core.flags import NOTHING_PUBLISHED, PUBLISHING_SWITCHES
from apps.core.models import Flags, Mode, Side
from apps.cutover.status import CutoverStatus
from apps.timetable.imports.screen import UPLOAD
from apps.timetable.models import Upload

AUDITED = "--operator NAME --reason TEXT"


def timetable_steps(visit: Visit, seen: CutoverStatus) -> Iterator[Step]:
    yield _flags(visit, seen)
    yield (services := _services(visit, seen))
    yield (timetable := _timetable(visit, seen, is_moving=services.is_over and not seen.switched_off))
    yield _clashes(visit, seen, is_whole=timetable.is_over)


def _flags(visit: Visit, seen: CutoverStatus) -> Step:
    title = "Publish the timetable's changes"
    if seen.silence:
        return Step(title, BLOCKED, [f"Timetabler's flags are unknown. {seen.silence}"])
    if not seen.switched_off:
        return Step(title, DONE, ["Timetabler publishes its changes, and Resource Booking applies them."])
    step = Step(title, TO_DO, [f"These flags are off: {', '.join(seen.switched_off)}."])
    rows = dict(Flags.objects.filter(scope=visit.scope).values_list("side", "pk"))
    if off := [name for name in seen.switched_off if name in PUBLISHING_SWITCHES]:
        if not seen.booking.sequence:
            step.lines.insert(0, NOTHING_PUBLISHED)
        if Side.TIMETABLER in settings.BRIDGE_SIDES:
            step.buttons.append(visit.action(Flags, "publish", rows[Side.TIMETABLER]))
        else:
            step.lines.append("Choose “Start publishing” under Flags in Timetabler's console, or run there:")
            step.commands.append(f"flags --scope {visit.scope} --on {' --on '.join(off)} {AUDITED}")
    if "application" in seen.switched_off:
        step.buttons.append(visit.action(Flags, "set", rows[Side.BOOKING], label="Set the application flag"))
    return step


def _services(visit: Visit, seen: CutoverStatus) -> Step:
    title, found = "Check the services and processes", judge(take_survey(), visit.scope.key).faults
    if blocking := [fault.html for fault in found if fault.level == faults.BLOCKED]:
        return Step(title, BLOCKED, [*blocking], [Button("See what to do", visit.page("admin:index"))])
    if seen.switched_off:  # The verdict leaves out the processes that those flags leave idle.
        return Step(title, WAITING, ["The publisher and the adapter are checked once the flags are on."])
    if notable := [fault.html for fault in found if fault.level == faults.ATTENTION]:
        lines = ["Nothing stops this scope going live, but these need attention:", *notable]
        return Step(title, DONE, lines, [Button("See what to do", visit.page("admin:index"))])
    return Step(title, DONE, ["Nothing that this scope needs is down or stuck."])


def _timetable(visit: Visit, seen: CutoverStatus, *, is_moving: bool) -> Step:
    title, scope = "Load the timetable", visit.scope
    gap = mirror_gap(scope)
    if gap in ("", EMPTY) and (uncaptured := uncaptured_gap(scope)):
        if uncaptured == SILENT:
            return Step(title, WAITING, [SILENT])
        guide = reverse("manual", args=["how-to/attach-an-existing-timetable.md"])
        return Step(title, BLOCKED, [uncaptured], [Button("How to capture it", guide)])
    if gap and seen.timetabler.sequence > seen.booking.sequence and is_moving:
        return Step(title, RUNNING, [gap])
    if gap and (seen.silence or seen.timetabler.sequence):
        return Step(title, WAITING, [gap])
    mirrors = Mirror.objects.filter(scope=scope, aggregate_type="activity", state__isnull=False)
    if count := mirrors.count():
        return Step(title, DONE, [f"Resource Booking has every change. Activities: {count:,}."])
    step = Step(title, TO_DO, ["The timetable has no activities yet. Import a term, or use the API."])
    if Side.TIMETABLER in settings.BRIDGE_SIDES:
        imports: Any = admin.site.get_model_admin(Upload)
        address = visit.page("admin:timetable_upload_upload") if imports.buttons(visit.request) else ""
        step.buttons = [Button(UPLOAD, address)]
    else:
        step.lines.append("Choose “Upload a timetable” under Imports in Timetabler's console, or run there:")
        step.commands = [f"import_timetable FILE --scope {scope}"]
    return step


def _clashes(visit: Visit, seen: CutoverStatus, *, is_whole: bool) -> Step:
    title = "Clear the clashes"
    if seen.mode == Mode.ENFORCING:
        return Step(title, DONE, ["Cutover found none, and the ledger refuses any new one."])
    if clashes := find_clashes(visit.scope):
        found = f"Pairs that have one room or person at once: {len(clashes):,}."
        advice = "Move one of each pair, or give both the same share key."
        if waiting_bookings(visit.scope).exists():
            advice += " Where one is a waiting booking, move the class or withdraw the booking."
        address = visit.page("clashes") if may_open(visit.request) else ""
        return Step(title, TO_DO, [f"{found} {advice}"], [Button("Open the clash list", address)])
    if not is_whole:
        return Step(title, WAITING, ["Not checked, until Resource Booking has the whole timetable."])
    return Step(title, DONE, ["No room or person is in two things at once."])
