"""Importing a file of bookings. All that it accepts is stored at once, as waiting, and is then placed."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.booking.imports.models import ImportedBooking, ImportedDate
from apps.booking.imports.placing import place_from, placeable, report_not_placed, settle_sent, store_dates
from apps.booking.imports.plans import Plan, plan_import
from apps.booking.imports.reports import Refusal, Report
from apps.booking.imports.waiting import State
from apps.booking.organisers import organiser_for
from apps.core.audit import Operator, audit
from apps.core.db import locks
from apps.core.errors import NotAllowedNow
from apps.core.flags import lock_flags
from apps.core.imports.drafts import Options
from apps.core.models import Scope, Side
from timetabler_bridge.files.content import Progress, unheard

QUEUE_SECONDS = 3600  # For another import of the scope to end.
STALL_SECONDS = 30
POLL_SECONDS = 0.2


@contextmanager
def import_lock(scope: Scope, wait_seconds: float | None = None) -> Iterator[None]:
    busy = NotAllowedNow("Other bookings are being imported into this scope. Try again when they are in.")
    with locks.session_lock(locks.BOOKING_IMPORT, scope.pk, busy=busy, wait_seconds=wait_seconds):
        yield


def import_bookings(
    *,
    scope: Scope,
    filename: str,
    content: bytes,
    options: Options,
    by: Operator,
    since: date | None = None,
    progress: Progress = unheard,
    is_patient: bool = True,
) -> Report:
    """Book what can be booked, once. A patient caller waits for its turn, and for Timetabler."""
    with import_lock(scope, QUEUE_SECONDS if is_patient else None):
        settle_sent(scope)
        plan, started = plan_import(scope, content, options, since, progress), timezone.now()
        stored = _store(plan, filename, by)
        # With them go any that an import which was cut short has left.
        ready = placeable(scope) if is_patient else placeable(scope).filter(imported_at__gte=started)
        _place_all(scope, deque(ready.values_list("pk", flat=True)), STALL_SECONDS * is_patient, progress)
        settle_sent(scope)
        return _outcome(plan, stored)


def let_others_work() -> None:
    time.sleep(POLL_SECONDS)


def _store(plan: Plan, filename: str, by: Operator) -> list[ImportedBooking]:
    if not plan.bookings:
        return []
    scope, now = plan.scope, timezone.now()
    people = {(each.name, each.email): each for new in plan.bookings if (each := new.entry.organiser)}
    organisers = {key: organiser_for(scope, each) for key, each in people.items()}
    with transaction.atomic(durable=True):
        lock_flags(scope, Side.BOOKING)  # Opening rooms takes this exclusively, to see that nothing waits.
        stored = ImportedBooking.objects.bulk_create(
            (
                ImportedBooking(
                    scope=scope,
                    shared=dates[0].is_shared,
                    title=dates[0].title,
                    organiser=organisers[entry.organiser.name, entry.organiser.email]
                    if entry.organiser
                    else None,
                    id_digest=entry.id_digest,
                    filename=filename,
                    row=entry.row,
                    imported_by=by.name,
                    reason=by.reason,
                    imported_at=now,
                )
                for entry, dates, _ in plan.bookings
            ),
            batch_size=1000,
        )
        store_dates([(row, new.dates) for row, new in zip(stored, plan.bookings, strict=True)])
        if plan.superseded:
            not_placed = ImportedBooking.objects.filter(scope=scope, state=State.NOT_PLACED)
            ImportedDate.objects.filter(pk__in=plan.superseded, booking__in=not_placed).delete()
            not_placed.exclude(Exists(ImportedDate.objects.filter(booking=OuterRef("pk")))).delete()
            report_not_placed(scope)
        counts = {"created": len(stored), "unchanged": plan.unchanged, "refused": len(plan.refused)}
        audit(scope, Side.BOOKING, "bookings.import", filename, by=by, **counts)
    return stored


def _place_all(scope: Scope, queue: deque[int], patience_seconds: float, progress: Progress) -> None:
    """What is left when nothing moves goes on waiting, and the sweep places it."""
    total, deadline = len(queue), time.monotonic() + patience_seconds
    while queue:
        if not place_from(scope, queue):
            deadline = time.monotonic() + patience_seconds
            if queue:
                progress(f"Placed {total - len(queue):,} of {total:,} bookings")
        elif time.monotonic() >= deadline:
            return
        else:
            let_others_work()


def _outcome(plan: Plan, stored: Sequence[ImportedBooking]) -> Report:
    """Correct the plan's report by what happened, since others may book while an import runs."""
    if not stored:
        return plan.report()
    ours = ImportedBooking.objects.filter(scope=plan.scope, imported_at=stored[0].imported_at)
    states, lost = dict(ours.values_list("pk", "state")), set()
    for each in ours.filter(state=State.NOT_PLACED).prefetch_related("dates"):
        lost |= {(each.row, one.start) for one in each.dates.all()}
        days = [str(plan.scope.day_of(one.start)) for one in each.dates.all()]
        plan.refused.append(Refusal(each.row, each.title, State.NOT_PLACED.value, each.cause, days))
    bookings, delayed = [], 0
    for row, new in zip(stored, plan.bookings, strict=True):
        if dates := [each for each in new.dates if (row.row, each.start) not in lost]:
            waits = states[row.pk] == State.WAITING
            bookings.append(new._replace(dates=dates, waits=waits))
            delayed += waits and not new.waits
    if delayed:
        plan.warnings.append(
            f"Bookings that wait, and hold nothing, as Timetabler is not taking them now: {delayed}. "
            "They are placed by themselves as soon as it does"
        )
    plan.bookings = bookings
    return plan.report()
