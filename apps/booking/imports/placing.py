"""Making a waiting booking a real one. Any of it may be cut short and done again, by any process."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import date

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from msgspec import UNSET

from apps.booking.admission import require_room_in_backlog
from apps.booking.aggregate import wanted_by
from apps.booking.bodies import BookingBody, OccurrenceBody, OrganiserBody
from apps.booking.bookings import place_booking, place_occurrence
from apps.booking.history_words import request_in_words
from apps.booking.imports.models import ImportedBooking, ImportedDate, new_booking_key
from apps.booking.imports.series import BookingDate, define, into_bookings
from apps.booking.imports.taken_time import TakenTime, sentence
from apps.booking.imports.waiting import State, dates_of, waiting_bookings
from apps.booking.models import Booking, BookingRequest
from apps.booking.queries import archived_flags, unopened_resources
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.audit import Operator, audit
from apps.core.db import locks
from apps.core.errors import BridgeError, MirrorOnly, NotAllowedNow
from apps.core.flags import lock_flags, read_flags
from apps.core.models import Mode, Scope, Side
from timetabler_bridge.words import MOST_NAMED

Outcome = BookingRequest.Outcome

NOT_PLACED_ALERT = "imported_bookings_not_placed"
ROLLED_BACK = ("stuck_in_pause", "mirror_only")  # Nothing is wrong with a booking that was voided for these.
BEING_PLACED = "This booking is being placed at this moment. Open it again."


def placeable(scope: Scope) -> QuerySet[ImportedBooking]:
    """Select the waiting bookings whose resources can all be booked now."""
    waiting, flags = waiting_bookings(scope), read_flags(scope, Side.BOOKING)
    if not (flags.mode == Mode.ENFORCING and flags.reverse_delivery):
        return waiting.filter(shared=False)
    dates = ImportedDate.objects.filter(booking__in=waiting.filter(shared=True)).order_by()
    keys = {key for listed in dates.values_list("resources", flat=True).distinct() for key in listed}
    shut = unopened_resources(scope, keys)
    return waiting.exclude(
        Exists(ImportedDate.objects.filter(booking=OuterRef("pk"), resources__overlap=shut))
    )


def place_from(scope: Scope, queue: deque[int], *, before_opening: bool = False, at_most: int = 200) -> str:
    """Place waiting bookings from the front of a queue. If none could be taken from it yet, say why.

    An import fills only half of the backlog, so that people can still book while it runs.
    """
    for done in range(min(at_most, len(queue))):
        try:
            with _alone(queue[0]):
                found = waiting_bookings(scope).filter(pk=queue[0]).select_related("organiser").first()
                if found:
                    found.scope = scope
                    if found.shared:
                        require_room_in_backlog(
                            scope, limit=max(settings.BRIDGE_MAX_WAITING_BOOKINGS // 2, 1)
                        )
                    _place(found, before_opening)
        except BridgeError as error:
            return "" if done else f"imported bookings ({len(queue)}): {str(error).removesuffix('.')}"
        queue.popleft()
    return ""


def settle_sent(scope: Scope) -> None:
    """Note Timetabler's answers. What it turned down is not placed, but what a rollback voided waits."""
    requests = BookingRequest.objects.filter(
        booking__scope=scope, booking__key=OuterRef("key"), version__lte=OuterRef("version")
    )
    sent = ImportedBooking.objects.filter(scope=scope, state=State.SENT)
    sent.exclude(Exists(requests.exclude(outcome=Outcome.APPLIED))).update(state=State.PLACED)
    for pk in sent.exclude(Exists(requests.filter(outcome=Outcome.PENDING))).values_list("pk", flat=True):
        with transaction.atomic():
            if imported := sent.filter(pk=pk).select_for_update().first():
                _settle(imported)


def withdraw(*, booking: ImportedBooking, by: Operator, days: Collection[date] = ()) -> None:
    """Give up some dates, or else all, of one that waits or was not placed. No import brings them back."""
    with _changing(booking, (State.WAITING, State.NOT_PLACED), "withdraw", by) as imported:
        dates = dates_of(imported)
        if days and (kept := [each for each in dates if each.day not in days]):
            _set_apart(imported, [each for each in dates if each.day in days], State.WITHDRAWN)
            _set_apart(imported, kept, State(imported.state), imported.cause)  # They may need another rule.
        else:
            imported.state, imported.cause = State.WITHDRAWN, ""
            imported.save()


def try_again(*, booking: ImportedBooking, by: Operator) -> None:
    """Make one that was withdrawn or not placed wait again, and place it if its rooms are open."""
    with _changing(booking, (State.WITHDRAWN, State.NOT_PLACED), "try_again", by) as imported:
        imported.state, imported.cause = State.WAITING, ""
        imported.save()
    place_from(
        booking.scope, deque(placeable(booking.scope).filter(pk=booking.pk).values_list("pk", flat=True))
    )


def report_not_placed(scope: Scope) -> None:
    if count := ImportedBooking.objects.filter(scope=scope, state=State.NOT_PLACED).count():
        raise_alert(scope, Side.BOOKING, NOT_PLACED_ALERT, count=count)
    else:
        resolve_alert(scope, Side.BOOKING, NOT_PLACED_ALERT)


def store_dates(bookings: Sequence[tuple[ImportedBooking, Sequence[BookingDate]]]) -> None:
    rows = (
        ImportedDate(booking=booking, day=day, title=title, resources=list(keys), start=start, end=end)
        for booking, dates in bookings
        for start, end, day, title, keys, _ in dates
    )
    ImportedDate.objects.bulk_create(rows, batch_size=2000)


@contextmanager
def _alone(pk: int) -> Iterator[None]:
    with locks.session_lock(locks.PLACING, pk, busy=NotAllowedNow(BEING_PLACED)):
        yield


@contextmanager
def _changing(
    booking: ImportedBooking, states: Collection[str], action: str, by: Operator
) -> Iterator[ImportedBooking]:
    with _alone(booking.pk), transaction.atomic():
        lock_flags(booking.scope, Side.BOOKING)
        imported = ImportedBooking.objects.filter(pk=booking.pk).select_for_update().first()
        if imported and Booking.objects.filter(scope=booking.scope, key=imported.key).exists():
            raise NotAllowedNow("It has been placed. Change or cancel the booking itself.")
        if not imported or imported.state not in states:
            raise NotAllowedNow("Somebody has done that already.")
        yield imported
        audit(booking.scope, Side.BOOKING, f"imported_booking.{action}", booking.pk, by=by)
        report_not_placed(booking.scope)


def _place(imported: ImportedBooking, before_opening: bool) -> None:
    """Ask for the series, and then for each exception. The booking's own requests show what is done."""
    scope, key, dates, refusals = imported.scope, imported.key, dates_of(imported), list[str]()
    definition = define(dates, scope.zone)
    assert definition, "Its dates were chosen to fit one series."
    title, resources, start, end, rrule, skip, exceptions = definition
    person = imported.organiser
    organiser = OrganiserBody(person.name, person.email) if person else UNSET
    booking = Booking.objects.filter(scope=scope, key=key).first()
    if not booking:
        body = BookingBody(
            1,
            title,
            list(resources),
            start,
            end,
            rrule,
            skip=list(skip),
            on_clash="skip",
            organiser=organiser,
        )
        with _noting(refusals):
            booking = place_booking(
                scope=scope, key=key, body=body, by=imported.by, before_opening=before_opening
            )
    requests = list(booking.requests.order_by("version")) if booking else []
    asked = {day for request in requests for day, slot in wanted_by(request).items() if slot}
    # After a crash, somebody may have changed the booking before this came back to it.
    own = [each for each in requests if each.version == 1 or each.action == "reactivate_date"]
    for each in exceptions if len(own) == len(requests) else ():
        if booking and each.day not in asked:
            times = each.start.isoformat(), each.end.isoformat()
            change = OccurrenceBody(booking.version + 1, each.title, list(each.resources), *times)
            with _noting(refusals):
                booking = place_occurrence(
                    scope=scope,
                    key=key,
                    day=each.day,
                    body=change,
                    by=imported.by,
                    before_opening=before_opening,
                )
                asked.add(each.day)
                own.append(booking.requests.get(version=booking.version))
    with transaction.atomic():
        imported.state, imported.version = State.SENT if imported.shared else State.PLACED, len(own)
        imported.save(update_fields=["state", "version"])
        if left := [each for each in dates if each.day not in asked]:
            _set_apart(imported, left, State.NOT_PLACED, _cause(scope, left, refusals))


@contextmanager
def _noting(refusals: list[str]) -> Iterator[None]:
    """Note a refusal that is about the booking. One that is about the moment is raised, so that it waits."""
    try:
        yield
    except BridgeError as error:
        if error.status >= 500 or isinstance(error, MirrorOnly):
            raise
        refusals.append(str(error))


def _cause(scope: Scope, dates: Sequence[BookingDate], refusals: Sequence[str]) -> str:
    keys = {key for each in dates for key in each.resources}
    if keys - {key for key, is_archived in archived_flags(scope, keys).items() if not is_archived}:
        return "A room or person that it names has been deleted or archived."
    taken = TakenTime(scope, read_flags(scope, Side.BOOKING).mode, dates)
    obstacles = [found[0] for each in dates if (found := taken.in_the_way(each))][:MOST_NAMED]
    causes = [sentence(*each) for each in taken.in_words(obstacles).items()] or refusals[:1]
    return " ".join(causes) or "Its time was taken, or the booking was changed, while it was being placed."


def _settle(imported: ImportedBooking) -> None:
    ours = BookingRequest.objects.filter(booking__scope=imported.scope, booking__key=imported.key)
    failed = ours.filter(version__lte=imported.version).exclude(outcome=Outcome.APPLIED)
    reasons = {day: each.reason for each in failed for day, slot in wanted_by(each).items() if slot}
    imported.state = State.PLACED
    imported.save(update_fields=["state"])
    # A later request, such as a cancellation, is its user's last word on it.
    if reasons and not ours.filter(version__gt=imported.version).exists():
        dates = [each for each in dates_of(imported) if each.day in reasons]
        if set(reasons.values()) <= set(ROLLED_BACK):
            _set_apart(imported, dates, State.WAITING)
        else:
            _set_apart(imported, dates, State.NOT_PLACED, request_in_words(failed[0], list(reasons)))


def _set_apart(
    imported: ImportedBooking, dates: Sequence[BookingDate], state: State, cause: str = ""
) -> None:
    """Make some dates an imported booking of their own, under an id that no booking has had."""
    scope = imported.scope
    imported.dates.filter(day__in=[each.day for each in dates]).delete()
    marked = [each._replace(is_exception=scope.day_of(each.start) != each.day) for each in dates]
    is_emptied = not imported.dates.exists()
    for group in into_bookings(marked, scope.zone):
        apart = copy(imported)
        apart.pk, is_emptied = imported.pk if is_emptied else None, False  # Links to it go on working.
        apart.key, apart.version, apart.state, apart.cause = new_booking_key(), 0, state, cause
        apart.save()
        store_dates([(apart, group)])
    report_not_placed(scope)
