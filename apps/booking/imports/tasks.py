from collections import deque

from celery import shared_task

from apps.booking.imports.models import ImportedBooking
from apps.booking.imports.placing import place_from, placeable, settle_sent
from apps.booking.imports.waiting import State
from apps.core.db import locks
from apps.core.models import Scope
from apps.core.task_dispatch import single_flight


@shared_task(name="apps.booking.imports.tasks.sweep_booking_uploads")
def sweep_booking_uploads() -> None:
    from apps.booking.imports import uploads  # Only the default worker needs the file readers.

    uploads.discard_abandoned()
    with single_flight("booking uploads") as is_ours:  # One file at a time bounds the worker's memory.
        if is_ours:
            uploads.work_on_uploads()


@shared_task(name="apps.booking.imports.tasks.sweep_waiting_bookings")
def sweep_waiting_bookings() -> None:
    """Place what a pause, a full backlog or a crash has left waiting in rooms that are open."""
    open_work = ImportedBooking.objects.filter(state__in=(State.WAITING, State.SENT))
    with single_flight("waiting bookings") as is_ours:
        for scope in Scope.objects.filter(pk__in=open_work.values("scope")) if is_ours else ():
            settle_sent(scope)
            if not any(locks.is_locked(kind, scope.pk) for kind in (locks.BOOKING_IMPORT, locks.PROCEDURE)):
                queue = deque(placeable(scope).values_list("pk", flat=True))
                while queue and not place_from(scope, queue):
                    settle_sent(scope)
